import os
from functools import cache

import numpy as np
import pytest

from pseudotrack import Geometry, load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator
from tests.seeded import golden, seeded_checkpoint

SLOW = pytest.mark.skipif(not os.environ.get("PSEUDOTRACK_FULL_SIZE"), reason="set PSEUDOTRACK_FULL_SIZE=1")
CLIPS = ["trackeverything.small", pytest.param("trackeverything", marks=SLOW)]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    weights = seeded_checkpoint("trackeverything", tmp_path_factory.getbasetemp())
    return lambda **options: load_tracker(
        "trackeverything", weights, **{"resolution": "native", "precision": "float32", **options}
    )


@pytest.fixture(scope="module")
def dense(load):
    return cache(lambda name: load().track_dense(*inputs(name)[::2], inputs(name)[1]))


def inputs(name, frames=None):
    clip = golden(name)
    geometry = Geometry(clip["depth"], clip["intrinsics"], clip["extrinsics"])[:frames]
    return clip["video"][:frames], clip["queries"][clip["queries"][:, 0] < len(geometry)], geometry


def normalised(xyz, clip):
    return (xyz @ clip["extrinsics"][0, :3, :3].T + clip["extrinsics"][0, :3, 3]) / clip["scale"]


def sigmoid(logits):
    return (1 + np.tanh(logits / 2)) / 2


def assert_queries_match(tracks, clip, prefix):
    since_query = np.arange(len(tracks.xy))[:, None] - clip["queries"][:, 0]
    begun, later = since_query >= 0, since_query > 0
    np.testing.assert_array_equal(tracks.valid, begun)
    assert np.isnan(tracks.xyz[~begun]).all()
    np.testing.assert_allclose(
        normalised(tracks.xyz, clip)[begun], clip[f"{prefix}tracks_xyz"][begun], atol=1e-4
    )
    np.testing.assert_allclose(tracks.visibility[later], clip[f"{prefix}visibility"][later], atol=2e-3)


@pytest.mark.parametrize("name", CLIPS)
def test_sparse_mode_matches_the_official_code(load, name):
    assert_queries_match(load(mode="sparse").track(*inputs(name)), golden(name), "sparse_")


@pytest.mark.parametrize("name", CLIPS)
def test_dense_mode_matches_the_official_code(dense, name):
    clip, result = golden(name), dense(name)
    np.testing.assert_array_equal(result.token_counts, clip["token_counts"])
    np.testing.assert_array_equal(result.cell_to_point, clip["cell_to_point"])
    assert_queries_match(result.queries(), clip, "")

    (count, rows, columns), (every_frame, every_cell) = clip["cell_to_point"].shape, clip["cell_step"]
    stored = np.arange(rows * columns).reshape(rows, columns)[::every_cell, ::every_cell]
    cells = [result.cells(frame)[:, stored] for frame in range(0, count, every_frame)]
    xyz, visibility, dynamic, valid = (
        np.moveaxis([getattr(each, field) for each in cells], 1, 3)
        for field in ("xyz", "visibility", "dynamic", "valid")
    )
    np.testing.assert_array_equal(valid, (clip["cell_tracks_xyz"] > -5).all(-1))
    assert (np.abs(normalised(xyz, clip) - clip["cell_tracks_xyz"])[valid] < 1e-4).mean() > 0.99
    assert (np.abs(visibility - sigmoid(clip["cell_visibility_logits"]))[valid] < 1e-3).mean() > 0.99
    assert (dynamic == (clip["cell_dynamic_logits"] > 0))[valid].mean() > 0.99


def test_a_point_moves_as_its_earliest_cell_does(dense):
    result = dense("trackeverything.small")
    points, cells = result.points(), result.cells(0)
    numbers, earliest = np.unique(result.cell_to_point[0], return_index=True)
    offsets = (cells.xyz[:16, earliest] - points.xyz[:16, numbers])[:, cells.valid[0, earliest]]
    assert np.abs(offsets - offsets[0]).max() < 1e-5
    np.testing.assert_array_equal(points.dynamic[:, numbers], cells.dynamic[:, earliest])
    np.testing.assert_array_equal(
        np.concatenate([part.xyz for part in result.points_by_window()]), points.xyz
    )
    t, x, y = result.origins.astype(int).T
    np.testing.assert_array_equal(result.cell_to_point[t, y // 4, x // 4], np.arange(points.xy.shape[1]))


def test_the_default_is_dense_and_2d_tracks_are_projections_in_the_callers_pixels(load):
    frames, queries, geometry = inputs("trackeverything.small", frames=3)
    tracker = load(resolution=(32, 32))
    tracks = tracker.track(frames, queries, geometry)
    np.testing.assert_array_equal(tracks.xyz, tracker.track_dense(frames, geometry, queries).queries().xyz)
    later = np.arange(3)[:, None] > queries[:, 0]
    np.testing.assert_allclose(tracks.xy[later], geometry.project(tracks.xyz)[0][later], atol=1e-3)
    np.testing.assert_array_equal(tracks.xy[queries[:, 0].astype(int), range(len(queries))], queries[:, 1:])


def test_queries_that_coincide_are_not_merged(load):
    frames, _, geometry = inputs("trackeverything.small", frames=2)
    xyz = load(resolution=(32, 32)).track(frames, [[0, 20, 10], [0, 20.2, 10]], geometry).xyz
    assert 0 < np.abs(xyz[:, 0] - xyz[:, 1]).max() < 0.05


def test_bfloat16_stays_near_float32(load):
    frames, queries, geometry = inputs("trackeverything.small", frames=2)
    exact, rounded = (
        load(resolution=(32, 32), precision=precision, iterations=1).track(frames, queries, geometry).xyz
        for precision in ("float32", "bfloat16")
    )
    assert 0 < np.nanmax(np.abs(exact - rounded)) < 0.02


def test_a_run_needs_geometry_but_no_queries(load):
    frames, queries, geometry = inputs("trackeverything.small", frames=2)
    tracker = load(resolution=(32, 32))
    assert tracker.track_dense(frames, geometry).cells(1).xyz.shape == (2, 64, 3)
    with pytest.raises(UsageError, match="needs the video's depth and cameras"):
        tracker.track(frames, queries)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_network_that_moves_nothing_gives_the_true_tracks_of_a_still_room(load, unit):
    rng = generator(0, "still room")
    room = Room(rng, 3, (45, 110), period=30, moving=0)
    queries = room.random_queries(rng, 40)
    truth, (depth, intrinsics, extrinsics) = room.true_tracks(queries), vars(room.geometry).values()
    tracker = load(resolution=(64, 96), iterations=1, mode="sparse")
    for head in (tracker.network.endpoints.head, tracker.network.trajectories.head):
        for parameter in head.shift.parameters():
            parameter.data = parameter * 0
    geometry = Geometry(depth * unit, intrinsics, extrinsics[:, :3] * [1, 1, 1, unit])
    tracks = tracker.track(room.frames, queries, geometry)
    later = np.arange(3)[:, None] > queries[:, 0]
    assert np.median(np.abs(truth.xy - queries[:, 1:])[later]) > 1
    assert np.median(np.abs(tracks.xy - truth.xy)[later]) < 0.05
    assert np.median(np.abs(tracks.xyz / unit - truth.xyz)[later]) < 0.01

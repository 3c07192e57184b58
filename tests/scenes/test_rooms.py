import numpy as np
import pytest

from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator
from pseudotrack.teachers.lifting import lift


@pytest.fixture(scope="module", params=[0, 1])
def scene(request):
    rng = generator(request.param, "room")
    room = Room(rng, 13, (72, 96), period=12)
    queries = room.random_queries(rng, 90)
    return room, queries, room.true_tracks(queries)


def test_tracks_start_at_their_queries_and_only_dynamic_ones_move(scene):
    _, queries, truth = scene
    own = truth[queries[:, 0].astype(int), np.arange(len(queries))]
    np.testing.assert_allclose(own.xy, queries[:, 1:], atol=1e-3)
    assert own.visible.all() and 0.3 < truth.visible.mean() < 0.95
    np.testing.assert_array_equal(np.ptp(truth.xyz, axis=0).max(-1) > 0.01, truth.dynamic[0])
    assert 0.2 < truth.dynamic.mean() < 0.5


def test_depth_maps_agree_with_the_tracks_and_their_occlusions(scene):
    room, _, truth = scene
    xy, depth = room.geometry.project(truth.xyz)
    x, y = np.moveaxis(xy.round().clip(0, (95, 71)).astype(int), -1, 0)
    ratio = room.geometry.depth[np.arange(13)[:, None], y, x] / depth
    in_view = (np.abs(xy - np.stack([x, y], -1)) <= 0.5).all(-1)
    assert (np.abs(ratio - 1) < 0.03)[truth.visible].mean() > 0.9
    assert (ratio < 1)[in_view & ~truth.visible].mean() > 0.9


def test_the_scene_repeats_after_its_period(scene):
    room, _, _ = scene
    change = np.abs(room.frames.astype(int) - room.frames[0]).mean((1, 2, 3))
    assert change[12] < 0.01 and change[1] > 3


def test_lifting_true_2d_tracks_gives_the_true_3d_ones():
    rng = generator(2, "room")
    room = Room(rng, 12, (96, 128))
    queries = room.random_queries(rng, 150)
    truth = room.true_tracks(queries)
    lifted = lift(truth, queries, room.geometry)
    assert (np.linalg.norm(lifted.xyz - truth.xyz, axis=-1)[truth.visible] < 0.02).mean() > 0.97
    assert np.isnan(lifted.xyz[~truth.visible]).all()
    assert (lifted.dynamic == truth.dynamic).mean() > 0.9

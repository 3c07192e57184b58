import json

import cv2
import numpy as np
import pytest

from pseudotrack.errors import UsageError
from pseudotrack.evaluation.tapvid3d import evaluate_3d, find_clips, read_clip
from pseudotrack.evaluation.tapvid3d_metrics import tapvid3d_metrics
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator
from pseudotrack.tracks import TrackerInfo, VisibilityRule
from tests.footage import damage_member
from tests.seeded import golden


@pytest.mark.parametrize("mode", ["median", "per_trajectory", "median_fixed", "per_trajectory_fixed"])
def test_metrics_equal_the_official_ones(mode):
    clip = golden("trackeverything.tapvid3d_metrics")
    metrics = tapvid3d_metrics(
        *(clip[key] for key in ("tracks_XYZ", "visibility", "pred_tracks_XYZ", "pred_visibility")),
        clip["queries_xyt"][:, 2].astype(int),
        clip["fx_fy_cx_cy"][:2],
        clip["image_size"],
        mode.removesuffix("_fixed"),
        fixed_radii=mode.endswith("_fixed"),
    )
    expected = {
        key.removeprefix(f"{mode}."): value.item()
        for key, value in clip.items()
        if key.startswith(f"{mode}.")
    }
    assert metrics == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def room():
    return Room(generator(0, "room"), 6, (64, 96))


def save_clip(path, room, unit=1, jpeg_type=bytes, **changes):
    """As the benchmark lays a clip out, with geometry in which one metre is `unit`."""
    queries = room.random_queries(generator(0, "queries"), 30)
    truth, geometry = room.true_tracks(queries), room.geometry
    jpegs = [cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes() for frame in room.frames]
    arrays = {
        "images_jpeg_bytes": np.array(jpegs, jpeg_type),
        "tracks_XYZ": geometry.to_camera(truth.xyz),
        "visibility": truth.visible,
        "queries_xyt": queries[:, [1, 2, 0]],
        "fx_fy_cx_cy": geometry.intrinsics[0, [0, 1, 0, 1], [0, 1, 2, 2]],
    }
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **{**arrays, **changes})
    extrinsics = geometry.extrinsics[:, :3] * [1, 1, 1, unit]
    np.savez(
        path.with_suffix(".geometry.npz"),
        depth=geometry.depth * unit,
        intrinsics=geometry.intrinsics,
        extrinsics=extrinsics,
    )


class ForwardOracle:
    """Knows the truth in metres from each query onward, whichever way the clip is played."""

    info = TrackerInfo("none", tracks_backwards=False)

    def __init__(self, room):
        self.room = room

    def track(self, frames, queries, geometry):
        step = 1 if np.allclose(geometry.extrinsics[0], self.room.geometry.extrinsics[0]) else -1
        times = np.arange(len(frames))[::step][queries[:, 0].astype(int)]
        truth = self.room.true_tracks(np.column_stack([times, queries[:, 1:]]))[::step]
        valid = np.arange(len(frames))[:, None] >= queries[:, 0]
        xyz = np.where(valid[..., None], truth.xyz, np.nan)
        return VisibilityRule().tracks(truth.xy, truth.visible, valid=valid, xyz=xyz)


@pytest.mark.parametrize("jpeg_type", [bytes, object])
def test_a_perfect_one_way_tracker_scores_100(room, tmp_path, jpeg_type):
    save_clip(tmp_path / "a.npz", room, jpeg_type=jpeg_type)
    assert np.abs(read_clip(*find_clips(tmp_path)).frames.astype(int) - room.frames).mean() < 4
    scores = evaluate_3d({"oracle": ForwardOracle(room)}, find_clips(tmp_path / "a.npz"), "none")["trackers"]
    assert scores["oracle"]["videos"] == {"a": {"aj": 100, "apd": 100, "oa": 100}}


def test_sources_weigh_the_same_however_many_clips_they_have(room, tmp_path):
    save_clip(tmp_path / "adt/a.npz", room)
    save_clip(tmp_path / "adt/b.npz", room)
    save_clip(tmp_path / "pstudio/a.npz", room, tracks_XYZ=np.full((6, 30, 3), 99.0))
    result = evaluate_3d({"oracle": ForwardOracle(room)}, find_clips(tmp_path), "none")
    assert result["trackers"]["oracle"]["apd"] == 50
    assert [clip.name for clip in find_clips(tmp_path / "adt/b*")] == ["b"]


def test_the_command_scores_lifted_trackers_on_geometry_of_any_scale(room, tmp_path, cli):
    save_clip(tmp_path / "drivetrack/a.npz", room, unit=7)
    result = json.loads(cli("evaluate", "flow_warp", "lucas_kanade", "--data", tmp_path, "--json").stdout)
    assert result["trackers"]["flow_warp"]["apd"] > 60
    assert result["comparisons"][0]["apd"]["verdict"] == "tie"
    assert "APD" in cli("evaluate", "lucas_kanade", "--data", tmp_path, "--scaling", "none").stdout


def test_2d_annotations_are_left_to_their_own_readers(tmp_path):
    np.savez(tmp_path / "a.npz", points=np.zeros((1, 2, 2)), occluded=np.zeros((1, 2)))
    assert find_clips(tmp_path) == find_clips(tmp_path / "absent") == []


@pytest.mark.parametrize("change", [{"visibility": np.ones(3)}, {"images_jpeg_bytes": np.array([b"x"] * 6)}])
def test_a_faulty_clip_is_named(room, tmp_path, change):
    save_clip(tmp_path / "a.npz", room, **change)
    with pytest.raises(UsageError, match=r"a\.npz is not a TAPVid-3D clip"):
        read_clip(*find_clips(tmp_path))


def test_a_clip_that_cannot_be_unpacked_is_named(room, tmp_path):
    save_clip(tmp_path / "a.npz", room)
    damage_member(tmp_path / "a.npz", **dict(np.load(tmp_path / "a.npz")))
    with pytest.raises(UsageError, match=r"a\.npz is not a TAPVid-3D clip"):
        read_clip(*find_clips(tmp_path))


def test_missing_geometry_is_reported_before_any_work(room, tmp_path):
    save_clip(tmp_path / "a.npz", room)
    (tmp_path / "a.geometry.npz").unlink()
    with pytest.raises(UsageError, match=r"no a\.geometry\.npz"):
        find_clips(tmp_path)

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from pseudotrack.errors import UsageError
from pseudotrack.media.writing import write_video
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator
from pseudotrack.tracking import dense
from pseudotrack.tracking.dense import track_densely
from tests.seeded import seeded_checkpoint


@pytest.fixture(scope="module")
def room():
    return Room(generator(0, "room"), 3, (48, 80))


@pytest.fixture
def files(room, tmp_path):
    write_video(tmp_path / "a.mp4", room.frames, 30)
    np.savez(tmp_path / "a.geometry.npz", **vars(room.geometry))
    return tmp_path / "a.mp4", tmp_path / "a.geometry.npz"


def read_cloud(path):
    return cv2.loadPointCloud(str(path))[0].reshape(-1, 3)


def test_dense_tracks_are_in_the_videos_pixels_and_the_clouds_hold_the_same_points(
    room, files, tmp_path, tmp_path_factory, cli
):
    weights = seeded_checkpoint("trackeverything", tmp_path_factory.getbasetemp())
    options = {"weights": weights, "resolution": (32, 32), "iterations": 1, "precision": "float32"}
    track_densely(files[0], tmp_path / "out.npz", "trackeverything", options, files[1])
    tracks = np.load(tmp_path / "out.npz")
    valid = tracks["valid"]
    np.testing.assert_array_equal(valid, np.arange(3)[:, None] >= tracks["queries"][:, 0])
    np.testing.assert_allclose(room.geometry.project(tracks["xyz"])[0][valid], tracks["xy"][valid], atol=1e-2)
    assert tracks["dynamic"].shape == valid.shape and tracks["queries"][:, 1].max() > 70

    track_densely(files[0], tmp_path / "one.npz", "trackeverything", options, files[1], frame=1)
    cells = np.load(tmp_path / "one.npz")
    assert (cells["queries"][:, 0] == 1).all() and cells["valid"].sum(axis=1).tolist() == [0, 64, 64]
    assert np.median(np.abs(cells["xy"][1] - cells["queries"][:, 1:])) < 5  # half a cell

    arguments = [f"--option={text}" for text in ("resolution=[32, 32]", "iterations=1", "precision=float32")]
    arguments += ["--tracker", "trackeverything", "--weights", weights, "--geometry", files[1], "--json"]
    result = cli("track", files[0], "--dense", "--out", tmp_path / "out.ply", *arguments)
    assert json.loads(result.stdout)["points"] == valid.shape[1]
    np.testing.assert_allclose(read_cloud(tmp_path / "out_00001.ply"), tracks["xyz"][1, valid[1]], atol=1e-5)


def test_any_tracker_writes_point_clouds(files, tmp_path, cli):
    cli("track", files[0], "--geometry", files[1], "--grid", 6, "--out", tmp_path / "out.ply")
    assert len(list(tmp_path.glob("out_*.ply"))) == 3
    assert len(read_cloud(tmp_path / "out_00000.ply")) == 36


@pytest.mark.parametrize(
    ("out", "tracker", "has_geometry"),
    [("a.csv", "trackeverything", True), ("a.npz", "cowtracker", True), ("a.npz", "trackeverything", False)],
)
def test_a_wrong_call_is_refused_before_weights_are_fetched(files, tmp_path, out, tracker, has_geometry):
    with pytest.raises(UsageError, match="--dense"):
        track_densely(files[0], tmp_path / out, tracker, {}, files[1] if has_geometry else None)


def test_a_video_that_is_missing_or_too_long_is_refused(files, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"Cannot use .*absent\.mp4"):
        track_densely(tmp_path / "absent.mp4", tmp_path / "out.npz", "trackeverything", {}, files[1])
    with pytest.raises(UsageError, match="no frame 3"):
        track_densely(files[0], tmp_path / "out.npz", "trackeverything", {}, files[1], frame=3)
    monkeypatch.setattr(dense, "load_tracker", lambda name: SimpleNamespace(resolution=(32, 32)))
    monkeypatch.setattr(dense, "MAX_BYTES", 2 * 32 * 32 * 7)
    with pytest.raises(UsageError, match="takes 2 frames of this size, not 3"):
        track_densely(files[0], tmp_path / "out.npz", "trackeverything", {}, files[1])

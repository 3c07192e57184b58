import csv
import json
import tracemalloc

import cv2
import numpy as np
import pytest

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.media.video import read_video
from pseudotrack.media.writing import write_video
from pseudotrack.seeds import generator
from pseudotrack.teachers import follower
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.tracking.inputs import Points
from pseudotrack.tracking.sparse import track_video
from tests.footage import damage_member
from tests.student.small import write_start


def offsets(count):
    """How far the picture has slid to the right in each frame."""
    return np.rint(10 * np.sin(np.arange(count) / 7)).astype(int)


def swaying(path, count):
    texture = cv2.resize(generator(0).integers(0, 256, (16, 22, 3), np.uint8), (128, 96))
    write_video(path, (np.roll(texture, offset, 1) for offset in offsets(count)), 25)
    return path


def track(video, out, points=None, **options):
    return track_video(video, out, "lucas_kanade", {}, points or Points(grid=3), **options)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return swaying(tmp_path_factory.mktemp("video") / "sway.mp4", 40)


def test_a_short_video_gives_what_the_tracker_gives_in_python(cli, video, tmp_path):
    arguments = ["--tracker", "lucas_kanade", "--grid", 2, "--frame", 5, "--option", "resolution=[48,64]"]
    result = json.loads(cli("track", video, "--out", tmp_path / "a.npz", *arguments, "--json").stdout)

    saved = np.load(tmp_path / "a.npz")
    expected = load_tracker("lucas_kanade", resolution=(48, 64)).track(read_video(video), saved["queries"])
    assert (result["frames"], result["points"]) == (40, 4)
    assert saved["queries"].tolist() == [[5, x, y] for y in (23.5, 71.5) for x in (31.5, 95.5)]
    assert (saved["xy"] == expected.xy).all()
    assert (saved["visible"] == expected.visible).all()
    assert saved["timestamps"] == pytest.approx(np.arange(40) / 25)


def test_a_long_large_video_is_tracked_both_ways_in_its_own_pixels(video, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_WINDOW_BYTES", 0)
    monkeypatch.setattr(follower, "_DECODED_PIXELS", 72 * 96)
    (tmp_path / "queries.csv").write_text("Y;X;Frame\n40,5;60;0\n50;70,25;39\n30;50;21\n")

    result = track(video, tmp_path / "a.npz", Points(str(tmp_path / "queries.csv")))

    xy, slid = np.load(tmp_path / "a.npz")["xy"], offsets(40)
    assert (result["height"], result["width"]) == (96, 128)
    assert xy[[0, 39, 21], [0, 1, 2]].tolist() == [[60, 40.5], [70.25, 50], [50, 30]]
    assert np.abs(xy[..., 0] - ((60, 70.25, 50) + slid[:, None] - slid[[0, 39, 21]])).max() < 0.7
    assert np.abs(xy[..., 1] - (40.5, 50, 30)).max() < 0.7


def test_an_online_model_streams_a_long_video_as_if_it_were_whole(video, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_WINDOW_BYTES", 0)
    student = write_start(tmp_path / "online.safetensors", "cotracker3_online", (32, 32))
    options = {"iterations": 1, "support_points": False}

    track_video(video, tmp_path / "a.npz", student, options, Points(grid=2))

    saved = np.load(tmp_path / "a.npz")
    whole = load_tracker(student, **options).track(read_video(video), saved["queries"])
    np.testing.assert_allclose(saved["xy"], whole.xy, atol=1e-4)


def test_tiny_streams_both_ways_from_late_queries_as_if_the_video_were_whole(video, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_WINDOW_BYTES", 0)
    options = {"resolution": [48, 64]}
    np.save(tmp_path / "late.npy", [[7, 60, 40], [25, 70, 50], [25, 50, 30]])

    track_video(video, tmp_path / "a.npz", "tiny", options, Points(str(tmp_path / "late.npy")))

    saved = np.load(tmp_path / "a.npz")
    whole = load_tracker("tiny", **options).track(read_video(video), saved["queries"])
    np.testing.assert_allclose(saved["xy"], whole.xy, atol=0.05)
    assert (saved["visible"] == whole.visible).all()


def test_memory_does_not_follow_the_number_of_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_WINDOW_BYTES", 0)
    peaks = []
    for count in (50, 400):
        path = swaying(tmp_path / f"{count}.mp4", count)
        tracemalloc.start()
        track(path, tmp_path / "out.mp4", Points(grid=2, frame=count // 2))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert peaks[1] - peaks[0] < 0.1 * 350 * 96 * 128 * 3


def test_the_csv_holds_the_same_tracks_and_sift_chooses_them(video, tmp_path, bucket):
    track(video, tmp_path / "a.npz", Points(sift=5, frame=3))
    track(video, f"{bucket}/a.CSV", Points(str(tmp_path / "a.npz")))

    rows = list(csv.DictReader(storage.read_bytes(f"{bucket}/a.CSV").decode().splitlines()))
    saved = np.load(tmp_path / "a.npz")
    assert saved["queries"][:, 0].tolist() == [3] * 5
    assert len(rows) == 200
    for row in rows:
        place = int(row["frame"]), int(row["track"])
        assert (float(row["x"]), float(row["y"])) == pytest.approx(saved["xy"][place], abs=1e-3)
        assert int(row["visible"]) == saved["visible"][place]


def test_the_overlay_marks_the_point_in_every_frame(video, tmp_path):
    np.save(tmp_path / "point.npy", [[64, 48]])
    track(video, tmp_path / "overlay.mp4", Points(str(tmp_path / "point.npy")), trail=0)

    change = np.abs(read_video(tmp_path / "overlay.mp4").astype(int) - read_video(video)).sum(-1)
    for offset, frame in zip(offsets(40), change, strict=True):
        assert np.argwhere(frame > 120).mean(0) == pytest.approx((48, 64 + offset), abs=1.5)


def test_with_geometry_a_swaying_camera_sees_points_that_stand_still(video, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_WINDOW_BYTES", 0)
    extrinsics = np.tile(np.eye(4), (40, 1, 1))
    extrinsics[:, 0, 3] = offsets(40) * 2 / 100
    intrinsics = [[100, 0, 63.5], [0, 100, 47.5], [0, 0, 1]]
    np.savez(
        tmp_path / "g.npz", depth=np.full((40, 96, 128), 2.0), intrinsics=intrinsics, extrinsics=extrinsics
    )

    track(video, tmp_path / "a.csv", Points(grid=1), geometry=tmp_path / "g.npz")

    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    assert np.abs([table["world_x"], table["world_y"], table["world_z"] - 2]).max() < 0.02


def test_no_input_is_overwritten_under_any_name(video, tmp_path):
    (tmp_path / "link.mp4").symlink_to(video)
    (tmp_path / "queries.csv").write_text("x,y\n5,5\n")
    for out in (video, tmp_path / "link.mp4", f"file://{video.parent}/./sway.mp4", tmp_path / "queries.csv"):
        with pytest.raises(UsageError, match="is an input"):
            track(video, out, Points(str(tmp_path / "queries.csv")))


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ("t,x,y\n40,5,5\n", "of 40 frames, ends before"),
        ("t,x,y\n0,500,5\n", "128 wide"),
        ("t,x,y\n0,left,5\n", "line 2"),
        ("t,x,y\n", "one or more rows"),
        ("0,5,5\n", "header row"),
        ("time,x,y\n1.5,5,5\n", "frame number"),
        ("Frame number,x,y\n40,5,5\n", "of 40 frames, ends before"),
    ],
)
def test_bad_queries_are_named(video, tmp_path, queries, message):
    (tmp_path / "queries.csv").write_text(queries)
    with pytest.raises(UsageError, match=message):
        track(video, tmp_path / "a.npz", Points(str(tmp_path / "queries.csv")))
    assert not (tmp_path / "a.npz").exists()


def test_other_wrong_calls_are_named(video, tmp_path):
    (tmp_path / "text.npy").write_text("not an array")
    for source, out, points, message in [
        (video, "a.gif", Points(), r"\.npz, \.csv, \.mp4"),
        (video, "text.npy/a.npz", Points(), "Cannot write"),
        (video, "a.ply", Points(), "--geometry"),
        (video, "a.npz", Points(frame=40), "0 to 39"),
        (video, "a.npz", Points(grid=10**6), "too many"),
        (video, "a.npz", Points(str(tmp_path / "text.npy")), "file of numbers"),
        (tmp_path / "missing.mp4", "a.npz", Points(), "Cannot use .*missing"),
        (video.parent, "a.npz", Points(), "many videos, give a folder as --out"),
        (tmp_path / "text.npy", "a.npz", Points(), "Cannot use .*text"),
    ]:
        with pytest.raises(PseudotrackError, match=message):
            track(source, tmp_path / out, points)
    with pytest.raises(UsageError, match="scale of --geometry"):
        track(video, tmp_path / "a.npz", depth_scale=0.001)
    assert [path.name for path in tmp_path.iterdir()] == ["text.npy"]


def test_a_damaged_npz_of_queries_is_named(video, tmp_path):
    damage_member(tmp_path / "points.npz", queries=np.zeros((2, 3)))
    with pytest.raises(UsageError, match=r"points\.npz must be"):
        track(video, tmp_path / "a.npz", Points(str(tmp_path / "points.npz")))

"""`track` on many videos, read back with nothing but pyarrow."""

import gc
import json
import pickle
import weakref
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

import pseudotrack
from pseudotrack import TrackerInfo, storage
from pseudotrack.dataset.integrity import verify
from pseudotrack.errors import UsageError
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.failures import read_or_fail
from pseudotrack.pipeline.inference import Teachers
from pseudotrack.tracking.corpus import Tracking, track_many
from pseudotrack.tracking.inputs import Points
from pseudotrack.tracks import inside
from tests.footage import encode, number, numbered
from tests.pipeline.footage import robot_dataset, sliding_video

COLUMNS = ["source", "episode", "track", "frame", "seconds", "x", "y", "visible", "visibility", "confidence"]
WIDTH = numbered(1).shape[2]


class Reading:
    """Moves each point a pixel for each frame, by the numbers that the frames show."""

    info = TrackerInfo("MIT", max_frames=16)

    def track(self, frames, queries):
        assert len(frames) <= 16
        shown = np.array([number(frame) for frame in frames])
        xy = queries[:, 1:] + (shown[:, None] - shown[queries[:, 0].astype(int)])[..., None] * [1, 0]
        return self.info.rule.tracks(xy, inside(xy, frames.shape[1:3]))


class Streaming(Reading):
    info = TrackerInfo("MIT", max_frames=16, max_points=3, streams=True, causal=True)

    def stream(self, frames, queries):
        assert len(queries) <= self.info.max_points
        shown = []
        for frame in frames:
            shown.append(number(frame))
            own = np.array(shown)[queries[:, 0].astype(int).clip(0, len(shown) - 1)]
            xy = queries[None, :, 1:] + (shown[-1] - own)[:, None] * [1, 0]
            yield self.info.rule.tracks(
                xy, inside(xy, frame.shape[:2]), valid=queries[None, :, 0] < len(shown)
            )

    def track(self, frames, queries):
        raise NotImplementedError


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("v").mkdir()


def track(videos="v", out="out", tracker="Reading", points=None, **options):
    return track_many(videos, out, f"{__name__}:{tracker}", {}, points or Points(grid=2), **options)


def tracks(out="out"):
    """Each track's rows in order, by file name, episode and track."""
    filesystem, path = storage.filesystem(f"{out}/tracks")
    found = {}
    for row in pq.read_table(path, filesystem=filesystem).sort_by("frame").to_pylist():
        found.setdefault((row["source"].rpartition("/")[2], row["episode"], row["track"]), []).append(row)
    return found


def assert_follows(rows, frames):
    assert [row["frame"] for row in rows] == list(frames)
    assert np.ptp([row["x"] - row["frame"] for row in rows if row["visible"]]) < 1e-3


@pytest.mark.parametrize("tracker", ["Reading", "Streaming"])
def test_every_frame_of_a_video_of_many_windows(without_ray, tracker):
    encode(Path("v/a.mp4"), numbered(70))
    assert track(tracker=tracker)["frames"] == 70
    assert len(tracks()) == 4
    for rows in tracks().values():
        assert_follows(rows, range(70))
        assert rows[50]["seconds"] == pytest.approx(2) and list(rows[0]) == COLUMNS
        assert [row["visible"] for row in rows] == [rows[0]["x"] + t <= WIDTH - 0.5 for t in range(70)]


@pytest.mark.parametrize("tracker", ["Reading", "Streaming"])
def test_a_part_of_the_frames_and_points_that_start_in_its_middle(without_ray, tracker):
    encode(Path("v/a.mp4"), numbered(70))
    track(tracker=tracker, points=Points(grid=2, frame=30), part=np.s_[10:-10])
    for rows in tracks().values():
        assert_follows(rows, range(10, 60))
        assert rows[0]["seconds"] == pytest.approx(0.4) and rows[0]["visible"]


def test_new_points_fill_only_the_cells_that_have_emptied(without_ray):
    encode(Path("v/a.mp4"), numbered(70))
    track(points=Points(grid=4), reseed=10)
    found = tracks().values()
    for rows in found:
        assert_follows(rows, range(rows[0]["frame"], rows[-1]["frame"] + 1))
    late = [rows[0] for rows in found if rows[0]["frame"]]
    assert late and all(row["frame"] % 10 == 0 and row["x"] < WIDTH / 4 for row in late)
    seen = Counter(row["frame"] for rows in found for row in rows if row["visible"])
    assert all(16 <= seen[frame] <= 20 for frame in range(0, 70, 10))


def test_queries_beside_a_video_keyframes_and_a_mask(without_ray):
    for first, name in enumerate("abc"):
        encode(Path(f"v/{name}.mp4"), numbered(30 + first)[first:])
    Path("v/a.queries.csv").write_text("track,frame,x,y\nnose,0,10,10\nnose,20,30,14\ntail,5,20,20\n")
    mask = np.zeros(numbered(1).shape[1:3], np.uint8)
    mask[:, : WIDTH // 2] = 255
    cv2.imwrite("v/b.mask.png", mask)
    Path("v/c.queries.csv").write_text("x,y\n5000,1\n")
    (failure,) = track(own_files=True)["skipped"]
    assert failure["reason"].startswith("bad queries") and failure["source"].endswith("c.mp4")
    found = tracks()
    assert [key[::2] for key in sorted(found)] == [
        ("a.mp4", "nose"),
        ("a.mp4", "tail"),
        ("b.mp4", "0"),
        ("b.mp4", "1"),
    ]
    assert found["a.mp4", None, "nose"][20]["y"] == 14
    assert_follows(found["a.mp4", None, "tail"], range(30))


def test_a_stream_serves_keyframes_that_are_far_apart(without_ray):
    encode(Path("v/a.mp4"), numbered(70))
    Path("v/a.queries.csv").write_text("track,frame,x,y\nnose,20,25,10\nnose,45,50,10\ntail,30,35,20\n")
    track(tracker="Streaming", own_files=True)
    assert [rows[0]["x"] for rows in tracks().values()] == [5, 5]
    for rows in tracks().values():
        assert_follows(rows, range(70))


@pytest.mark.parametrize("given", ["marks", "marks/a.csv"])
def test_marks_go_only_to_their_own_video_which_a_correction_tracks_again(without_ray, given):
    for first, name in enumerate("abc"):
        encode(Path(f"v/{name}.mp4"), numbered(12 + first)[first:])
    Path("marks").mkdir()
    for x, rows in ((10, ""), (10, "b,tail,30,5\n"), (11, "b,tail,30,5\n")):
        Path("marks/a.csv").write_text(f"video,track,x,y\na,nose,{x},10\n{rows}")
        result = track(points=Points(given), part=np.s_[-5:])
    assert [(row["source"][-5:], row["reason"][:10]) for row in result["skipped"]] == [
        ("c.mp4", "no queries")
    ]
    firsts = {key[::2]: (rows[0]["frame"], rows[0]["x"], len(rows)) for key, rows in tracks().items()}
    assert firsts == {("a.mp4", "nose"): (7, 11, 5), ("b.mp4", "tail"): (7, 30, 5)}
    assert [name[-5:] for name in without_ray.videos] == ["a.mp4", "b.mp4", "a.mp4"]


def test_a_video_that_waits_for_its_commit_holds_no_frames():
    messages = []

    def read(*call):
        """As through Ray, all arrays of an answer are views of one message."""
        buffers = []
        head = pickle.dumps(read_or_fail(*call), protocol=5, buffer_callback=buffers.append)
        message = np.frombuffer(b"".join(buffers), np.uint8)
        messages.append(weakref.ref(message))
        ends = np.cumsum([each.raw().nbytes for each in buffers], dtype=int)
        return pickle.loads(head, buffers=np.split(message, ends[:-1]))

    encode(Path("v/a.mp4"), numbered(12))
    task = Tracking("out", pseudotrack.load_recipe({}), Points(grid=2), False, np.s_[:], None)
    content = task.process(catalog(["v"]).sources[0], read, Teachers({"reading": Reading()}))
    gc.collect()
    assert content.clips[0].row["rows"] == 48 and messages and all(each() is None for each in messages)


def test_episodes_into_a_bucket(without_ray, bucket, tmp_path):
    starts = robot_dataset(tmp_path / "v", "v3.0")
    assert track(out=f"{bucket}/out", points=Points(grid=1))["labelled"] == 6
    filesystem, path = storage.filesystem(f"{bucket}/out/tracks")
    rows = pq.read_table(path, filesystem=filesystem).to_pylist()
    expected = [(n, t) for n, length in enumerate(np.diff(starts)) for t in range(length)]
    assert sorted((row["episode"], row["frame"]) for row in rows) == sorted(2 * expected)
    assert all(row["seconds"] == pytest.approx(row["frame"] / 30, abs=1e-3) for row in rows)


def test_resuming_redoes_only_what_is_damaged_or_replaced(without_ray):
    for first, name in enumerate("abc"):
        encode(Path(f"v/{name}.mp4"), numbered(12 + first)[first:])
    two_a_file = {"overrides": ["shards.videos=2"]}
    track(**two_a_file)
    before = tracks()
    Path("out/records/000000.json").unlink()
    Path("out/tracks/000001.parquet").write_bytes(Path("out/tracks/000001.parquet").read_bytes()[:-9])
    assert not verify("out")["ok"]
    track(**two_a_file)
    assert tracks() == before and len(without_ray.videos) == 4

    for name in "ab":
        encode(Path(f"v/{name}.mp4"), numbered(ord(name))[90:])
        track(**two_a_file)
    assert {key[0]: len(rows) for key, rows in tracks().items()} == {"a.mp4": 7, "b.mp4": 8, "c.mp4": 12}
    assert verify("out")["ok"] and len(without_ray.videos) == 6
    with pytest.raises(UsageError, match=r"points\.grid: 2 -> 3"):
        track(points=Points(grid=3))
    with pytest.raises(UsageError, match="results of `track`"):
        pseudotrack.label("v", "out", {"teachers.pool": ["lucas_kanade"]})


def test_the_command_on_ray_gives_the_tracks_of_one_video_and_answers_to_status(cli):
    sliding_video("v/a.mp4")
    Path("v/broken.mp4").write_text("no video")
    options = ["--tracker", "lucas_kanade", "--sift", 5]
    assert "Tracked 1 of 2 videos, with 30 frames" in cli("track", "v", "--out", "out", *options).stdout
    assert json.loads(cli("status", "out", "--json").stdout)["complete"]
    cli("track", "v/a.mp4", "--out", "one.npz", *options)
    xy = [[(row["x"], row["y"]) for row in rows] for _, rows in sorted(tracks().items())]
    np.testing.assert_allclose(np.swapaxes(xy, 0, 1), np.load("one.npz")["xy"], atol=1e-3)

"""`track` with named keyframes, a part of the frames, and the pose tools' formats."""

import csv
import json

import numpy as np
import pytest
import sleap_io

from pseudotrack.errors import UsageError
from pseudotrack.evaluation.readers import read_marks
from pseudotrack.teachers import follower
from pseudotrack.tracking.inputs import Points
from tests.tracking.test_sparse import offsets, swaying, track

SLID = offsets(30)
NAMES = ["ann/Nose", "bo/=1+1", '=nan, "tâil"']


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = swaying(tmp_path_factory.mktemp("video") / "sway.mp4", 30)
    rows = [(name, t, 50 + 9 * n + SLID[t], 40) for n, name in enumerate(NAMES) for t in (3, 14 + n, 25)]
    with path.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows([("track", "frame", "x", "y"), *rows, (NAMES[0], 8, "", "")])
    return path


def marked(video):
    return Points(str(video.with_suffix(".csv")))


def check(xy, frames=np.s_[:]):
    expected = np.stack(np.broadcast_arrays(np.array([50, 59, 68]) + SLID[frames, None], 40), axis=-1)
    assert np.nanmax(np.abs(xy - expected)) < 0.7


def test_rows_of_one_name_are_one_track_and_frames_are_suggested(cli, video, tmp_path):
    arguments = ["--tracker", "lucas_kanade", "--queries", marked(video).file, "--out", tmp_path / "a.npz"]
    result = json.loads(cli("track", video, *arguments, "--frames", "2:-2", "--json").stdout)

    saved = np.load(tmp_path / "a.npz")
    check(saved["xy"], np.s_[2:-2])
    assert saved["names"].tolist() == NAMES and saved["frame_numbers"].tolist() == list(range(2, 28))
    assert saved["timestamps"][0] == pytest.approx(2 / 25) and saved["xy"][12, 0].tolist() == [
        50 + SLID[14],
        40,
    ]
    assert np.argwhere(~saved["visible"]).tolist() == [[6, 0]]
    assert len(result["frames_to_mark"]) == 5 and set(result["frames_to_mark"]) < set(range(2, 28)) - {3, 25}


@pytest.mark.parametrize(("name", "layout"), [("a.csv", None), ("a.csv", "dlc"), ("a.slp", None)])
def test_names_and_frames_survive_each_format(video, tmp_path, name, layout):
    track(video, tmp_path / name, marked(video), layout=layout, part=np.s_[3:])

    (marks,) = read_marks(tmp_path / name)
    order = [[each.removeprefix("single/") for each in marks.names].index(own) for own in NAMES]
    xy, visible, _ = marks.dense(3, 27)
    check(xy[:, order], np.s_[3:])
    assert visible.sum() > 70 and not visible[5, order[0]]
    if name == "a.csv":
        cells = [cell for row in csv.reader((tmp_path / name).read_text().splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)
    else:
        labels = sleap_io.load_slp(tmp_path / name, open_videos=False)
        assert (labels.video.filename, labels.video.shape) == (str(video), [30, 96, 128, 3])
        assert [each.name for each in labels.tracks] == ["ann", "bo", "single"]


def test_keyframes_in_a_large_long_video_with_geometry(video, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "_WINDOW_BYTES", 0)
    monkeypatch.setattr(follower, "_DECODED_PIXELS", 72 * 96)
    camera = {"intrinsics": [[100, 0, 63.5], [0, 100, 47.5], [0, 0, 1]], "extrinsics": np.eye(4)}
    np.savez(tmp_path / "g.npz", depth=np.arange(100, 130)[:, None, None] * np.ones((96, 128)), **camera)

    track(video, tmp_path / "a.npz", marked(video), geometry=tmp_path / "g.npz", part=np.s_[1:])

    saved = np.load(tmp_path / "a.npz")
    check(saved["xy"], np.s_[1:])
    assert saved["xyz"][:, 1, 2] == pytest.approx(np.arange(101, 130))


def test_a_folder_of_annotations_serves_as_queries_and_is_not_overwritten(video, tmp_path):
    assert track(video, tmp_path / "a.npz", Points(str(video.parent)))["points"] == 3
    with pytest.raises(UsageError, match="is an input"):
        track(video, video.with_suffix(".csv"), Points(str(video.parent)))
    np.savez(
        tmp_path / "b.npz", points=np.full((1, 30, 2), 0.5), occluded=np.zeros((1, 30)), labelled=SLID > 8
    )
    track(video, tmp_path / "a.npz", Points(str(tmp_path / "b.npz")))
    assert (np.load(tmp_path / "a.npz")["xy"][SLID > 8] == (63.5, 47.5)).all()


def test_suggested_frames_count_as_the_table_does(video, tmp_path):
    rows = "".join(f"nose,{t + 1},{50 + SLID[t]},40\n" for t in range(30) if t != 7)
    (tmp_path / "a.csv").write_text(f"track,frame_from_1,x,y\n{rows}")
    assert track(video, tmp_path / "a.npz", Points(str(tmp_path / "a.csv")))["frames_to_mark"] == [8]
    assert np.load(tmp_path / "a.npz")["xy"][3, 0, 0] == 50 + SLID[3]


@pytest.mark.parametrize("out", ["folder", "a.csv"])
def test_trails_are_refused_where_nothing_is_drawn(cli, video, tmp_path, out):
    assert ".mp4" in cli("track", video, "--out", tmp_path / out, "--trail", 3, status=2).stderr

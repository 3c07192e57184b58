"""DeepLabCut's and SLEAP's files, in the layouts that those tools write."""

import os
import pickle

import cv2
import h5py
import numpy as np
import pytest
import sleap_io

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.readers import read_benchmark, read_marks
from pseudotrack.media.video import read_video
from pseudotrack.media.writing import write_video
from tests.evaluation.footage import sliding

VIDEO = sliding()
NAMES = ["ann/nose", "ann/tâil", "bo/nose", "bo/tâil"]
XY = np.array([[[20, 30], [30, 31], [50, 40], [np.nan] * 2], [[22, 30], [32, 31], [52, 40], [60, 20]]])
COLUMNS = [("me", *name.split("/"), coord) for name in NAMES for coord in "xy"]
STILLS = [("labeled-data", "cage", f"img00{t}.png") for t in (2, 6)]


@pytest.fixture
def project(tmp_path):
    write_video(tmp_path / "videos/cage.mp4", VIDEO.frames, 25)
    (tmp_path / "labeled-data/cage").mkdir(parents=True)
    (tmp_path / "config.yaml").write_text(
        "video_sets:\n  D:\\lab\\videos\\cage.avi:\n    crop: 10, 90, 4, 64\n"
    )
    return tmp_path


def save_stills(project, frames):
    for path, frame in zip(STILLS, frames, strict=True):
        cv2.imwrite(str(project.joinpath(*path)), frame[..., ::-1])


def save_csv(path, columns=COLUMNS, rows=STILLS, values=XY):
    titles = (
        ["scorer", "individuals", "bodyparts", "coords"]
        if len(columns[0]) == 4
        else ["scorer", "bodyparts", "coords"]
    )
    lines = [
        [title, *[""] * (len(rows[0]) - 1), *level]
        for title, level in zip(titles, zip(*columns, strict=True), strict=True)
    ]
    lines += [[*row, *map(str, each.ravel())] for row, each in zip(rows, values, strict=True)]
    path.with_suffix(".csv").write_text("".join(",".join(line).replace("nan", "") + "\n" for line in lines))


def save_fixed(path):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        group = file.create_group("keypoints")
        group.attrs.update(pandas_type=np.bytes_("frame"), nblocks=1)
        for axis, labels in (("axis0", COLUMNS), ("axis1", STILLS), ("block0_items", COLUMNS)):
            group.attrs[f"{axis}_nlevels"] = len(labels[0])
            for level, names in enumerate(np.char.encode(np.array(labels).T)):
                group[f"{axis}_level{level}"], group[f"{axis}_label{level}"] = np.unique(
                    names, return_inverse=True
                )
        group["block0_values"] = XY.reshape(2, -1)


def save_table(path, columns=COLUMNS):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        group = file.create_group("df_with_missing")
        rows = [("\\".join(row), each.ravel()) for row, each in zip(STILLS, XY, strict=True)]
        group["table"] = np.array(rows, [("index", "S40"), ("values_block_0", float, 8)])
        group.attrs["pandas_type"] = np.bytes_("frame_table")
        group.attrs["non_index_axes"] = np.bytes_(pickle.dumps([(1, columns)], 0))
        group.attrs["values_cols"] = np.bytes_(pickle.dumps(["values_block_0"], 0))
        group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(columns, 0))


@pytest.mark.parametrize("save", [save_csv, save_fixed, save_table])
def test_a_project_of_several_animals(project, save, capsys):
    save(project / "labeled-data/cage/CollectedData_me")
    save_stills(project, read_video(project / "videos/cage.mp4")[[2, 6]])
    (video,), (marks,) = read_benchmark(project), read_marks(project / "config.yaml")
    np.testing.assert_array_equal(video.xy[[2, 6]], XY)
    assert video.labelled.sum() == 7 and marks.names == NAMES
    assert (video.name, video.by) == ("cage", "a person") and "a person's" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (lambda frame: frame[4:64, 10:90], XY + np.array([10, 4])),
        (lambda frame: cv2.resize(frame, (192, 128)), (XY + 0.5) / 2 - 0.5),
    ],
)
def test_labels_on_cropped_or_resized_stills_come_back_in_the_videos_pixels(project, shown, expected):
    save_csv(project / "labeled-data/cage/CollectedData_me")
    save_stills(project, map(shown, read_video(project / "videos/cage.mp4")[[2, 6]]))
    np.testing.assert_array_equal(next(iter(read_benchmark(project))).xy[[2, 6]], expected)


def test_stills_that_are_not_the_videos_frames_are_refused(project):
    save_csv(project / "labeled-data/cage/CollectedData_me")
    save_stills(project, VIDEO.frames[[2, 4]])
    with pytest.raises(UsageError, match=r"cannot be matched.*img006\.png does not show frame 6"):
        list(read_benchmark(project))
    (project / "videos/cage.mp4").rename(project / "videos/other.mp4")
    with pytest.raises(UsageError, match=r"cannot be matched.*no video called cage"):
        read_benchmark(project)
    with pytest.raises(UsageError, match="no video called cage"):  # and least of all the stills themselves
        read_benchmark((project / "labeled-data/cage").rename(project / "cage"))


def test_a_networks_output_counts_where_it_is_sure_and_nobody_has_labelled(project):
    columns = [("DLC_resnet50", "nose", coord) for coord in ("x", "y", "likelihood")]
    values = np.array([[20, 30, 0.9], [21, 30, 0.1], [22, 30, 1]])
    save_csv(project / "videos/cageDLC_resnet50_shuffle1", columns, [("0",), ("1",), ("2",)], values)
    (video,) = read_benchmark(project / "videos/cage.mp4")
    assert (video.by, video.labelled[:, 0].tolist()) == ("a model", [True, False, True])
    (project / "videos/cage.csv").write_text("track,frame,x,y\nnose,0,5,5\n")
    assert [each.xy[0, 0, 0] for each in read_benchmark(project / "videos")] == [5]


def test_an_hdf5_file_cannot_run_code(project):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(project / "made"),)

    save_table(project / "a", [MakesAFolder()])
    with pytest.raises(UsageError, match="only plain data"):
        read_marks(project / "a.h5")
    assert not (project / "made").exists()


def save_slp(path, videos, by_hand=True):
    skeleton, tracks, frames = (
        sleap_io.Skeleton(["nose", "tâil"]),
        [sleap_io.Track("ann"), sleap_io.Track("bo")],
        [],
    )
    for video in (sleap_io.Video(name, open_backend=False) for name in videos):
        for t, poses in zip((2, 6, 7), [*XY.reshape(2, 2, 2, 2), XY[1].reshape(2, 2, 2)], strict=True):
            pairs = list(zip(poses, tracks, strict=True))
            instances = [
                sleap_io.PredictedInstance.from_numpy(xy + 3, skeleton, track=own) for xy, own in pairs
            ]
            if by_hand and t < 7:
                instances += [sleap_io.Instance.from_numpy(xy, skeleton, own) for xy, own in pairs]
                instances[-1].points["xy"][np.isnan(poses[1])] = 9  # a hidden point may keep a position
            frames.append(sleap_io.LabeledFrame(video, t, instances))
    sleap_io.save_slp(sleap_io.Labels(frames), str(path), verbose=False)
    return path


def test_sleap_prefers_a_persons_instances_and_finds_another_computers_video(project):
    (video,) = read_benchmark(save_slp(project / "a.slp", ["C:\\Users\\ann\\cage.mp4"]))
    np.testing.assert_array_equal(video.xy[[2, 6]], XY)
    assert (video.by, len(video.frames), video.labelled.sum(), video.visible.sum()) == ("a person", 7, 8, 7)

    path = save_slp(project / "b.slp", ["/data/cage.mp4"], by_hand=False)
    storage.write_bytes("memory://lab/b.slp", path.read_bytes())
    (marks,) = read_marks("memory://lab/b.slp")
    assert (marks.by, len(marks.frame), sorted(marks.names)) == ("a model", 11, NAMES)


def test_recordings_of_one_name_are_told_apart_by_their_folders(project):
    path = save_slp(project / "a.slp", ["E:/x/day1/cage.mp4", "E:/x/day2/cage.mp4"])
    assert [marks.video for marks in read_marks(path)] == [None, None]
    for day in ("day1", "day2"):
        write_video(project / day / "cage.mp4", VIDEO.frames, 25)
    assert {marks.name: marks.video for marks in read_marks(path)} == {
        f"{day}/cage": f"{project}/{day}/cage.mp4" for day in ("day1", "day2")
    }


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"track,frame_idx,instance.score,head.x,head.y\n", "SLEAP's analysis CSV"),
        ("a.csv", b"scorer,m,m,m\nbodyparts,a,a,a\ncoords,x,y,z\n0,1,2,3\n", "DeepLabCut's 3D"),
        ("a.csv", b"LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_T\n", "TrackMate"),
        ("a_full.pickle", b"\x80\x04", "DeepLabCut's pickles"),
        ("a.xlsx", b"PK\3\4\xff", "spreadsheet"),
        ("a.slp", b"text", "sleap-io cannot read"),
        ("a.h5", b"text", "not a whole HDF5"),
    ],
)
def test_a_known_file_that_is_not_read_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_benchmark(tmp_path / name)


def test_two_animals_that_the_header_does_not_tell_apart_are_refused(tmp_path):
    save_csv(tmp_path / "a", [(scorer, *rest) for scorer, _, *rest in COLUMNS])
    with pytest.raises(UsageError, match="x of nose twice"):
        read_marks(tmp_path / "a.csv")

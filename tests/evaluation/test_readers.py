import pickle

import cv2
import numpy as np
import pytest

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.tapvid3d import find_clips
from pseudotrack.media.writing import write_video
from pseudotrack.tracks import rescale
from tests.evaluation.footage import HEIGHT, WIDTH, save_with_arrays, sliding, tapvid_arrays
from tests.web import serving

VIDEO = sliding()


def names(path):
    return [video.name for video in read_benchmark(path)]


def test_arrays_come_back_in_pixels_and_honour_labelled(tmp_path):
    labelled = np.arange(8) != 3
    save_with_arrays(VIDEO, tmp_path / "a", labelled=labelled)
    (video,) = read_benchmark(tmp_path)
    assert video.frames.shape == VIDEO.frames.shape
    np.testing.assert_allclose(video.xy, VIDEO.xy, atol=1e-4)
    np.testing.assert_array_equal(video.visible, VIDEO.visible & labelled[:, None])
    np.testing.assert_array_equal(video.labelled.T, [labelled] * 3)


def test_a_folder_a_glob_or_either_file_chooses_videos(tmp_path):
    for name in ("cat_1", "cat_2", "dog [1]"):
        save_with_arrays(VIDEO, tmp_path / name)
    np.savez(tmp_path / "cat_1.geometry.npz", depth=np.ones(3))
    (tmp_path / "._cat_1.npz").write_bytes(b"what a Mac leaves behind")
    assert names(tmp_path) == ["cat_1", "cat_2", "dog [1]"]
    assert names(tmp_path / "cat_*") == names(tmp_path / "cat_*.mp4") == ["cat_1", "cat_2"]
    assert names(tmp_path / "dog [1].npz") == names(tmp_path / "dog [1].mp4") == ["dog [1]"]


def test_stacks_and_image_folders_are_annotated_as_video_files_are(tmp_path):
    for name in ("folder", "video"):
        (tmp_path / name).mkdir()
        for t, frame in enumerate(VIDEO.frames):
            cv2.imwrite(str(tmp_path / name / f"{t}.png"), frame[..., ::-1])
    cv2.imwritemulti(str(tmp_path / "stack.tif"), list(VIDEO.frames[..., ::-1]))
    write_video(tmp_path / "video.mp4", VIDEO.frames, 25)
    for name in ("folder", "stack", "video"):
        (tmp_path / f"{name}.csv").write_text("track,frame,x,y\n0,0,10,20\n0,7,11,21\n")
    lossless = {video.name: np.array_equal(video.frames, VIDEO.frames) for video in read_benchmark(tmp_path)}
    assert lossless == {"folder": True, "stack": True, "video": False}


def test_a_pickle_is_read_from_a_signed_url_on_a_server_that_lists_nothing(tmp_path):
    (tmp_path / "set.pkl").write_bytes(pickle.dumps([{"video": VIDEO.frames, **tapvid_arrays(VIDEO)}]))
    with serving(tmp_path) as site:
        url = f"{site}/set.pkl?signature=se/cret"
        assert find_clips(url) == [] and names(url) == ["set/0"]


def test_a_bucket_reads_like_a_folder(tmp_path, bucket):
    save_with_arrays(VIDEO, tmp_path / "a")
    for file in tmp_path.iterdir():
        storage.write_bytes(f"{bucket}/set/{file.name}", file.read_bytes())
    assert names(f"{bucket}/set") == names(f"{bucket}/set/a*") == ["a"]


@pytest.mark.parametrize("layout", ["davis and robotap", "rgb_stacking", "kinetics"])
def test_tapvid_pickles_are_read_at_the_scoring_size(tmp_path, layout):
    record = {"video": VIDEO.frames, **tapvid_arrays(VIDEO)}
    if layout == "kinetics":
        record["video"] = np.array(
            [cv2.imencode(".jpg", each[..., ::-1])[1].tobytes() for each in VIDEO.frames]
        )
        (tmp_path / "tapvid_kinetics.csv").write_text("id,0,10,0.5,0.5,0\n")
    by_name = layout.startswith("davis")
    for part in "ab":
        (tmp_path / f"{part}.pkl").write_bytes(pickle.dumps({part: record} if by_name else [record]))
    first, second = read_benchmark(tmp_path)
    assert [video.name for video in read_benchmark(tmp_path).without({first.name})] == [second.name]
    assert [first.name, second.name] == (["a", "b"] if by_name else ["a/0", "b/0"])
    np.testing.assert_allclose(first.xy, rescale(VIDEO.xy, (HEIGHT, WIDTH), (256, 256)), atol=1e-3)
    assert np.abs(first.frames[3] - cv2.resize(VIDEO.frames[3], (256, 256)).astype(int)).mean() < 15


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"points": np.full((3, 8, 2), 50.0)}, "from 0 to 1"),
        ({"occluded": np.zeros((8, 3), bool)}, r"must be \(N, T, 2\)"),
        ({"points": np.array([{}])}, "plain arrays"),
        ({"points": np.zeros((3, 5, 2)), "occluded": np.zeros((3, 5))}, "5 frames, but its video has 8"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(tmp_path, arrays, cause):
    save_with_arrays(VIDEO, tmp_path / "a", **arrays)
    with pytest.raises(UsageError, match=rf"a\.npz.*{cause}"):
        names(tmp_path)


@pytest.mark.parametrize("change", [{"video": None}, {"labelled": [[1], [1, 0]]}])
def test_a_pickle_of_other_records_is_named(tmp_path, change):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps([{"video": VIDEO.frames, **tapvid_arrays(VIDEO)} | change]))
    with pytest.raises(UsageError, match=r"Cannot use the annotations .*a\.pkl"):
        names(tmp_path)


def test_what_is_missing_is_reported_before_any_video_is_read(tmp_path):
    with pytest.raises(UsageError, match="nothing at"):
        read_benchmark(tmp_path / "absent")
    with pytest.raises(UsageError, match="No annotations"):
        read_benchmark(tmp_path)
    np.savez(tmp_path / "a.npz", **tapvid_arrays(VIDEO))
    with pytest.raises(UsageError, match="one video beside it"):
        read_benchmark(tmp_path)


@pytest.fixture
def annotate(tmp_path):
    write_video(tmp_path / "clip.mp4", VIDEO.frames, 25)

    def read(text, **options):
        (tmp_path / "clip.csv").write_text(text)
        (video,) = read_benchmark(tmp_path, **options)
        return video

    return read


def test_a_missing_row_is_unlabelled_and_an_empty_position_is_hidden(annotate):
    video = annotate("track,frame,x,y\nnose,0,10,20\nnose,2,,\nnose,3,12.5,21\near,1,30,40\n")
    assert len(video.frames) == 4
    np.testing.assert_array_equal(video.labelled.T, [[1, 0, 1, 1], [0, 1, 0, 0]])
    np.testing.assert_array_equal(video.visible.T, [[1, 0, 0, 1], [0, 1, 0, 0]])
    np.testing.assert_array_equal(video.xy[3, 0], [12.5, 21])


@pytest.mark.parametrize(
    ("column", "seen", "hidden"),
    [
        ("visible", "TRUE", "FALSE"),
        ("Occluded", 0, 1),
        ("is_visible", 1, 0),
        ("visibility", 2, 1),
        ("Visibility", "0,9", "0,2"),
        ("visibility", "visible", "occluded"),
        ("hidden", "", "yes"),
    ],
)
def test_hidden_points_keep_their_position_unless_it_is_a_filler(annotate, column, seen, hidden):
    video = annotate(f"Frame;Track;X;Y;{column}\n0;1;10,5;20;{seen}\n1;1;11;20;{hidden}\n2;1;0;0;{hidden}\n")
    np.testing.assert_array_equal(video.visible[:, 0], [True, False, False])
    np.testing.assert_array_equal(video.xy[:, 0], [[10.5, 20], [11, 20], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("header", "frames"),
    [
        ("track,frame_idx,x,y", [2, 5]),
        ("Track n°,Frame No.,X (px),Y (px)", [2, 5]),
        ("Body part,Frame #,x_pos,y_pos", [2, 5]),
        ("id,Slice,X,Y", [1, 4]),
    ],
)
def test_the_usual_names_of_columns(annotate, header, frames):
    video = annotate(f"{header}\na,2,10,20\na,5,11,21\n")
    assert np.flatnonzero(video.visible).tolist() == frames


def test_no_column_is_ignored_without_a_word(annotate, capsys):
    annotate("track,frame,x,y,Note,likelihood\na,0,10,20,,1\n")
    assert "not used: likelihood." in capsys.readouterr().err
    with pytest.raises(UsageError, match="column Occlusion level"):
        annotate("track,frame,x,y,Occlusion level\na,0,10,20,1\n")
    video = annotate("animal,bodypart,frame,x,y\n1,nose,0,10,20\n2,nose,0,30,20\n")
    assert video.xy.shape == (1, 2, 2)


def test_one_table_may_hold_several_videos(tmp_path):
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", VIDEO.frames, 25)
    (tmp_path / "all.csv").write_text("video,track,frame,x,y\nD:\\lab\\a.mp4,0,0,10,20\nb,0,0,30,20\n")
    assert {video.name: video.xy[0, 0, 0] for video in read_benchmark(tmp_path)} == {"a": 10, "b": 30}


def test_spellings_of_a_name_are_one_track_unless_a_frame_has_both(annotate):
    video = annotate(
        "track,frame,x,y\nPâw,0,10,20\npa\u0302w,1,11,20\npâw.,2,NA,NA\nA,0,5,5\na,0,9,9\na,1,9,9\n"
    )
    np.testing.assert_array_equal(video.labelled.T, [[1, 1, 1], [1, 0, 0], [1, 1, 0]])
    assert video.visible[:, 0].tolist() == [True, True, False]


def test_frames_that_count_from_one_are_noticed(annotate, capsys):
    text = "track,frame,x,y\n0,1,10,20\n0,8,11,21\n"
    with pytest.raises(UsageError, match=r"line 3.*frame_from_1"):
        annotate(text)
    assert "starts at frame 1" in capsys.readouterr().err
    assert np.flatnonzero(annotate(text.replace("frame", "Frame (from 1)")).visible).tolist() == [0, 7]
    assert np.flatnonzero(annotate(text, first_frame=1).visible).tolist() == [0, 7]
    assert not capsys.readouterr().err


def test_only_the_annotated_part_of_a_video_is_held(annotate):
    whole, late = (annotate(f"track,frame,x,y\n0,{first},10,20\n0,7,11,21\n") for first in (0, 6))
    np.testing.assert_array_equal(late.frames, whole.frames[5:])
    assert late.visible[:, 0].tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "no rows"),
        ("0,0,10,20\n0,0,11,20", "line 3: line 2 has other values"),
        ("0,0,10,", "both x and y"),
        ("0,0,0.3,0.5", "in pixels"),
        ("0,0,10,20\n0,1,500,20", "line 3.*outside the video"),
        ("0,-1,10,20", "before the first"),
        ("0,0,10,20\n0,999999999999,10,20", "ends before this frame"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(annotate, rows, cause):
    with pytest.raises(UsageError, match=cause):
        annotate(f"track,frame,x,y\n{rows}\n")


def test_a_glob_over_folders_is_refused_with_the_reason(tmp_path):
    with pytest.raises(UsageError, match="only in its last part"):
        read_benchmark(tmp_path / "*/*")

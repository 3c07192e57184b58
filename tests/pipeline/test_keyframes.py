"""`queries.keyframes`, from the marks to the student's verdict, without Ray."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack import load_recipe, load_tracker, train
from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.encoding import decode_sample, encode_sample
from pseudotrack.dataset.keys import is_marked
from pseudotrack.dataset.plans import Entry, extend_plan, read_plan
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.dataset.writer import write_overview
from pseudotrack.errors import UsageError
from pseudotrack.networks.registry import named_architecture
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.clips.marked import clip_frames
from pseudotrack.pipeline.failures import VideoFailed, read_or_fail
from pseudotrack.pipeline.inference import Teachers
from pseudotrack.pipeline.keyframes import with_keyframes
from pseudotrack.pipeline.label import Labelling
from pseudotrack.seeds import generator
from pseudotrack.student.data import held_out
from pseudotrack.student.data.labels import Fusions, LabelSource
from pseudotrack.student.data.transforms import Viewer
from tests.footage import panning
from tests.made_dataset import make_dataset
from tests.pipeline.footage import SMALL, sliding_videos
from tests.student.small import recipe as student_recipe
from tests.student.small import write_start

KEYS = (2, 12, 28)
ROWS = "track,frame,x,y\n" + "".join(f"nose,{t},{70 - t},30\n" for t in KEYS) + "nose,6,,\n"
LUCAS_KANADE = load_tracker("lucas_kanade")


def recipe_with(**settings):
    return load_recipe(SMALL | {"teachers.pool": ["lucas_kanade"]} | settings)


def labelled(source, recipe):
    names = recipe.teachers.pool
    content = Labelling("", recipe).process(
        source, read_or_fail, Teachers({name: load_tracker(name) for name in names})
    )
    return [
        decode_sample(clip.data, clip.row["key"], dict.fromkeys(names, LUCAS_KANADE.info))
        for clip in content.clips
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = sliding_videos(tmp_path_factory.mktemp("videos"), 2)
    for number in range(2):
        (folder / f"video{number}.csv").write_text(ROWS)
    return folder


@pytest.fixture(scope="module")
def samples(folder):
    task = Labelling("", recipe_with(**{"queries.keyframes": str(folder / "video0.csv")}))
    sources = pickle.loads(pickle.dumps(task.find([folder]).sources))  # as they reach a worker
    return [each for source in sources for each in labelled(source, task.recipe)]


@given(st.sets(st.integers(0, 59), min_size=1, max_size=6), st.integers(8, 70))
def test_clips_are_whole_and_reach_every_keyframe_that_they_have_room_for(keys, length):
    clips = list(clip_frames(np.array(sorted(keys)), length, 60))
    assert all(len(each) == min(length, 60) and each[0] >= 0 and each[-1] < 60 for each in clips)
    assert all((np.diff(each) > 0).all() for each in clips) and len(clips) <= len(keys)
    shown = np.concatenate(clips)
    assert all(np.abs(shown - key).min() <= 1 for key in keys) and {min(keys), max(keys)} <= set(shown)


def test_marked_points_are_stored_with_the_other_labels(samples):
    marked = [each for each in samples if is_marked(each.key)]
    assert (
        len(samples) == 6 and [each.keyframes is not None for each in samples].count(True) == len(marked) == 2
    )
    between, around = marked
    assert (between.timestamps[[0, -1]] * 24).round().tolist() == [2, 12] and 28 in (
        around.timestamps * 24
    ).round()
    for sample in marked:
        tracks, frames = sample.labels["lucas_kanade"], (sample.timestamps * 24).round()
        assert sample.queries.shape == (16, 3) and sample.marked.any(axis=0).tolist() == [False] * 15 + [True]
        np.testing.assert_array_equal(tracks.xy[sample.marked], sample.keyframes[sample.marked])
        truth = np.column_stack([70 - frames, np.full(8, 30)])
        np.testing.assert_allclose(sample.placement.to_source(tracks.xy[:, -1]), truth, atol=0.5)
        assert (tracks.visible[:, -1] == (frames != 6)).all()


def test_the_student_sees_them_from_a_keyframe_and_weighs_them_higher(samples):
    sample, settings = (
        next(each for each in samples if is_marked(each.key)),
        StudentSettings(frames=4, points=3, crop=[32, 32]),
    )
    clip = LabelSource({"lucas_kanade": LUCAS_KANADE.info}, settings, Fusions()).labelled(
        sample, generator(0)
    )
    assert (clip.weight[sample.marked] == 4).all() and clip.weight[:, :-1].max() <= 1 < clip.weight[
        :, -1
    ].min()
    for visit in range(10):
        view = Viewer(settings, named_architecture("tiny").spec).view(clip, (64, 96), generator(visit))
        time = int(view.queries[0, 0])
        assert view.weight[time, 0] == 4 and view.xy[time, 0] == pytest.approx(view.queries[0, 1:], abs=1e-3)


def test_a_marked_video_is_neither_held_out_nor_part_of_the_verdict(samples, folder, tmp_path):
    table = pa.Table.from_pylist([encode_sample(each, recipe_with()).row for each in samples])
    assert all(held_out.split([table], 0.5, 1, seed)["sources"] == [samples[-1].source] for seed in range(5))

    url = make_dataset(tmp_path / "dataset", videos=0, teachers=["lucas_kanade"])
    plan = extend_plan(
        url, read_plan(url), [Entry(source, "1", 0) for source in table["source"].unique().to_pylist()]
    )
    commit(url, UnitContent(0, [encode_sample(each, recipe_with()) for each in samples]))
    write_overview(url, plan)
    start = write_start(tmp_path / "start.safetensors")
    both, marked = (
        train(url, tmp_path / f"run{name}", student_recipe(start, steps=1, annotations=str(folder / name)))
        for name in ("", "video0.csv")
    )
    assert list(both["validations"][0]["annotations"]["videos"]) == ["video1"]
    assert marked["outcome"] == "unknown"


def test_marks_are_checked_before_any_work_and_other_marks_are_another_version(folder, tmp_path):
    def sources(name, rows):
        (tmp_path / name).write_text(rows)
        return with_keyframes(
            catalog(folder), recipe_with(**{"queries.keyframes": str(tmp_path / name)})
        ).sources

    first, moved = sources("video0.csv", ROWS), sources("video0.csv", ROWS.replace(",30", ",31"))
    assert first[0].version != moved[0].version and first[1].version == moved[1].version
    from_one = "track,frame_from_1,x,y\n" + "".join(f"nose,{t + 1},{70 - t},30\n" for t in KEYS)
    assert sources("video0.csv", from_one + "nose,7,,\n")[0].version == first[0].version
    for name, rows, message in [
        ("other.csv", ROWS, "none of these videos"),
        ("video0.csv", ROWS + "nose,30,5,5\n", "line 6.*ends before"),
        ("video0.csv", ROWS + "nose,3,500,5\n", "outside the video"),
    ]:
        with pytest.raises(UsageError, match=message):
            sources(name, rows)


def test_pictures_that_do_not_follow_on_are_not_footage(tmp_path):
    for name, frames in {"pan": panning(8), "labeled-data/cage": panning(8, seed=1)}.items():
        (tmp_path / name).mkdir(parents=True)
        for t, frame in enumerate(frames):
            cv2.imwrite(str(tmp_path / name / f"img{t}.png"), frame)
    found = catalog(tmp_path)
    assert [(name.rpartition("/")[2], why[:11]) for name, why in found.skipped] == [("cage", "not footage")]

    class Astray:
        info = LUCAS_KANADE.info

        def track(self, frames, queries):
            tracks = LUCAS_KANADE.track(frames, queries)
            return replace(tracks, xy=tracks.xy + 20)

    recipe = recipe_with(**{"teachers.pool": ["lucas_kanade", "flow_warp"]})
    assert labelled(found.sources[0], recipe)
    with pytest.raises(VideoFailed) as raised:
        Labelling("", recipe).process(
            found.sources[0], read_or_fail, Teachers({"lucas_kanade": LUCAS_KANADE, "flow_warp": Astray()})
        )
    assert raised.value.reason.startswith("not footage") and not raised.value.suspect

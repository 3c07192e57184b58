import shutil
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack import open_dataset
from pseudotrack.dataset.plans import Entry, extend_plan, read_plan
from pseudotrack.errors import UsageError
from pseudotrack.student.data.held_out import split
from pseudotrack.student.data.sampler import Epochs, chosen_clips, interleave
from pseudotrack.student.run_folder import RunFolder
from tests.made_dataset import make_dataset


def keys(passes, visits):
    return [dataset.index["key"][row].as_py() for dataset, row in map(passes.clip, visits)]


def passes_over(dataset, run, seed=0, condition=None, held_out=None):
    return Epochs(dataset, "0", RunFolder(run), seed, condition, held_out)


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=4))
def test_sources_get_their_share_and_count_their_own_turns(weights):
    turns = Counter()
    for number in range(300):
        source, before = interleave(number, weights)
        assert before == turns[source]
        turns[source] += 1
    for source, weight in enumerate(weights):
        assert turns[source] == pytest.approx(300 * weight / sum(weights), abs=len(weights))


def test_each_pass_visits_every_clip_once_in_an_order_set_by_the_seed(tmp_path, dataset):
    order = keys(passes_over(dataset, tmp_path / "a"), range(18))
    rounds = [tuple(order[at : at + 6]) for at in (0, 6, 12)]
    assert {frozenset(each) for each in rounds} == {frozenset(sample.key for sample in open_dataset(dataset))}
    assert len(set(rounds)) == 3
    assert keys(passes_over(dataset, tmp_path / "b"), reversed(range(18))) == order[::-1]
    assert keys(passes_over(dataset, tmp_path / "c", seed=1), range(18)) != order


def test_filtered_and_held_out_clips_are_never_visited(tmp_path, dataset):
    passes = passes_over(
        dataset, tmp_path, condition="key != 'video0-1'", held_out={"sources": ["/videos/1.mp4"]}
    )
    assert set(keys(passes, range(12))) == {"video0-0", "video2-0", "video2-1"}


def test_a_dataset_still_being_labelled_joins_at_the_next_pass_and_replays_exactly(tmp_path):
    dataset = make_dataset(tmp_path / "dataset", videos=1)
    extend_plan(dataset, read_plan(dataset), [Entry("/videos/pending.mp4", "1", 1)])
    first, other_rank = passes_over(dataset, tmp_path / "run"), passes_over(dataset, tmp_path / "run")
    order = keys(first, range(3))
    make_dataset(dataset, videos=1)
    order += keys(first, range(3, 8))
    assert sorted(order[:4]) == ["video0-0", "video0-0", "video0-1", "video0-1"]
    assert sorted(order[4:]) == ["video0-0", "video0-1", "video2-0", "video2-1"]
    make_dataset(dataset, videos=1)
    assert keys(other_rank, range(8)) == order
    assert keys(passes_over(dataset, tmp_path / "run"), range(8)) == order
    assert len(set(keys(first, range(8, 14)))) == 6


def test_a_dataset_that_lost_clips_is_not_silently_resumed(tmp_path):
    dataset = make_dataset(tmp_path / "dataset", videos=2)
    passes_over(dataset, tmp_path / "run")
    shutil.rmtree(dataset)
    make_dataset(dataset, videos=1)
    with pytest.raises(UsageError, match="no longer holds"):
        passes_over(dataset, tmp_path / "run").clip(0)


@given(st.lists(st.sets(st.integers(0, 9), min_size=1), min_size=1, max_size=3), st.integers(0, 99))
def test_the_split_is_by_video_across_datasets_and_leaves_each_something(videos_of, seed):
    tables = [
        pa.Table.from_pylist(
            [
                {"key": f"{video}-{clip}", "source": str(video), "start": 0, "end": 1}
                for video in videos
                for clip in "ab"
            ]
        )
        for videos in videos_of
    ]
    held = split(tables, 0.5, 4, seed)
    sources = set(map(int, held["sources"]))
    assert all(videos - sources for videos in videos_of)
    assert sources or all({video} in videos_of for videos in videos_of for video in videos)
    assert 0 < len(held["clips"]) <= 4
    if sources:
        assert {int(key[0]) for _, key in held["clips"]} == sources


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("frames == 8 and not source == '/videos/0.mp4'", 4),
        ("0 < motion < 1e3", 6),
        ("key in ['video0-0', 'video1-1'] or height > width", 2),
        ("source not in ('/videos/0.mp4',)", 4),
        (" cycle_error < 1", 0),
    ],
)
def test_filters_select_rows(dataset, condition, count):
    assert len(chosen_clips(open_dataset(dataset), condition)) == count


@pytest.mark.parametrize(
    "condition",
    [
        "__import__('os').getpid() > 0",
        "motion",
        "motion = 2",
        "moton > 2",
        "source > 2",
        "key in key",
        "not " * 9999,
    ],
)
def test_a_wrong_filter_is_named_and_never_run(dataset, condition):
    with pytest.raises(UsageError, match=r"student\.filter"):
        chosen_clips(open_dataset(dataset), condition)

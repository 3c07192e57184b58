import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.student.data.held_out import held_from, split, without
from tests.made_dataset import sliding_sample


def clips(*videos):
    rows = [
        {"key": f"x_{content}_{clip:04d}_{name}", "source": name, "episode": episode, "start": 0, "end": 1}
        for name, content, episode in videos
        for clip in range(2)
    ]
    return pa.Table.from_pylist(rows)


@pytest.mark.parametrize("seed", range(8))
def test_copies_and_the_cameras_of_an_episode_stay_on_one_side(seed):
    cameras = [(camera, f"{camera}{episode}", episode) for camera in ("top", "wrist") for episode in range(2)]
    first = clips(("a", "1", None), ("b", "2", None), *cameras)
    second = clips(("copy of a", "1", None), ("copy of b", "2", None), ("c", "3", None))
    held = split([first, second], 0.5, 8, seed)
    trained = pa.concat_tables([without(first, held), without(second, held)], promote_options="default")
    names = {f"{row['source']}{row['episode']}" for row in trained.to_pylist()}
    for pair in [
        ("aNone", "copy of aNone"),
        ("bNone", "copy of bNone"),
        ("top0", "wrist0"),
        ("top1", "wrist1"),
    ]:
        assert len(names.intersection(pair)) in (0, 2)
    assert 5 <= len(names) <= 6  # two groups of five are held out
    assert len(without(clips(("a late copy", "1", None)), held)) == 2 * ("aNone" in names)


@given(
    st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=8), min_size=1, max_size=4), st.integers(0, 99)
)
def test_of_few_videos_only_the_ends_are_held_out(starts, seed):
    rows = [
        {"key": f"x_{video}_{clip:04d}_x", "source": str(video), "start": start, "end": start + 2.5}
        for video, own in enumerate(starts)
        for clip, start in enumerate([0, 3, *own])
    ]
    table = pa.Table.from_pylist(rows)
    held = split([table], 0.2, 4, seed)
    trained = without(table, held).to_pylist()
    assert {row["source"] for row in trained} == {row["source"] for row in rows}
    assert 0 < len(held["clips"]) <= 4
    for row in [row for row in rows if (0, row["key"]) in held["clips"]]:
        cut = held_from(sliding_sample(row["key"], row["source"], frames=1), held)
        assert row not in trained and cut <= row["start"]
        assert all(each["start"] < cut for each in trained if each["source"] == row["source"])

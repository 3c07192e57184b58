import pyarrow as pa
import pytest

from pseudotrack.student.data.held_out import held_marks, split, without


def clips(*videos):
    rows = [
        {"key": f"x_{content}_{clip:04d}_{name}", "source": name, "episode": episode}
        for name, content, episode in videos
        for clip in range(2)
    ]
    return pa.Table.from_pylist(rows)


@pytest.mark.parametrize("seed", range(8))
def test_copies_and_the_cameras_of_an_episode_stay_on_one_side(seed):
    cameras = [(camera, f"{camera}{episode}", episode) for camera in ("top", "wrist") for episode in range(2)]
    first = clips(("a", "1", None), ("b", "2", None), *cameras)
    second = clips(("copy of a", "1", None), ("copy of b", "2", None), ("c", "3", None))
    held = held_marks(split([first, second], 0.5, 8, seed))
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

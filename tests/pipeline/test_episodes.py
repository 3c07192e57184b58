import pytest

import pseudotrack
from pseudotrack.errors import UsageError
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.changes import status_with_changes
from tests.footage import number
from tests.pipeline.footage import robot_dataset

RECIPE = {"teachers.pool": ["tests.pipeline.own_teachers:Drifting"], "queries.sampler": "uniform"}
RECIPE |= {"clips": {"frames": 8, "height": 64, "width": 96, "per_video": 1, "curate": False}}


@pytest.mark.parametrize("given", ["v2.1", "v3.0", "list"])
def test_no_clip_crosses_an_episode_and_frame_numbers_are_its_own(tmp_path, without_ray, given):
    videos = tmp_path / "robot"
    starts = robot_dataset(videos, "v2.1" if given == "v2.1" else "v3.0")
    if given == "list":
        rows = [
            f"videos/{camera}/chunk-000/file-000.mp4,{n},{starts[n] / 30:.4f},{starts[n + 1] / 30:.4f}"
            for camera in ("top", "wrist")
            for n in range(3)
        ]
        (videos := videos / "episodes.csv").write_text("\n".join(["path,episode,start,end", *rows]))
    assert pseudotrack.label(videos, tmp_path / "ds", RECIPE)["labelled"] == 6
    dataset = pseudotrack.open_dataset(tmp_path / "ds")
    assert sorted(dataset.index["episode"].to_pylist()) == [0, 0, 1, 1, 2, 2]
    for sample in dataset:
        first = starts[sample.episode] + 100 * ("wrist" in sample.source)
        assert [number(frame) for frame in sample.frames] == (first + sample.frame_numbers).tolist()
        assert (
            0
            <= sample.frame_numbers[0]
            < sample.frame_numbers[-1]
            < starts[sample.episode + 1] - starts[sample.episode]
        )
        assert (tmp_path / "robot" / sample.source).is_file()
    status = status_with_changes(tmp_path / "ds")
    assert status["changed"] == status["gone"] == []
    assert pseudotrack.label(tmp_path / "robot", tmp_path / "ds", RECIPE)["clips_added"] == 0


@pytest.mark.parametrize(
    ("version", "part"),
    [("v3.0", "videos/top"), ("v3.0", "**/top/*/*.mp4"), ("v2.1", "videos/chunk-000/top")],
)
def test_one_cameras_files_are_still_episodes(tmp_path, version, part):
    robot_dataset(tmp_path, version)
    whole = [source for source in catalog(tmp_path).sources if "/top/" in source.url]
    assert catalog(tmp_path / part).sources == whole and [each.episode for each in whole] == [0, 1, 2]


@pytest.mark.parametrize(("cells", "message"), [("soon,2", "'soon' is not"), ("2,1", "must come after")])
def test_a_span_that_is_none_is_refused(tmp_path, cells, message):
    (tmp_path / "list.csv").write_text(f"path,start,end\na.mp4,{cells}\n")
    with pytest.raises(UsageError, match=message):
        catalog(tmp_path / "list.csv")

import shutil

import pyarrow.parquet as pq

import pseudotrack
from pseudotrack.pipeline.changes import status_with_changes
from tests.pipeline.footage import SMALL, sliding_video


def test_a_dataset_names_no_folder_and_still_joins_and_resumes(tmp_path, without_ray, monkeypatch):
    home = tmp_path / "ann's private folder"
    first, second = sliding_video(home / "monday/cage/a.mp4"), sliding_video(home / "tuesday/cage/a.mp4", 1)
    sliding_video(home / "monday/masked.mp4")
    (home / "monday/masked.mask.png").write_text("no picture")
    (home / "speed.txt").write_text("1")
    teacher = {"name": "tests.pipeline.own_teachers:Drifting", "weights": str(home / "speed.txt")}
    recipe = SMALL | {"teachers.pool": [teacher], "clips.per_video": 1, "student.annotations": str(home)}
    status = pseudotrack.label([home / "monday", home / "tuesday"], home / "ds", recipe)
    assert [row["source"] for row in status["skipped"]] == [str(home / "monday/masked.mp4")]

    for file in (home / "ds").rglob("*.*"):
        text = (
            str(pq.read_table(file).to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()
        )
        assert b"private" not in text and tmp_path.name.encode() not in text, file
    dataset = pseudotrack.open_dataset(home / "ds")
    paths = {sample.source: dataset.locate(sample.source) for sample in dataset}
    assert paths == {"cage/a.mp4": str(first), "tuesday/cage/a.mp4": str(second)}

    monkeypatch.setenv("PSEUDOTRACK_CACHE", str(tmp_path / "another computer"))
    shutil.copytree(home / "ds", tmp_path / "copy")
    assert status_with_changes(tmp_path / "copy")["gone"] == []
    again = pseudotrack.label([first, home / "tuesday/*/*.mp4"], tmp_path / "copy", recipe)
    assert (again["videos"], again["clips_added"]) == (3, 0)
    second.unlink()
    assert status_with_changes(tmp_path / "copy")["gone"] == [str(second)]
    first.rename(moved := tmp_path / "b.mp4")
    assert pseudotrack.label(moved, tmp_path / "copy", recipe)["clips_added"] == 0
    assert pseudotrack.open_dataset(tmp_path / "copy").locate("cage/a.mp4") == str(moved)

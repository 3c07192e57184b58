"""`pseudotrack run`, from videos to the student and the report."""

import json
import re
import subprocess
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest

import pseudotrack
from pseudotrack import storage, workflow
from pseudotrack.errors import UsageError
from tests.made_dataset import make_dataset
from tests.networks.cotracker.debug import debug_checkpoint
from tests.pipeline.footage import SMALL, as_options, sliding_video, sliding_videos
from tests.seeded import seeded_checkpoint
from tests.student import small

README = Path(__file__).parents[1] / "README.md"
BRIEF = SMALL | {"student.steps": 2, "student.validation_clips": 0, "cluster.actors": 1}


def test_the_default_recipe_from_and_to_s3_and_the_readmes_python(bucket, cli, tmp_path):
    sliding_videos(f"{bucket}/videos", 2)
    words = ["run", f"{bucket}/videos", "--out", f"{bucket}/out", *as_options(BRIEF)]
    result = json.loads(cli(*words, "--json").stdout)
    assert (result["dataset"]["clips"], result["student"]["steps"]) == (4, 2)
    assert result["dataset"]["non_commercial"] == []
    assert b"video1" in storage.read_bytes(f"{bucket}/out/report.html")

    filesystem, path = storage.filesystem(f"{bucket}/out")
    filesystem.get(path, str(tmp_path / "out"), recursive=True)
    sliding_video(tmp_path / "new.mp4")
    (code,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "(30, 2, 2)" in printed.stdout


@pytest.mark.parametrize("name", ["full", "paper", "open"])
def test_the_recipes_with_official_teachers_run_on_small_seeded_ones(name, tmp_path, without_ray):
    reduced = {
        "cowtracker": ("cowtracker_reduced", {"size": "reduced", "resolution": [112, 112], "iterations": 1}),
        "alltracker": ("alltracker_tiny", {"resolution": [128, 128], "iterations": 1}),
    }
    recipe, is_open = pseudotrack.load_recipe(name), name == "open"

    def student_file(architecture):
        if is_open:
            return small.write_start(tmp_path / f"{architecture}.safetensors", architecture)
        return debug_checkpoint(architecture, tmp_path)

    pool = []
    for teacher in recipe.teachers.parsed_pool():
        model, options = reduced.get(teacher.name, (None, {}))
        weights = seeded_checkpoint(model, tmp_path) if model else student_file(teacher.name)
        pool.append(asdict(teacher) | {"weights": str(weights), "options": teacher.options | options})
    student = "tapnext" if is_open else "cotracker3_offline"
    settings = BRIEF | {"clips.frames": 4, "clips.per_video": 1, "teachers.per_clip": len(pool)}
    settings |= {"teachers.pool": json.dumps(pool), "student.weights": student_file(student)}
    out = tmp_path / "out"
    result = small.command(
        "run", sliding_video(tmp_path / "a.mp4"), "--out", out, "--config", name, *as_options(settings)
    )
    assert ("non-commercial use only" in result.stdout) != is_open
    (sample,) = pseudotrack.open_dataset(out / "dataset")
    assert list(sample.labels) == [teacher["name"] for teacher in pool]
    assert pseudotrack.load_tracker(out / "student").info.commercial_use == is_open


def test_added_videos_get_a_new_student_and_the_old_is_kept_whole_despite_ctrl_c(
    bucket, tmp_path, monkeypatch
):
    def remove_until(part, url):
        if part in url:
            raise KeyboardInterrupt
        storage.remove(url)

    def files(name):
        store, path = storage.filesystem(f"{bucket}/{name}")
        return {file.removeprefix(path): store.cat_file(file) for file in store.find(path)}

    monkeypatch.setattr(workflow, "label", lambda count, dataset, recipe: make_dataset(dataset, count))
    monkeypatch.setattr(workflow, "write_report", lambda *_: None)
    config = small.recipe(small.write_start(tmp_path / "start.safetensors"), steps=2)
    pseudotrack.run(2, bucket, config)
    first = files("student")
    for part in ("/passes/", "/run.json", "/snapshots/"):
        with (
            patch.object(storage.writing, "remove", partial(remove_until, part)),
            pytest.raises(KeyboardInterrupt),
        ):
            pseudotrack.run(1, bucket, config)
    pseudotrack.run(1, bucket, config)
    assert sorted(storage.listing(bucket)) == ["dataset", "student", "student-1"]
    assert files("student-1") == first
    assert files("student")["/student.safetensors"] != first["/student.safetensors"]


def test_what_would_stop_training_stops_the_run_before_labelling(tmp_path):
    video = sliding_video(tmp_path / "a.mp4")
    with pytest.raises(UsageError, match="already holds something else"):
        pseudotrack.run(video, tmp_path)
    with pytest.raises(UsageError, match="nowhere"):
        pseudotrack.run(video, tmp_path / "out", {"student.init": "nowhere"})
    assert not (tmp_path / "out").exists()

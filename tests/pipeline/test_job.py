"""`label` as a user meets it, with the built-in teachers on an embedded Ray."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pseudotrack
from pseudotrack.errors import PseudotrackError, UsageError
from tests.pipeline.footage import SMALL, as_options, content, sliding_video, sliding_videos

QUICK = SMALL | {"teachers.pool": ["flow_warp", "lucas_kanade"]}
SETTINGS = QUICK | {"teachers.cycle_error": True}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("job")
    videos = sliding_videos(folder / "videos", 3)
    (videos / "broken.mp4").write_bytes(b"not a video at all")
    first_run = os.environ | {"HOME": str(folder)}
    result = cli("label", videos, "--out", folder / "dataset", "--json", *as_options(SETTINGS), env=first_run)
    assert all(
        line.startswith(("Label", "Check", "Waiting")) for line in result.stderr.splitlines()
    )  # not Ray's
    return videos, folder / "dataset", json.loads(result.stdout)


def test_labels_follow_the_motion_in_the_source(labelled):
    _, dataset, result = labelled
    assert (result["videos"], result["clips"], result["shards"], result["complete"]) == (4, 6, 3, True)
    assert [row["source"].rpartition("/")[2] for row in result["skipped"]] == ["broken.mp4"]
    for sample in pseudotrack.open_dataset(dataset):
        assert list(sample.labels) == list(sample.cycle_errors) == ["flow_warp", "lucas_kanade"]
        frames_passed = 24 * (
            sample.timestamps[:, None] - sample.timestamps[sample.queries[:, 0].astype(int)]
        )
        for tracks in sample.labels.values():
            moved = sample.placement.to_source(tracks.xy) - sample.placement.to_source(sample.queries[:, 1:])
            assert np.median(np.abs(moved[..., 0] + frames_passed)[tracks.visible]) < 0.3


def test_the_same_call_again_does_nothing_and_another_recipe_is_refused(labelled):
    videos, dataset, _ = labelled
    dates = {shard: shard.stat().st_mtime_ns for shard in dataset.glob("shards/*")}
    assert (
        pseudotrack.label(videos, dataset, SETTINGS | {"cluster.actors": 7, "student.steps": 1})["clips"] == 6
    )
    assert dates == {shard: shard.stat().st_mtime_ns for shard in dataset.glob("shards/*")}
    for change, named in [
        ({"seed": 1}, "seed: 0 -> 1"),
        ({"teachers.pool": ["flow_warp", {"name": "lucas_kanade", "share": 2}]}, "lucas_kanade.share"),
    ]:
        with pytest.raises(UsageError, match=named):
            pseudotrack.label(videos, dataset, SETTINGS | change)


def test_one_worker_and_other_units_give_the_same_samples(labelled, tmp_path, without_ray):
    videos, dataset, _ = labelled
    assert pseudotrack.label([videos], tmp_path, SETTINGS | {"shards.videos": 4})["shards"] == 1
    assert content(tmp_path) == content(dataset)


def test_videos_that_come_change_and_go_and_a_shard_that_is_cut(labelled, tmp_path, cli, without_ray):
    videos, dataset = tmp_path / "videos", tmp_path / "dataset"
    shutil.copytree(labelled[0], videos)
    pseudotrack.label(videos, dataset, QUICK)
    before = content(dataset)
    (videos / "video0.mp4").unlink()
    sliding_video(videos / "video1.mp4", seed=1)
    sliding_video(videos / "new.mp4")
    status = json.loads(cli("status", dataset, "--json").stdout)
    assert (status["gone"], status["changed"]) == ([f"{videos}/video0.mp4"], [f"{videos}/video1.mp4"])

    index = pseudotrack.open_dataset(dataset).index.to_pylist()
    cut = dataset / next(row["shard"] for row in index if row["source"].endswith("video2.mp4"))
    os.truncate(cut, 10240)
    assert cut.name in cli("verify", dataset, status=1).stdout
    assert pseudotrack.label(videos, dataset, QUICK)["clips"] == 10
    after = content(dataset)
    assert before.items() <= after.items()

    os.utime(videos / "video2.mp4", (0, 0))  # a new date is not a new video
    pseudotrack.label(videos, dataset, QUICK)
    assert content(dataset) == after
    assert json.loads(cli("status", dataset, "--json").stdout)["changed"] == []


def test_a_dry_run_estimates_and_writes_nothing(labelled, tmp_path):
    videos, _, result = labelled
    estimate = pseudotrack.label(videos, tmp_path / "dataset", SETTINGS, dry_run=True)
    assert estimate["clips"] == 6 and estimate["bytes"] == pytest.approx(result["bytes"], rel=0.1)
    assert not list(tmp_path.iterdir())


class Broken:
    info = pseudotrack.TrackerInfo("MIT")

    def track(self, frames, queries):
        return {}["oops"]


def test_a_dry_run_shows_where_a_teacher_broke_and_fails(labelled, tmp_path, capfd):
    recipe = SMALL | {"teachers.pool": [f"{__name__}:Broken"]}
    with pytest.raises(PseudotrackError, match="Broken failed: KeyError: 'oops'") as failure:
        pseudotrack.label(labelled[0], tmp_path, recipe, dry_run=True)
    assert failure.value.exit_status == 1 and 'return {}["oops"]' in capfd.readouterr().err


def test_a_job_that_labels_nothing_says_why(tmp_path, without_ray):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(PseudotrackError, match=r"Nothing was labelled.*a\.mp4: empty"):
        pseudotrack.label(tmp_path / "a.mp4", tmp_path / "dataset", QUICK)


@pytest.mark.parametrize(
    ("videos", "out", "settings", "message"),
    [
        ("missing", "new", {}, "no file or folder"),
        ("empty", "new", {}, "no videos"),
        ("good", "taken", {}, "already holds something else"),
        ("good", "taken/notes.txt", {}, "is a file"),
        ("good", "new", {"clips.frame": 3}, "Did you mean clips.frames"),
        ("good", "new", {"teachers.pool": "[flow]"}, "Unknown tracker flow"),
        ("good", "new", {"teachers.pool": "[cotracker3_offline]"}, "scaled_offline.pth"),
    ],
)
def test_bad_input_gets_one_message_and_touches_nothing(
    labelled, tmp_path, cli, videos, out, settings, message
):
    (tmp_path / "good").symlink_to(labelled[0])
    (tmp_path / "empty").mkdir()
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    environment = os.environ | {"HF_HOME": str(tmp_path / "no-downloads")}
    result = cli(
        "label", videos, "--out", out, *as_options(settings), status=2, cwd=tmp_path, env=environment
    )
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("command", ["--help", "status"])
def test_quick_commands_import_nothing_heavy(labelled, command):
    words = [sys.executable, "-X", "importtime", "-m", "pseudotrack", command, str(labelled[1])]
    imported = subprocess.run(words, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported and not {"torch", "ray", "cv2", "av"} & set(imported)

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import pseudotrack
from pseudotrack.configs.labelling import TeacherSettings
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import DEFINED
from pseudotrack.teachers.pool import check_teachers
from tests.evaluation.footage import save_with_arrays, sliding
from tests.student.own_network import Matcher
from tests.student.small import CHEAP, command, recipe, same, weights

NAME = "tests.student.own_network:Matcher"


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    run = tmp_path_factory.mktemp("pretrained")
    pseudotrack.pretrain(run, {"pretrain": CHEAP | {"network": NAME, "height": 48, "resolution": [64, 96]}})
    return str(run / "student.safetensors")


def test_it_is_fine_tuned_and_then_evaluated(tmp_path, pretrained, dataset):
    run = tmp_path / "run"
    assert pseudotrack.train(dataset, run, recipe(NAME, weights=pretrained))["licence"] == "MIT"
    before, after = weights(run, "snapshots/step-000000.safetensors"), weights(run)
    assert {name for name in after if after[name].equal(before[name])} == {
        "visibility_head.weight",
        "visibility_head.bias",
    }

    save_with_arrays(sliding(frame_count=6), tmp_path / "annotated/cat")
    scores = json.loads(command("evaluate", run, "--data", tmp_path / "annotated", "--json").stdout)
    assert [each["delta_avg"] > 0 for each in scores["trackers"].values()] == [True]


def test_a_run_with_dropout_resumes_to_the_same_weights(tmp_path, dataset, stop_after):
    stop_after(2, pseudotrack.train, dataset, tmp_path / "stopped", recipe(NAME))
    for run in ("stopped", "whole"):
        pseudotrack.train(dataset, tmp_path / run, recipe(NAME))
    assert same(weights(tmp_path / "stopped"), weights(tmp_path / "whole"))


@pytest.mark.parametrize("named", [True, False])
def test_it_is_a_teacher_that_a_new_process_can_load(pretrained, named, monkeypatch):
    entry = {"tracker": NAME, "weights": pretrained} if named else {"tracker": pretrained}
    [teacher] = check_teachers(TeacherSettings(pool=[{"name": "mine", **entry}]))
    monkeypatch.delitem(DEFINED, NAME)  # as in an actor, which has not imported it yet
    sample = sliding(frame_count=5)
    tracks = teacher.load("cpu").track(sample.frames, [[1, 20, 20]])
    assert (tracks.xy.shape, teacher.info.licence) == ((5, 1, 2), "MIT")


def test_its_file_imports_nothing_unless_an_entry_point_vouches_for_it(pretrained, tmp_path):
    record = tmp_path / "mine-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[pseudotrack.networks]\nmine = {NAME}\n")
    code = f"""
import sys, pseudotrack, pytest
with pytest.raises(pseudotrack.PseudotrackError, match="may not import code"):
    pseudotrack.load_tracker({pretrained!r})
assert "tests.student.own_network" not in sys.modules
sys.path.append({str(tmp_path)!r})
pseudotrack.load_tracker({pretrained!r})
pseudotrack.load_tracker("mine", {pretrained!r})
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_it_never_tracks_on_random_weights_and_takes_a_plain_state_dictionary(tmp_path):
    with pytest.raises(UsageError, match="no official weights"):
        pseudotrack.load_tracker(NAME)
    torch.save(Matcher().state_dict(), tmp_path / "plain.pth")
    tracker = pseudotrack.load_tracker(NAME, tmp_path / "plain.pth", precision="bfloat16")
    assert np.isfinite(tracker.track(sliding(frame_count=5).frames, [[0, 9, 9]]).xy).all()


@pytest.mark.parametrize("name", ["cotracker2", "cowtracker", "flow_warp"])
def test_what_cannot_be_a_student_is_refused_before_its_weights_are_fetched(name, tmp_path, dataset):
    with pytest.raises(UsageError, match="cannot be a student"):
        pseudotrack.train(dataset, tmp_path, recipe(name, weights="/no/such/file"))

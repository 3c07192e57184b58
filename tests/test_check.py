"""`pseudotrack check`, and the same tracking check in a job."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from pseudotrack import load_recipe, load_tracker
from pseudotrack.checking.trials import try_storage, try_student
from pseudotrack.cli.check import check_summary
from pseudotrack.configs.labelling import Teacher
from pseudotrack.errors import PseudotrackError
from pseudotrack.media.writing import write_video
from pseudotrack.networks.tapnext.model import TapNextNetwork
from pseudotrack.student.start import load_start
from pseudotrack.teachers.easy_clip import easy_clip, grade
from pseudotrack.teachers.lifting import lift
from pseudotrack.teachers.pool import check_teacher
from pseudotrack.tracks import TrackerInfo
from tests.seeded import seeded_checkpoint

CLIP = easy_clip()
REDUCED = {"size": "reduced", "resolution": [32, 32]}


class Oracle:
    info = TrackerInfo("MIT")

    def __init__(self, fault=lambda xy: xy, visibility=1):
        self.fault, self.visibility = fault, visibility

    def track(self, frames, queries):
        xy = self.fault(CLIP.xy)
        return self.info.rule.tracks(xy, np.full(xy.shape[:2], self.visibility))


@pytest.mark.parametrize("name", ["lucas_kanade", "flow_warp", "tiny"])
def test_even_the_weakest_trackers_pass_with_room_to_spare(name):
    found = grade(load_tracker(name))
    assert found.problem is None and found.error < 0.5


@pytest.mark.parametrize(
    ("tracker", "words"),
    [
        (Oracle(lambda xy: xy[[2] * 8]), "after the query are within"),
        (Oracle(lambda xy: xy[..., ::-1]), "are within"),
        (Oracle(lambda xy: xy[2] + (xy - xy[2])[..., ::-1]), "are within"),
        (Oracle(lambda xy: xy * [256 / 320, 256 / 240]), "are within"),
        (Oracle(lambda xy: xy[[2, 2, 2, 3, 4, 5, 6, 7]]), "before the query are within"),
        (Oracle(lambda xy: xy * np.nan), "are numbers"),
        (Oracle(lambda xy: xy[1:]), "shape"),
        (Oracle(visibility=0), "called visible"),
    ],
)
def test_each_kind_of_fault_shows(tracker, words):
    assert words in grade(tracker).problem


def test_a_tracker_that_does_not_look_back_is_not_asked_to():
    tracker = Oracle(lambda xy: xy[[2, 2, 2, 3, 4, 5, 6, 7]])
    tracker.info = replace(tracker.info, tracks_backwards=False)
    assert grade(tracker).problem is None


def test_the_clips_geometry_is_that_of_a_still_scene():
    CLIP.geometry.check_fits(CLIP.frames)
    xyz = lift(Oracle().track(None, None), CLIP.queries, CLIP.geometry).xyz
    np.testing.assert_allclose(xyz, xyz[[2] * 8], atol=1e-3)


@pytest.fixture
def useless_release(tmp_path, monkeypatch):
    """A file in the official one's place that loads, but cannot track."""
    monkeypatch.setenv("PSEUDOTRACK_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(TapNextNetwork, "sizes", {"reduced": TapNextNetwork.sizes["reduced"]})
    return seeded_checkpoint("tapnext_reduced", tmp_path).rename(tmp_path / "tapnextpp_ckpt.pt")


def test_a_job_refuses_official_weights_that_cannot_track_but_not_the_users_own(useless_release):
    def require_tracking(entry):
        teacher = check_teacher(Teacher.parse(entry))
        teacher.require_tracking(teacher.load())

    official = {"name": "tapnext", "options": REDUCED}
    for entry in (official, {"name": "consensus", "options": {"pool": ["lucas_kanade", official]}}):
        with pytest.raises(PseudotrackError, match=r"official weights of tapnext .* within 3 pixels"):
            require_tracking(entry)
    require_tracking(official | {"weights": str(useless_release)})


def test_a_student_whose_step_breaks_fails():
    settings = load_recipe(None, ["student.points=8", "student.crop=[64,64]"]).student
    network, card, _ = load_start(settings, 0)
    next(each for each in network.parameters() if each.requires_grad).register_hook(
        lambda each: each * torch.nan
    )
    assert "not finite" in try_student(network, card, settings, "cpu", is_trained=False)["problem"]


def test_a_folder_that_the_worker_does_not_share_fails(tmp_path):
    with pytest.raises(PseudotrackError, match="does not see what the driver wrote"):
        try_storage(str(tmp_path / "question"), str(tmp_path / "answer"))


def test_the_command_tries_every_part_and_names_those_that_fail(cli, bucket, tmp_path):
    write_video(tmp_path / "clip.mp4", np.tile(CLIP.frames, (2, 1, 1, 1)), 25)
    weights = seeded_checkpoint("tapnext_reduced", tmp_path)
    pool = ["lucas_kanade", {"name": "tapnext", "weights": str(weights), "options": REDUCED}]
    pool.append({"name": "tapir", "weights": str(tmp_path / "absent.pt")})
    arguments = tmp_path / "clip.mp4", "--out", bucket, "--set", f"teachers.pool={json.dumps(pool)}"

    result = json.loads(cli("check", *arguments, "--set", "student.init=tiny", "--json", status=1).stdout)

    good, useless, absent, student, video, store = result["rows"]
    assert not any(row["problem"] for row in (good, student, video, store))
    assert "within 3 pixels" in useless["problem"] and "not found" in absent["problem"]
    assert student["error"] < 0.5 and student["peak_gb"] > 0 and student["device"] and student["precision"]
    summary = check_summary(result)
    assert f"torch {torch.__version__}" in summary and summary.count("FAILED") == 2

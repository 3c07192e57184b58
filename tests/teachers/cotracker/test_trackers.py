import numpy as np
import pytest
import torch

from pseudotrack.errors import UsageError
from pseudotrack.scenes import generate_scene
from pseudotrack.teachers.registry import load_tracker
from tests.networks.cotracker.debug import debug_checkpoint
from tests.seeded import golden, seeded_checkpoint, seeded_tensors

PREDICTORS = {
    "cotracker3_offline": {"reversed_pass": True},
    "cotracker3_online": {"support_points": True, "reversed_pass": False},
}


@pytest.mark.parametrize("name", PREDICTORS)
def test_the_network_is_given_what_the_official_predictor_gives_it(name, tmp_path):
    expected, seen = golden(f"{name}.predictor"), {}
    tracker = load_tracker(name, debug_checkpoint(name, tmp_path), resolution=(384, 512), **PREDICTORS[name])

    def record(levels, queries, iterations):
        seen.update(video=levels[0], queries=queries, iterations=iterations)
        raise InterruptedError

    tracker.engine.encode, tracker.engine.follow = lambda frames: [frames], record
    tracker.engine.stream = lambda blocks, *rest: record(list(blocks), *rest)
    with pytest.raises(InterruptedError):
        tracker.track(expected["video"], expected["queries"])
    np.testing.assert_allclose(seen["queries"][0], expected["network_queries"], atol=1e-4)
    patch = seen["video"][0, 0, 100:108, 200:216].permute(2, 0, 1)
    np.testing.assert_allclose(patch, expected["resized_patch"], atol=1e-2)
    assert seen["iterations"] == expected["iters"]


@pytest.mark.parametrize("name", PREDICTORS)
def test_the_official_predictors_are_reproduced(name, tmp_path):
    expected = golden(f"{name}.predictor")
    tracker = load_tracker(name, seeded_checkpoint(name, tmp_path), precision="float32", **PREDICTORS[name])
    tracks = tracker.track(expected["video"], expected["queries"])
    free = np.arange(len(tracks.xy))[:, None] != expected["queries"][:, 0]
    score = tracks.visibility * (tracks.confidence if tracker.info.rule.times_confidence else 1)
    np.testing.assert_allclose(tracks.xy[free], expected["tracks"][free], atol=5e-4, rtol=0)
    np.testing.assert_allclose(score[free], expected["score"][free], atol=1e-4, rtol=0)
    assert not tracker.info.commercial_use


def test_cotracker2_gives_the_golden_wherever_it_answers(tmp_path):
    expected, weights = golden("cotracker2.short"), seeded_checkpoint("cotracker2", tmp_path)
    bare = {"resolution": "native", "support_points": False, "reversed_pass": False}
    tracker = load_tracker(
        "cotracker2", weights, precision="float32", iterations=int(expected["iters"]), **bare
    )
    tracks = tracker.track(expected["video"], expected["queries"])
    later = np.arange(len(tracks.xy))[:, None] > expected["queries"][:, 0]
    np.testing.assert_allclose(tracks.xy[later], expected["tracks"][later], atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("cotracker3_offline", [False, True, True]),
        ("cotracker3_online", [True, False, True]),
        ("cotracker2", [False, True, True]),
    ],
)
def test_each_has_its_wrapper_s_visibility_rule(name, verdicts, tmp_path):
    rule = load_tracker(name, debug_checkpoint(name, tmp_path)).info.rule
    assert rule.tracks(np.zeros((3, 2)), [0.89, 0.91, 0.91], [0.7, 0.65, 0.67]).visible.tolist() == verdicts


def test_the_bundled_weights_track_a_scene_that_they_have_not_seen():
    scene = generate_scene(np.random.default_rng(12345), 12, (160, 192), 64, span=24)
    tracker = load_tracker("tiny", resolution="native")
    tracks = tracker.track(scene.frames, scene.queries)
    close = np.linalg.norm(tracks.xy - scene.xy, axis=-1) < 2
    assert close[scene.visible].mean() > 0.75
    assert (tracks.visible == scene.visible).mean() > 0.8
    assert tracker.info.commercial_use


def test_tracking_leaves_the_network_fit_to_train(tmp_path):
    tracker = load_tracker(
        debug_checkpoint("cotracker3_offline", tmp_path), precision="bfloat16", iterations=1
    )
    tracker.track(np.zeros((2, 32, 32, 3), np.uint8), [[0, 1, 1]])
    assert all(each.requires_grad and each.dtype == torch.float32 for each in tracker.network.parameters())


@pytest.mark.parametrize(
    "option", [{"protocol": "paper"}, {"support_points": "no"}, {"resolution": (30, 64)}]
)
def test_a_wrong_option_is_named_before_weights_are_fetched(option):
    with pytest.raises(UsageError, match=f"{next(iter(option))} must be"):
        load_tracker("cotracker3_offline", **option)


def test_an_official_file_alone_names_its_tracker_if_it_has_its_time_table(tmp_path):
    tensors = seeded_tensors("cotracker3_online") | {"time_emb": torch.zeros(1, 16, 1110)}
    torch.save({"model": tensors}, tmp_path / "full.pth")
    assert load_tracker(tmp_path / "full.pth").network.architecture == "cotracker3_online"
    torch.save({"corr_mlp.fc1.weight": torch.zeros(1)}, tmp_path / "bare.pth")
    with pytest.raises(UsageError, match="Name the tracker"):
        load_tracker(tmp_path / "bare.pth")


def test_a_student_of_another_architecture_is_refused(tmp_path):
    with pytest.raises(UsageError, match="holds a cotracker3_online student"):
        load_tracker("tiny", debug_checkpoint("cotracker3_online", tmp_path))

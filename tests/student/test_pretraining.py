import json

import pytest

from pseudotrack import load_tracker, pretrain
from pseudotrack.errors import UsageError
from tests.student.small import CHEAP, arguments, command, same, weights


def recipe(**changes):
    return {
        "pretrain": {**CHEAP, "size": "debug", "height": 48, "width": 48, "resolution": [48, 64], **changes}
    }


def test_it_learns_with_every_loss_and_keeps_snapshots(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    summary = pretrain(
        tmp_path, recipe(steps=100, learning_rate=3e-3, warmup=0.05, validations=2, validation_clips=1)
    )
    losses = [point["loss"] for point in summary["loss_curve"]]
    assert sum(losses[-20:]) < 0.9 * sum(losses[:20])
    assert [each["step"] for each in summary["validations"]] == [0, 50, 100]
    assert load_tracker(tmp_path / "snapshots/step-000050.safetensors").resolution == (48, 64)
    first, last = weights(tmp_path, "snapshots/step-000000.safetensors"), weights(tmp_path)
    assert not any(first[name].equal(last[name]) for name in first if name.endswith("weight"))

    logs = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for term in ("track_visible", "track_occluded", "visibility", "confidence"):
        assert max(event.value for event in logs.Scalars(f"loss/{term}")) > 0
    assert [event.step for event in logs.Scalars("synthetic/oa")] == [0, 50, 100]
    rates = [event.value for event in logs.Scalars("optimiser/learning_rate")]
    assert rates[0] == pytest.approx(3e-3 / 25) and max(rates) == pytest.approx(3e-3) and rates[-1] < 1e-4


def test_a_stopped_run_resumes_to_the_same_weights_from_the_command_line(tmp_path, stop_after):
    config = recipe(steps=20, scene_uses=2, min_frames=2, span=[4, 12])
    pretrain(tmp_path / "whole", config)
    stop_after(17, pretrain, tmp_path / "resumed", config)
    result = command("pretrain", "--out", tmp_path / "resumed", "--json", *arguments(config))
    assert "Resuming from step 17" in result.stderr
    assert json.loads(result.stdout)["steps"] == 20
    assert same(weights(tmp_path / "whole"), weights(tmp_path / "resumed"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"network": "raft"}, "raft"),
        ({"height": 50}, "multiples of 4"),
        ({"scenes": {"sped": 2}}, "sped"),
        ({"kubric": "/no/such/folder"}, "no Kubric sequences"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(UsageError, match=message):
        pretrain(tmp_path / "run", recipe(**change))
    assert not (tmp_path / "run").exists()


def test_a_frozen_part_stays_as_it_is(tmp_path):
    settings = CHEAP | {
        "steps": 1,
        "size": "debug",
        "height": 32,
        "width": 32,
        "network": "cotracker3_offline",
    }
    with pytest.raises(UsageError, match="no part 'decoder'"):
        pretrain(tmp_path, {"pretrain": settings | {"freeze": ["decoder"]}})
    pretrain(tmp_path, {"pretrain": settings | {"freeze": ["encoder"]}})
    before, after = weights(tmp_path, "snapshots/step-000000.safetensors"), weights(tmp_path)
    moved = {name.partition(".")[0] for name in after if not after[name].equal(before[name])}
    assert "encoder" not in moved and "transformer" in moved

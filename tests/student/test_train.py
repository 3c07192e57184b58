import json
import pickle
import shutil
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from pseudotrack import load_recipe, load_tracker, open_dataset, storage, train
from pseudotrack.errors import PseudotrackError, StorageError, UsageError
from pseudotrack.networks.tiny.network import TinyNetwork
from pseudotrack.student.data import labels
from pseudotrack.student.finetuning import Examples, FineTuning
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.start import load_start
from pseudotrack.student.train import check_training
from pseudotrack.tracks import TrackerInfo
from tests.made_dataset import make_dataset
from tests.seeded import seeded_tensors
from tests.student.small import arguments, command, recipe, same, weights, write_start


def gradient(run):
    """Adam's running mean. The weights would not do: Adam makes a whole step of mere rounding noise."""
    state = torch.load(run / "checkpoint.pt")["optimiser"]["state"]
    return torch.cat([each["exp_avg"].flatten() for each in state.values()])


def assert_same_gradient(first, second):
    assert (gradient(first) - gradient(second)).norm() < 1e-3 * gradient(first).norm()


@pytest.mark.parametrize("architecture", ["tiny", "cotracker3_offline", "cotracker3_online"])
def test_the_visibility_head_stays_bit_identical_while_the_rest_moves(tmp_path, architecture):
    start = write_start(tmp_path / "start.safetensors", architecture)
    dataset = make_dataset(tmp_path / "dataset", videos=1, frames=20)
    config = recipe(start, steps=2, frames=20, weight_decay=0.1, synthetic_share=0.5, hold_visibility=1.0)
    train([dataset], tmp_path / "run", config)
    before, after = load_tracker(start).network, load_tracker(tmp_path / "run").network
    assert same(before.visibility_head.state_dict(), after.visibility_head.state_dict())
    head = set(before.visibility_head.parameters())
    pairs = zip(before.parameters(), after.parameters(), strict=True)
    assert not any(old.equal(new) for old, new in pairs if old not in head and old.dim() > 1)


@pytest.mark.parametrize(
    ("architecture", "frozen"),
    [
        ("tapir", ("matcher.summarise", "matcher.judge", "mixer.visibility_head")),
        ("bootstapir", ("matcher.summarise", "matcher.judge", "mixer.visibility_head")),
        ("tapnext", ("heads.visibility",)),
    ],
)
def test_other_students_resume_exactly_and_only_their_visibility_stays(
    tmp_path, dataset, stop_after, architecture, frozen
):
    start = write_start(tmp_path / "start.safetensors", architecture)
    config = recipe(architecture, weights=start, steps=2, weight_decay=0.1, synthetic_share=0.5, batch_size=2)
    stop_after(1, train, dataset, tmp_path / "stopped", config)
    for run in ("stopped", "whole"):
        train(dataset, tmp_path / run, config)
    before, after = weights(tmp_path, "start.safetensors"), weights(tmp_path / "whole")
    assert same(after, weights(tmp_path / "stopped"))
    kept = {name for name in after if after[name].equal(before[name]) and name != "matcher.heat.bias"}
    assert kept == {name for name in after if name.startswith(frozen)}


def test_the_error_on_a_stored_clip_falls(tmp_path, start):
    dataset = make_dataset(tmp_path / "dataset", videos=1, clips=1)
    plain = {"augment": False, "crop": None, "frames": 8, "points": 16, "optimiser": "muon"}
    train(dataset, tmp_path / "run", recipe(start, steps=30, learning_rate=5e-3, **plain))
    [sample] = open_dataset(dataset)
    truth = sample.labels["first"]
    before, after = (
        np.abs(load_tracker(each).track(sample.frames, sample.queries).xy - truth.xy)[truth.visible].mean()
        for each in (start, tmp_path / "run")
    )
    assert after < 0.5 * before


def test_tiny_learns_only_to_match_at_its_coarser_levels_and_resumes_exactly(tmp_path, start, stop_after):
    dataset = make_dataset(tmp_path / "dataset", videos=1)
    config = recipe(start, freeze=None, steps=40, optimiser="muon", learning_rate=0.01, points=16)
    stop_after(11, train, dataset, tmp_path / "stopped", config)
    train(dataset, tmp_path / "stopped", config)
    control = {"student": config["student"] | {"learning_rate": 0}}
    learnt, unlearnt = (
        sum(point["loss"] for point in train(dataset, tmp_path / name, each)["loss_curve"][-10:])
        for name, each in (("whole", config), ("control", control))
    )
    before, after = (
        weights(tmp_path / "whole", "snapshots/step-000000.safetensors"),
        weights(tmp_path / "whole"),
    )
    assert same(after, weights(tmp_path / "stopped"))
    assert learnt < 0.9 * unlearnt
    kept = {name for name in after if after[name].equal(before[name])}
    assert kept == {
        name for name in after if name.startswith(("step", "encoder.to_half", "encoder.outputs.0"))
    }


def test_labels_in_a_held_out_stretch_are_not_learnt(tmp_path, start):
    dataset = make_dataset(tmp_path / "dataset", videos=1)
    settings = load_recipe(recipe(start, frames=8, augment=False, crop=None)).student
    job = FineTuning(settings, 0, None, [dataset], {"sources": [], "cuts": {"/videos/0.mp4": 4.5 / 24}})
    example = Examples(job, RunFolder(tmp_path / "run"), (64, 96), load_tracker(start).network)(0)
    assert example.weight.any(axis=1).tolist() == [True] * 5 + [False] * 3


def test_a_run_begun_with_the_earlier_defaults_goes_on_with_them(tmp_path, start, dataset, stop_after):
    config = recipe(start, synthetic_share=0.3)
    stop_after(1, train, dataset, tmp_path, config)
    del config["student"]["synthetic_share"]
    with pytest.raises(UsageError, match="synthetic_share"):
        train(dataset, tmp_path, config)
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["student"]["freeze"], config["student"]["freeze"]  # as 0.2.0 wrote it
    (tmp_path / "run.json").write_text(json.dumps(stored))
    check_training(tmp_path, config)


def test_a_clip_is_fused_once_for_all_visits_and_restarts(tmp_path, start, stop_after, monkeypatch):
    dataset = make_dataset(tmp_path / "dataset", videos=1, clips=1, teachers=("first", "second"))
    config, fused = recipe(start, labels="fused", loader_threads=1), Mock(wraps=labels._fused)
    monkeypatch.setattr(labels, "_fused", fused)
    stop_after(2, train, dataset, tmp_path / "run", config)
    train(dataset, tmp_path / "run", config)
    assert fused.call_count == 1 and not (tmp_path / "run/fused").exists()


@pytest.mark.parametrize("backwards", [False, True])
def test_checkpointing_comes_on_when_memory_runs_out(
    tmp_path, start, dataset, finished, monkeypatch, backwards
):
    def loss(network, prediction, *rest, real=TinyNetwork.loss):
        def run_out(_=None):
            if not network.checkpointing:
                raise torch.OutOfMemoryError

        prediction.windows[0].xy.register_hook(run_out) if backwards else run_out()
        return real(network, prediction, *rest)

    monkeypatch.setattr(TinyNetwork, "loss", loss)
    train(dataset, tmp_path, recipe(start))
    assert_same_gradient(tmp_path, finished)


def test_a_free_head_moves(tmp_path, start, dataset):
    train(dataset, tmp_path, recipe(start, steps=1, freeze=None, freeze_visibility=False))
    before, after = (load_tracker(each).network.visibility_head for each in (start, tmp_path))
    assert not same(before.state_dict(), after.state_dict())


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, start, dataset, finished, stop_after):
    stop_after(2, train, dataset, tmp_path, recipe(start))
    assert not (tmp_path / "student.safetensors").exists()
    summary = train(dataset, tmp_path, recipe(start, loader_threads=5))
    assert same(weights(tmp_path), weights(finished))
    assert summary["loss_curve"] == json.loads((finished / "summary.json").read_text())["loss_curve"]


def test_the_same_call_on_a_finished_run_changes_nothing(start, dataset, finished):
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*.*")}
    assert train(dataset, finished, recipe(start)) == json.loads((finished / "summary.json").read_text())
    assert {path: path.stat().st_mtime_ns for path in finished.rglob("*.*")} == before


def test_dataset_and_run_may_be_in_a_bucket(tmp_path, bucket, start, finished, stop_after):
    dataset = make_dataset(f"{bucket}/dataset", teachers=("first", "second"))
    stop_after(3, train, dataset, f"{bucket}/run", recipe(start))
    summary = train(dataset, f"{bucket}/run", recipe(start))
    (tmp_path / "student.safetensors").write_bytes(storage.read_bytes(summary["student"]))
    assert same(weights(tmp_path), weights(finished))
    assert len(storage.listing(f"{bucket}/run/tensorboard")) == 2


def test_a_batch_of_mixed_shapes_equals_accumulation(tmp_path, start):
    datasets = [
        make_dataset(tmp_path / "wide", videos=1),
        make_dataset(tmp_path / "tall", videos=1, size=(96, 64), frames=3, points=5),
    ]
    train(datasets, tmp_path / "batch", recipe(start, steps=1, batch_size=4, gradient_limit=1e6))
    train(datasets, tmp_path / "passes", recipe(start, steps=1, accumulation=4, gradient_limit=1e6))
    assert_same_gradient(tmp_path / "batch", tmp_path / "passes")


def test_activation_checkpointing_changes_no_result(tmp_path, start, dataset, finished):
    train(dataset, tmp_path, recipe(start, activation_checkpointing=True))
    assert_same_gradient(tmp_path, finished)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_follows_float32(tmp_path, start, dataset, finished, precision):
    summary = train(dataset, tmp_path, recipe(start, precision=precision, steps=2))
    exact = json.loads((finished / "summary.json").read_text())["loss_curve"][0]["loss"]
    assert summary["loss_curve"][0]["loss"] == pytest.approx(exact, rel=0.05)
    assert summary["loss_curve"][0]["loss"] != exact
    assert all(each.dtype == torch.float32 and each.isfinite().all() for each in weights(tmp_path).values())


def test_gradients_that_are_never_finite_fail_the_run(tmp_path, start, dataset, monkeypatch):
    monkeypatch.setattr(TinyNetwork, "loss", lambda _, found, *rest: {"nan": found.final()[0].sum() * np.nan})
    with pytest.raises(PseudotrackError, match="not finite"):
        train(dataset, tmp_path, recipe(start, checkpoint_seconds=0))
    assert all(each.isfinite().all() for each in torch.load(tmp_path / "checkpoint.pt")["network"].values())


def test_a_restricted_teacher_restricts_the_student(tmp_path, start, finished):
    datasets = [
        make_dataset(tmp_path / licence, videos=1, info=TrackerInfo(licence, commercial_use=False))
        for licence in ("CC-BY-NC-4.0", "CC-BY-NC-4.0 AND FAIR")
    ]
    train(datasets, tmp_path / "run", recipe(start, steps=1))
    info = load_tracker(tmp_path / "run").info
    assert (info.licence, info.commercial_use) == ("Apache-2.0 AND CC-BY-NC-4.0 AND FAIR", False)
    assert load_tracker(finished).info.commercial_use


@pytest.mark.parametrize(
    "change", [{"steps": 5}, {"learning_rate": 0.1}, {"filter": "frames > 1"}, {"options": {"iterations": 1}}]
)
def test_a_changed_recipe_is_refused_by_name(start, dataset, finished, change):
    with pytest.raises(UsageError, match=f"student.{next(iter(change))}: "):
        train(dataset, finished, recipe(start, **change))
    with pytest.raises(UsageError, match="another recipe"):
        check_training(finished, recipe(start, **change))


def test_other_data_or_other_starting_weights_are_refused(tmp_path, dataset):
    start = write_start(tmp_path / "start.safetensors")
    train(dataset, tmp_path / "run", recipe(start, steps=1))
    with pytest.raises(UsageError, match="datasets: "):
        train(make_dataset(tmp_path / "other", videos=1), tmp_path / "run", recipe(start, steps=1))
    shutil.copy(tmp_path / "run/student.safetensors", start)
    with pytest.raises(UsageError, match="starting weights: "):
        train(dataset, tmp_path / "run", recipe(start, steps=1))


def test_the_starting_weights_may_move_between_calls(tmp_path, start, dataset, stop_after):
    stop_after(1, train, dataset, tmp_path / "run", recipe("tiny", weights=start, steps=2))
    moved = shutil.copy(start, tmp_path)
    assert train(dataset, tmp_path / "run", recipe("tiny", weights=moved, steps=2))["steps"] == 2


def test_a_checkpoint_that_cannot_be_written_fails_the_run(tmp_path, start, dataset, monkeypatch):
    def write_bytes(url, data, write=storage.write_bytes):
        if url.endswith("checkpoint.pt"):
            raise StorageError("the disk is full")
        write(url, data)

    monkeypatch.setattr(storage, "write_bytes", write_bytes)
    with pytest.raises(StorageError, match="the disk is full"):
        train(dataset, tmp_path, recipe(start, steps=1))
    assert not (tmp_path / "summary.json").exists()


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, start, dataset):
    (tmp_path / "notes.txt").write_text("mine")
    for out, message in [
        (tmp_path, "something else"),
        (tmp_path / "notes.txt", "is a file"),
        (dataset, "else"),
    ]:
        with pytest.raises(UsageError, match=message):
            train(dataset, out, recipe(start))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"init": "lucas_kanade"}, "cannot be a student"),
        ({"init": "no_such_tracker"}, "Unknown tracker"),
        ({"annotations": "/no/such/folder"}, "/no/such/folder"),
        ({"filter": "frames > 99"}, "None of the 6 clips"),
        ({"dataset_weights": [1, 2]}, "one weight for each"),
        ({"crop": [64]}, "student.crop"),
        ({"freeze": ["head"]}, "no part 'head'"),
        ({"freeze": ["encoder", "step"]}, "nothing of recurrent_tiny to train"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, start, dataset, change, message):
    with pytest.raises(UsageError, match=message):
        train(dataset, tmp_path / "run", recipe(start, **change))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("damage", ["cut", "altered", "missing"])
def test_a_damaged_shard_stops_training_by_name(tmp_path, start, damage):
    dataset = make_dataset(tmp_path / "dataset", videos=1)
    [shard] = Path(dataset).glob("shards/*.tar")
    content = shard.read_bytes()
    shard.unlink()
    if damage != "missing":
        shard.write_bytes(
            content[: len(content) // 2] if damage == "cut" else content.replace(b"JFIF", b"JFIX")
        )
    with pytest.raises(PseudotrackError, match=shard.name):
        train(dataset, tmp_path / "run", recipe(start))
    assert not (tmp_path / "run/student.safetensors").exists()


def test_a_checkpoint_cannot_run_code(tmp_path, start, dataset, stop_after):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    stop_after(1, train, dataset, tmp_path / "run", recipe(start))
    torch.save(Touching(), tmp_path / "run/checkpoint.pt", pickle_module=pickle)
    with pytest.raises(PseudotrackError, match=r"checkpoint\.pt is damaged"):
        train(dataset, tmp_path / "run", recipe(start))
    assert not (tmp_path / "touched").exists()


def test_the_command_says_what_it_made_and_what_it_does_not_know(tmp_path, start, dataset):
    result = command("train", dataset, "--out", tmp_path, *arguments(recipe(start, validation_clips=1)))
    for expected in (str(tmp_path / "student.safetensors"), "Bottleneck", "is not known", "but not gains"):
        assert expected in result.stdout


def test_a_signal_cuts_a_validation_short_and_the_resumed_run_makes_it_afresh(
    tmp_path, start, dataset, stop_after
):
    config = recipe(start, validation_clips=1)
    stop_after(4, train, dataset, tmp_path, config)
    assert not (tmp_path / "examples/step-000004.npz").exists() and not (tmp_path / "summary.json").exists()
    summary = train(dataset, tmp_path, config)
    assert [each["step"] for each in summary["validations"] if "synthetic" in each] == [0, 4]


def test_a_run_may_be_moved_with_the_dataset_beside_it(tmp_path, start, stop_after):
    here, there = tmp_path / "here", tmp_path / "there"
    stop_after(1, train, make_dataset(here / "dataset", videos=1), here / "student", recipe(start, steps=2))
    here.rename(there)
    assert train(there / "dataset", there / "student", recipe(start, steps=2))["run"] == str(
        there / "student"
    )


def test_datasets_and_scenes_are_mixed_by_weight(tmp_path, start):
    datasets = [make_dataset(tmp_path / str(frames), videos=1, frames=frames) for frames in (2, 3)]
    settings = load_recipe(recipe(start, dataset_weights=[3, 1], synthetic_share=0.2)).student
    job = FineTuning(settings, 0, None, datasets, {"sources": []})
    examples = Examples(job, RunFolder(tmp_path / "run"), (64, 96), load_tracker(start).network)
    kinds = Counter((len(each.frames), each.teaches_visibility) for each in map(examples, range(20)))
    assert kinds == {(2, False): 12, (3, False): 4, (4, True): 4}


@pytest.mark.parametrize(("freeze", "scenes"), [([], 3), (None, 0)])
def test_scenes_are_mixed_in_unless_only_matching_is_learnt(tmp_path, start, dataset, freeze, scenes):
    settings = load_recipe(recipe(start, freeze=freeze, synthetic_share=None)).student
    network, card, _ = load_start(settings, 0)
    task = FineTuning(settings, 0, None, [dataset], {"sources": []}).task(RunFolder(tmp_path), network, card)
    assert sum(task.example(number).teaches_visibility for number in range(10)) == scenes


def test_the_paper_recipe_fine_tunes_an_official_checkpoint(tmp_path, dataset):
    start = {"init": str(tmp_path / "official.pth")}
    torch.save({**seeded_tensors("cotracker3_offline"), "time_emb": torch.zeros(1, 60, 1110)}, start["init"])
    small = {"steps": 1, "frames": 2, "points": 2, "crop": [32, 32], "validation_clips": 0}
    summary = train(dataset, tmp_path / "run", {"extends": "paper", "student": {**start, **small}})
    assert (summary["licence"], summary["commercial_use"]) == ("CC-BY-NC-4.0", False)
    assert not same(weights(tmp_path / "run"), weights(tmp_path / "run", "snapshots/step-000000.safetensors"))

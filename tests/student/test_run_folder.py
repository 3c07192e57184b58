"""A run holds what it says it holds, whatever happens between its calls."""

import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from pseudotrack import load_tracker, train
from pseudotrack.errors import PseudotrackError, StorageError, UsageError
from pseudotrack.student.learner import Learner
from pseudotrack.student.run_folder import RunFolder
from tests.evaluation.footage import save_with_arrays, sliding
from tests.student.small import command, recipe, same, weights


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def flip_a_bit(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def test_a_checkpoint_that_fails_its_checksum_is_not_trained_on(copy, start, dataset):
    (copy / "summary.json").unlink()
    with zipfile.ZipFile(copy / "checkpoint.pt") as archive:
        largest = max(archive.infolist()[1:], key=lambda entry: entry.file_size)
    flip_a_bit(copy / "checkpoint.pt", largest.header_offset + 500)
    with pytest.raises(PseudotrackError, match=r"checkpoint\.pt is damaged"):
        train(dataset, copy, recipe(start))


def test_a_lost_result_comes_back_from_its_snapshot_unless_that_is_damaged(copy, start, dataset, finished):
    for name in ("student.safetensors", "checkpoint.pt"):
        (copy / name).unlink()
    train(dataset, copy, recipe(start))
    assert same(weights(copy), weights(finished)) and not (copy / "checkpoint.pt").exists()
    flip_a_bit(copy / "student.safetensors", -9)
    with pytest.raises(UsageError, match="checksum"):
        load_tracker(copy)
    (copy / "student.safetensors").replace(copy / "snapshots/step-000004.safetensors")
    with pytest.raises(UsageError, match="checksum"):
        train(dataset, copy, recipe(start))


def test_other_weights_under_the_results_name_are_kept(copy, start, dataset):
    (copy / "summary.json").unlink()
    (copy / "student.safetensors").write_bytes(b"the only copy")
    train(dataset, copy, recipe(start))
    assert [path.read_bytes() for path in copy.glob("student.earlier-*")] == [b"the only copy"]


def test_a_setting_that_the_stored_run_lacks_had_its_default(copy, start, dataset):
    stored = json.loads((copy / "run.json").read_text())
    del stored["student"]["augment"]
    (copy / "run.json").write_text(json.dumps(stored))
    assert train(dataset, copy, recipe(start))["steps"] == 4
    with pytest.raises(UsageError, match=r"student\.augment: True -> False"):
        train(dataset, copy, recipe(start, augment=False))


def test_a_run_goes_on_when_a_release_gives_its_starts_name_other_weights(tmp_path, dataset, stop_after):
    config = recipe("tiny", steps=2)
    stop_after(1, train, dataset, tmp_path, config)
    stored = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(stored | {"starting weights": "older"}))
    assert train(dataset, tmp_path, config)["steps"] == 2


def test_snapshots_are_ranked_on_the_same_annotations(tmp_path, start, dataset, stop_after):
    run, config = tmp_path / "run", recipe(start, annotations=str(tmp_path / "annotated"))
    save_with_arrays(sliding(frame_count=5), tmp_path / "annotated/cat")
    stop_after(2, train, dataset, run, config)
    save_with_arrays(sliding(frame_count=6), tmp_path / "annotated/dog")
    first = train(dataset, run, config)["validations"][0]["annotations"]
    arguments = ("--data", tmp_path / "annotated", "--json", "--option", "precision=float32")
    [scores] = json.loads(command("evaluate", start, *arguments).stdout)["trackers"].values()
    assert len(first["videos"]) == 2 and first["delta_avg"] == pytest.approx(scores["delta_avg"], abs=0.5)


def test_a_second_command_on_this_machine_is_refused(tmp_path, start, dataset):
    with RunFolder(tmp_path).locked(), ThreadPoolExecutor(1) as pool:
        error = pool.submit(train, dataset, tmp_path, recipe(start)).exception()
    assert "Another command is at work" in str(error)


def test_a_command_that_was_taken_over_from_elsewhere_writes_no_more(tmp_path, start, dataset, monkeypatch):
    monkeypatch.setattr(Learner, "update", lambda *_: RunFolder(tmp_path).take_over() or 0.0)
    with pytest.raises(PseudotrackError, match="taken over"):
        train(dataset, tmp_path, recipe(start, steps=1))
    assert [path.name for path in [*tmp_path.glob("*.pt"), *tmp_path.rglob("*.safetensors")]] == [
        "step-000000.safetensors"
    ]


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")
def test_logs_on_a_full_disk_end_the_run(tmp_path, start, dataset, monkeypatch):
    monkeypatch.setattr("tensorboardX.record_writer.open_file", lambda _: open("/dev/full", "wb"))  # noqa: PTH123, SIM115
    with pytest.raises(StorageError, match="No space left"):
        train(dataset, tmp_path, recipe(start))

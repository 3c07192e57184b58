from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import load_strictly, read_tensors

TENSORS = {"fc.weight": torch.arange(6.0).view(2, 3), "fc.bias": torch.ones(2)}
NAMES = [(r"^0\.", "fc.")]
WRITERS = {
    "safetensors": lambda path: safetensors.torch.save_file(TENSORS, path),
    "flat": lambda path: torch.save(TENSORS, path),
    "training": lambda path: torch.save({"model": TENSORS, "optimizer": {"lr": 0.1}, "step": 7}, path),
    "parallel": lambda path: torch.save({f"module.{name}": each for name, each in TENSORS.items()}, path),
}


def empty_network():
    return nn.Sequential(nn.Linear(3, 2, device="meta"))


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_is_read_whatever_the_file_is_called(form, tmp_path):
    WRITERS[form](tmp_path / "weights")
    torch.testing.assert_close(read_tensors(tmp_path / "weights"), TENSORS)


@pytest.mark.parametrize("form", ["safetensors", "flat"])
@pytest.mark.parametrize("kept", [0, 5, -10])
def test_a_cut_file_is_called_so(form, kept, tmp_path):
    path = tmp_path / "weights.pth"
    WRITERS[form](path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UsageError, match="not a whole"):
        read_tensors(path)


def test_a_saved_error_page_is_not_weights(tmp_path):
    (tmp_path / "weights.pth").write_text("<!doctype html><title>Sign in</title>")
    with pytest.raises(UsageError, match="not a whole"):
        read_tensors(tmp_path / "weights.pth")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": TENSORS, "extra": Touch()}, tmp_path / "weights.pth")
    with pytest.raises(UsageError, match="could run code"):
        read_tensors(tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [torch.ones(1), {"step": 3}, {1: torch.ones(1)}])
def test_other_content_is_refused(content, tmp_path):
    torch.save(content, tmp_path / "weights.pth")
    with pytest.raises(UsageError, match="names to tensors"):
        read_tensors(tmp_path / "weights.pth")


@pytest.mark.parametrize("extra", [{}, {"time_table": torch.zeros(4)}])
def test_half_weights_load_under_our_names_with_or_without_computed_buffers(extra):
    network = empty_network()
    load_strictly(
        network, {name: each.half() for name, each in TENSORS.items()} | extra, NAMES, ["time_table"]
    )
    torch.testing.assert_close(network(torch.ones(3)), torch.tensor([4.0, 13]))


def test_every_kind_of_misfit_is_named():
    with pytest.raises(UsageError) as raised:
        load_strictly(empty_network(), {"fc.weight": torch.ones(3, 2), "other": torch.ones(1)}, NAMES)
    for fault in ("1 missing (fc.bias)", "1 unexpected (other)", "fc.weight is (3, 2), not (2, 3)"):
        assert fault in str(raised.value)

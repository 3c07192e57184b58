import pytest
import torch
from omegaconf import OmegaConf

from pseudotrack.errors import UsageError
from pseudotrack.networks.trackeverything.network import Settings
from pseudotrack.networks.trackeverything.weights import load_network
from tests.seeded import tensor_list

# One number stands for each whole tensor, which keeps the files small.
TENSORS = {entry["name"]: torch.ones(()).expand(entry["shape"]) for entry in tensor_list("trackeverything")}
RELEASED = {"resolution": [384, 512], "model": {"seq_len": 16, "memory_merge_mode": "srctgt"}}


def load(folder, content):
    torch.save(content, folder / "model.pth")
    return load_network(folder / "model.pth")


def test_the_official_wrapping_loads_and_its_periods_win(tmp_path):
    config = OmegaConf.create(
        {**RELEASED, "lr": 1e-4, "out": "${oc.env:UNSET}", "tag": None, "sets": [{"a": 1}]}
    )
    network = load(tmp_path, {"weight": TENSORS, "cfg": config, "total_steps": 7})
    assert network.settings == Settings()
    assert network.encoder.backbone.periods.tolist() == [1] * 16


def test_the_network_follows_the_checkpoints_configuration(tmp_path):
    model = {
        "seq_len": "${length}",
        "center_rgb": True,
        "residual_unvoxelize": False,
        "sparse_tracking": True,
    }
    config = OmegaConf.create({"resolution": [64, 96], "length": 8, "model": model})
    assert load(tmp_path, {"weight": TENSORS, "cfg": config}).settings == Settings(
        (64, 96), 8, centre_colours=True, merge_by_source=False, cell_offsets=False, keeps_memory=False
    )


@pytest.mark.parametrize("model", [{"memory_merge_mode": "newer"}, {"seq_len": "${absent}"}, {"seq_len": 0}])
def test_a_configuration_that_cannot_be_followed_is_refused(tmp_path, model):
    with pytest.raises(UsageError, match=r"model\.pth"):
        load(tmp_path, {"weight": TENSORS, "cfg": OmegaConf.create({"model": model})})


@pytest.mark.parametrize(
    "name", ["encoder.model.level_embed", "encoder.model.backbone.blocks.3.attn.qkv.bias_mask"]
)
def test_a_missing_tensor_is_named(tmp_path, name):
    with pytest.raises(UsageError, match=name):
        load(tmp_path, {key: tensor for key, tensor in TENSORS.items() if key != name})


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(UsageError, match="run code"):
        load(tmp_path, {"weight": TENSORS, "cfg": MakesAFile()})
    assert not (tmp_path / "made").exists()

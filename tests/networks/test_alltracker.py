"""AllTracker against the official code's results on seeded weights."""

import numpy as np
import pytest
import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.alltracker import correlation
from pseudotrack.networks.alltracker.checkpoint import load_alltracker
from pseudotrack.networks.alltracker.model import locate
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.cotracker.codes import sinusoid_table
from pseudotrack.networks.layers import resize_frames
from pseudotrack.networks.precision import freeze
from tests.networks.recording import record
from tests.seeded import full_size, golden, seeded_tensors

# The two models differ in the encoder alone, so the slowest cases are run on one of them.
DENSE = [f"alltracker.{case}" for case in ("flow", "short")]
DENSE += [f"alltracker_tiny.{case}" for case in ("flow", "short", "windows")]
DENSE += [pytest.param("alltracker.windows", marks=full_size)]


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("case", DENSE)
@torch.no_grad()
def test_dense_golden(case):
    expected, model = golden(case), case.split(".")[0]
    network = freeze(load_alltracker(seeded_tensors(model)), torch.device("cpu"), torch.float32)
    count, *size, _ = expected["video"].shape
    stage = "encoder.stages.1"
    parts = (
        "motion_encoder",
        "compressor",
        "refine.0",
        "refine.1",
        "next_hidden",
        "motion_head",
        "logit_head",
    )
    inputs, outputs = record(network, stage, *parts)
    step, iterations = int(expected["step"]), int(expected["iters"])
    cells, places = locate(torch.from_numpy(np.indices(size)[::-1, ::step, ::step].T.copy()), size)

    maps = network.encode(resize_frames(torch.from_numpy(expected["video"]), size))
    answers = [values for _, values in network(maps.__getitem__, list(range(count)), cells, iterations)]

    dense = torch.cat(answers).flatten(1, 2)[:, places.T]
    np.testing.assert_allclose(dense[..., :2], expected["dense"][..., :2], rtol=0, atol=1e-3)
    np.testing.assert_allclose(dense[..., 2:], expected["dense"][..., 2:], rtol=0, atol=2e-5)
    steps = torch.cat([torch.cat(outputs[head]) for head in parts[-2:]], 1)[..., 1::5, 1::5]
    starts = np.zeros_like(expected["states"][:, :1])
    starts[1:] = expected["states"][:-1, -1:, np.minimum(np.arange(starts.shape[2]) + 8, starts.shape[2] - 1)]
    close(steps.view(expected["states"].shape).cumsum(1).numpy() + starts, expected["states"])
    if not case.endswith("short"):
        return
    motion, compressed, timed, spaced, hidden = (torch.cat(outputs[name])[3] for name in parts[:5])
    staged = torch.cat(outputs[stage])[1]
    close(staged[:2] if model == "alltracker_tiny" else staged.permute(2, 0, 1)[:2], expected["stage"])
    close(maps[:2, ..., ::64].permute(0, 3, 1, 2), expected["features"])
    close(torch.cat(inputs["motion_encoder"])[[3, 19], 1::7, 1::11].permute(0, 3, 1, 2), expected["corr"])
    motion = torch.nn.functional.pad(motion, (0, 2))  # with the first displacement
    found = {"motion": motion, "compressed": compressed, "time_block": timed, "space_block": spaced}
    for name, values in (found | {"hidden": hidden}).items():
        close(values[..., 31::32].permute(2, 0, 1), expected[name])
    close(network.upsampling_head(hidden.permute(2, 0, 1)[None])[0, :, 5, 7], expected["mask"])
    close(sinusoid_table(16, 128)[[1, 15]], expected["time_emb_rows"])


def test_large_levels_give_the_same_correlation_without_all_pairs(monkeypatch):
    torch.manual_seed(0)
    maps, motion = torch.randn(3, 17, 22, 8), 6 * torch.randn(4, 17, 22, 2)
    all_pairs = correlation.Correlation(maps[0], maps[1:], 4)(motion)
    monkeypatch.setattr(correlation, "_MAX_ALL_PAIRS_CELLS", 30)
    torch.testing.assert_close(correlation.Correlation(maps[0], maps[1:], 4)(motion), all_pairs)


@pytest.mark.parametrize(("model", "other_size"), [("alltracker", "tiny"), ("alltracker_tiny", "full")])
def test_the_official_wrapping_loads_as_its_own_size_alone(model, other_size, tmp_path):
    tensors = seeded_tensors(model) | {"time_emb": torch.zeros(1, 16, 128)}
    torch.save({"model": tensors, "optimizer": {"state": {}}}, tmp_path / "weights.pth")
    network = load_alltracker(read_tensors(tmp_path / "weights.pth"))
    assert torch.equal(network.motion_head[2].weight, tensors["flow_head.2.weight"])
    with pytest.raises(UsageError, match="missing"):
        load_alltracker(tensors, other_size)

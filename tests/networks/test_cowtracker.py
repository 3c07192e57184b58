"""CoWTracker against the official code's results on seeded weights."""

import numpy as np
import pytest
import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import official_name, read_tensors
from pseudotrack.networks.cowtracker.checkpoint import NAMES, load_cowtracker
from pseudotrack.networks.cowtracker.model import CowTrackerNetwork
from pseudotrack.networks.cowtracker.sizes import SIZES
from pseudotrack.networks.layers import resize_frames
from pseudotrack.networks.precision import freeze
from tests.networks.recording import record
from tests.seeded import full_size, golden, seeded_tensors, tensor_list

CPU = torch.device("cpu")
OLDER_PREFIXES = {
    "aggregator.": "tracking_head.aggregator.",
    "feature_extractor.dpt_head.": "tracking_head.feature_extractor.",
    "feature_extractor.fnet.": "tracking_head.fnet.",
}


def run(network, video, iterations):
    with torch.inference_mode():
        return network(network.encode(resize_frames(torch.from_numpy(video), video.shape[1:3])), iterations)


@pytest.mark.parametrize(
    ("model", "size"),
    [("cowtracker_reduced", "reduced"), pytest.param("cowtracker", "released", marks=full_size)],
)
def test_golden(model, size):
    expected, sizes = golden(model), SIZES[size]
    count, height, width, _ = expected["video"].shape
    network = freeze(load_cowtracker(seeded_tensors(model), sizes), CPU, torch.float32)
    parts = ("encoder", "decoder", "side", "head.transformer", "head.next_state", "head.correction")
    _, outputs = record(network, "aggregator", *parts)

    field = run(network, expected["video"], int(expected["iters"]))

    tokens, decoded, side, transformed, states, corrections = (torch.cat(outputs[name]) for name in parts)
    step, backbone_width, state_width = int(expected["step"]), sizes.backbone_width, sizes.state_width
    pixels = torch.from_numpy(np.indices((height, width))[::-1].copy())
    # The stored taps are every fourth token, counting five special ones that we do not keep.
    expected["backbone_tokens"] = expected["backbone_tokens"][:, :, 2:]
    results = {
        "encoder_tokens": (tokens[:, ::9, :: backbone_width // 16], 1e-5),
        "backbone_tokens": (torch.stack(outputs["aggregator"][0])[:, :, 3::4, :: backbone_width // 4], 1e-5),
        "dpt_features": (decoded[:, :: sizes.backbone_outputs // 8, ::11, ::11], 2e-4),
        "side_features": (side[:, :: sizes.side_outputs // 8, ::11, ::11], 2e-4),
        "transformer_out": (transformed[:count, :: state_width // 16, ::11, ::11], 5e-4),
        "hidden": (states[:count, :: state_width // 8, ::11, ::11], 5e-4),
        "flow_iters": (corrections.unflatten(0, (-1, count)).cumsum(0)[:, :, :2, ::5, ::5], 1e-3),
        "tracks": ((field[:, :2] + pixels).permute(0, 2, 3, 1)[:, ::step, ::step], 1e-3),
        "visibility": (field[:, 2, ::step, ::step], 5e-5),
        "confidence": (field[:, 3, ::step, ::step], 5e-5),
    }
    for key, (result, tolerance) in results.items():
        np.testing.assert_allclose(result, expected[key], rtol=0, atol=tolerance, err_msg=key)


@pytest.mark.parametrize(("model", "size"), [("cowtracker_reduced", "reduced"), ("cowtracker", "released")])
def test_names_and_shapes_are_the_official_ones(model, size):
    with torch.device("meta"):
        state = CowTrackerNetwork(SIZES[size]).state_dict()
    ours = {official_name(name, NAMES): list(tensor.shape) for name, tensor in state.items()}
    assert len(ours) == len(state)
    assert ours == {entry["name"]: entry["shape"] for entry in tensor_list(model)}


def older_name(name):
    for prefix, older in OLDER_PREFIXES.items():
        if name.startswith(prefix):
            return older + name.removeprefix(prefix)
    return name


@pytest.mark.parametrize("under_model", [False, True])
@pytest.mark.parametrize("rename", [older_name, lambda name: f"model.{name}"], ids=["older", "windowed"])
def test_every_wrapping_loads(rename, under_model, tmp_path):
    tensors = seeded_tensors("cowtracker_reduced")
    renamed = {rename(name): tensor for name, tensor in tensors.items()}
    torch.save({"model": renamed, "step": 3} if under_model else renamed, tmp_path / "weights.pth")

    state = load_cowtracker(read_tensors(tmp_path / "weights.pth"), SIZES["reduced"]).state_dict()

    assert all(torch.equal(tensor, tensors[official_name(name, NAMES)]) for name, tensor in state.items())


def test_weights_of_another_size_are_refused():
    with pytest.raises(UsageError, match="of another shape"):
        load_cowtracker(seeded_tensors("cowtracker_reduced"), SIZES["released"])


def test_a_single_frame_skips_the_temporal_blocks():
    network = load_cowtracker(seeded_tensors("cowtracker_reduced"), SIZES["reduced"])
    _, outputs = record(network, "head.transformer.temporal_blocks.0")

    field = run(network, golden("cowtracker_reduced")["video"][:1, :, :112].copy(), iterations=1)

    assert field.shape == (1, 4, 112, 112)
    assert not outputs["head.transformer.temporal_blocks.0"]

"""TAPIR and BootsTAPIR against the official code's results on seeded weights."""

import numpy as np
import pytest
import torch

from pseudotrack.networks import layers
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.registry import named_architecture
from pseudotrack.networks.tapir.model import _mixer_input, pass_sizes
from tests.networks.recording import record
from tests.seeded import golden, seeded_tensors

VARIANTS = ["tapir", "bootstapir"]


def seeded_network(model):
    network = named_architecture(model).from_official(seeded_tensors(model))
    return freeze(network, torch.device("cpu"), torch.float32)


def run(network, case):
    """The first estimate and every iteration, (5, T, N, 4), as raster x, y and the two logits."""
    video, queries = (
        torch.from_numpy(case["video"]),
        torch.from_numpy(case["queries"] - np.float32([0, 0.5, 0.5])),
    )
    with torch.inference_mode():
        [stages] = network(video[None], queries[None], int(case["iters"])).windows
    logits = torch.stack([stages.visibility_logit, stages.confidence_logit], -1)
    return torch.cat([stages.xy + 0.5, -logits], -1)[:, 0]


def assert_matches(answer, expected, pattern="{}"):
    for key, channels, tolerance in [
        ("tracks", [0, 1], 1e-3),
        ("occlusion", 2, 1e-4),
        ("expected_dist", 3, 1e-4),
    ]:
        np.testing.assert_allclose(
            answer[..., channels], expected[pattern.format(key)], rtol=0, atol=tolerance
        )


@pytest.mark.parametrize("model", VARIANTS)
def test_golden(model, monkeypatch):
    expected, network = golden(f"{model}.basic"), seeded_network(model)
    count = len(expected["video"])
    inputs, outputs = record(network, "backbone.stem", "backbone", "matcher.embed", "matcher.heat", "mixer")

    stages = run(network, expected)
    assert_matches(stages[-1], expected)
    assert_matches(stages, expected, "iter_{}")

    fine, coarse = outputs["backbone"][0]
    cost, heat = (
        torch.cat(maps).view(-1, count, 32, 32) for maps in (inputs["matcher.embed"], outputs["matcher.heat"])
    )
    steps = torch.stack(outputs["mixer"]).transpose(1, 2)
    results = {
        "stem": outputs["backbone.stem"][0][0, :2, -16:, -16:],
        "fine": fine[0, ..., :2],
        "coarse": coarse[[0, 6], ..., :4],
        "cost": cost[:2, 3],
        "heat": heat[:2, 3],
        "mixer_in_first": inputs["mixer"][0][:2].transpose(0, 1),
        "mixer_in_second": inputs["mixer"][1][:2].transpose(0, 1),
        "mixer_out_first": steps[0, ..., :8],
    }
    for key, result in results.items():
        tolerance = 1e-4 * np.abs(expected[key]).max()
        np.testing.assert_allclose(result, expected[key], rtol=0, atol=tolerance, err_msg=key)

    if model == "bootstapir":  # with the softmax factor of its training, on the maps that took seconds
        monkeypatch.setattr(network.backbone, "forward", lambda _: (fine, coarse))
        network.set_softmax_factor(10)
        assert_matches(run(network, expected)[-1], expected, "{}_temperature10")


def test_golden_with_two_passes_in_the_smallest_blocks(monkeypatch):
    monkeypatch.setattr(layers, "_CPU_BLOCK", 1)
    expected = golden("tapir.multires")
    assert_matches(run(seeded_network("tapir"), expected)[-1], expected)


@pytest.mark.parametrize(
    ("size", "later_passes"),
    [
        ((96, 136), []),
        ((256, 256), []),
        ((384, 512), [(384, 512)]),
        ((100, 301), [(96, 296)]),
        ((576, 1024), [(384, 512), (576, 1024)]),
    ],
)
def test_pass_sizes(size, later_passes):
    assert pass_sizes(size) == [(256, 256), *later_passes]


def test_patches_are_not_stretched_on_a_wide_map():
    """The official sampler scales x by the height, so it is wrong on every pass that is not square."""
    rows, columns = torch.meshgrid(torch.arange(12.0), torch.arange(20.0), indexing="ij")
    fine, coarse = columns[None, ..., None].repeat(1, 1, 1, 128), rows[None, ..., None].repeat(1, 1, 1, 256)
    state = torch.zeros(1, 1, 388)
    state[..., [0, 1, 4, 4 + 128]] = torch.tensor([(14.25 + 0.5) / 20, (5.5 + 0.5) / 12, 1, 1])

    x, y = _mixer_input([fine, coarse], state)[0, 0, 388:].view(2, 7, 7)

    offsets = torch.arange(-3.0, 4).expand(7, 7)
    torch.testing.assert_close(x, 14.25 + offsets)
    torch.testing.assert_close(y, 5.5 + offsets.T)

"""The encoder and the two steps, each against the official code on generated weights."""

import zlib

import numpy as np
import pytest
import torch

from pseudotrack.networks.trackeverything.tokens import Tokens
from pseudotrack.networks.trackeverything.trajectories import straight_paths
from pseudotrack.networks.trackeverything.views import Views
from pseudotrack.networks.trackeverything.weights import load_network
from pseudotrack.networks.vit import to_tokens
from tests.seeded import golden, seeded_checkpoint

STEPS = {name: torch.as_tensor(array) for name, array in golden("trackeverything.steps").items()}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return load_network(seeded_checkpoint("trackeverything", tmp_path_factory.getbasetemp())).requires_grad_(
        False
    )


def draw(name, *shape):
    return torch.as_tensor(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).float()


VIEWS = Views(
    draw("features", 5, 384, 8, 16).permute(0, 2, 3, 1),
    STEPS["point_map"],
    STEPS["cell_intrinsics"] @ STEPS["extrinsics"][:, :3],
)
TOKENS = Tokens(
    STEPS["position"], STEPS["source"], STEPS["birth_frame"], draw("working", 40, 384), draw("birth", 40, 384)
)


def assert_near(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def assert_estimate(estimate, prefix):
    assert_near(estimate.xyz, STEPS[f"{prefix}_xyz"], 1e-5)
    assert_near(estimate.visibility, STEPS[f"{prefix}_visibility_logit"], 3e-4)
    np.testing.assert_allclose(estimate.confidence, STEPS[f"{prefix}_confidence"], rtol=3e-4)


def test_encoder(network):
    expected, encoder, seen = golden("trackeverything.encoder"), network.encoder, []
    parts = [encoder.backbone, encoder.pyramid, *(encoder.extractors[i] for i in (0, 1, 2, 5))]
    for part in parts:
        part.register_forward_hook(lambda _, __, output: seen.append([each.clone() for each in output]))
    features = encoder(torch.as_tensor(expected["video"]))
    taps, (fine, *levels), *extracted = seen
    assert_near(np.array(taps)[..., ::8], expected["taps"], 1e-4)
    assert_near(fine[:, ::16], expected["stem_fine"], 1e-4)
    assert_near(
        torch.cat([to_tokens(level) for level in levels], 1)[..., ::16], expected["stem_tokens"], 1e-4
    )
    assert_near(np.array(extracted)[..., ::16], expected["adapter_tokens"], 1e-4)
    assert_near(features.permute(0, 3, 1, 2)[:, ::6], expected["features"], 1e-4)


def test_look_up():
    features, points = VIEWS.look_up(TOKENS.position[:, None].expand(-1, 5, -1))
    assert_near(features[..., ::16], STEPS["lookup_features"], 3e-4)
    assert_near(points, STEPS["lookup_points"], 1e-5)


def test_endpoint_step(network):
    features, estimate, dynamic = network.endpoints(TOKENS, VIEWS)
    assert_estimate(estimate, "endpoint")
    assert_near(features, STEPS["endpoint_features"], 3e-4)
    assert_near(dynamic, STEPS["endpoint_dynamic_logit"], 3e-4)


@pytest.mark.parametrize("iteration", ["first", "later"])
def test_trajectory_step(network, iteration):
    tokens = TOKENS[:12]
    start = {
        "first": (straight_paths(tokens, 5), tokens.feature[:, None].expand(-1, 5, -1)),
        "later": (STEPS["given_path"], draw("path_features", 12, 5, 384)),
    }
    paths = network.trajectories(tokens, *start[iteration], TOKENS.feature, VIEWS)
    assert_estimate(paths.estimate, iteration)
    assert_near(paths.summary, STEPS[f"{iteration}_summary"], 3e-4)
    assert_near(paths.features[..., ::4], STEPS[f"{iteration}_path_features"], 3e-4)

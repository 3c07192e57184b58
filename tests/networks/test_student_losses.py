"""TAPIR's and TAPNext's losses and gradients against the official code's."""

import copy

import numpy as np
import pytest
import torch

from pseudotrack.networks.checkpoints import official_name
from pseudotrack.networks.losses import LossSettings
from pseudotrack.networks.prediction import Batch, Prediction
from pseudotrack.networks.tapir.checkpoint import NAMES, with_one_read_out
from pseudotrack.networks.tapir.model import TapirNetwork
from pseudotrack.networks.tapnext.model import TapNextNetwork
from pseudotrack.tracks import rescale
from tests.networks.test_tapnext import inputs
from tests.seeded import golden, seeded_tensors

TAPIR = golden("tapir_losses")


def working(raster, case):
    return torch.from_numpy(rescale(raster - 0.5, case["video"].shape[1:3], (256, 256)))


def batch_of(case, raster, visible, weight=None):
    visible = torch.from_numpy(visible).bool()[None]
    weight = torch.ones(visible.shape) if weight is None else torch.from_numpy(weight).float()[None]
    return Batch(*inputs(case), working(raster, case)[None], visible, weight, visible, torch.tensor([True]))


def tapir_batch(mask=None):
    return batch_of(golden("tapir.basic"), TAPIR["target_tracks"], TAPIR["target_occluded"] == 0, mask)


@pytest.mark.parametrize(("mask", "key"), [(None, "terms"), (TAPIR["mask"], "terms_masked")])
def test_tapirs_terms_and_their_gradients(mask, key):
    logits = (torch.tensor(-TAPIR[name]) for name in ("occlusion", "expected_dist"))
    stages = [each.requires_grad_() for each in (working(TAPIR["tracks"], golden("tapir.basic")), *logits)]
    prediction = Prediction.of(*(each[:, None] for each in stages))
    terms = TapirNetwork(TapirNetwork.sizes["debug"]).loss(prediction, tapir_batch(mask), LossSettings())
    np.testing.assert_allclose([term.item() for term in terms.values()], TAPIR[key].sum(0), atol=1e-5, rtol=0)
    if mask is None:
        xy, visibility, confidence = torch.autograd.grad(sum(terms.values()), stages)
        np.testing.assert_allclose(xy.numpy() * 256 / TAPIR["size"][::-1], TAPIR["grad_tracks"], atol=1e-5)
        np.testing.assert_allclose(-visibility, TAPIR["grad_occlusion"], atol=1e-5)
        np.testing.assert_allclose(-confidence, TAPIR["grad_expected_dist"], atol=1e-5)


def test_tapirs_gradients_reach_its_parameters_through_every_stage():
    network, batch = TapirNetwork.from_official(seeded_tensors("tapir")), tapir_batch()
    sum(network.loss(network(batch.frames, batch.queries, 4), batch, LossSettings()).values()).backward()
    found = with_one_read_out(
        {official_name(name, NAMES): each.grad for name, each in network.named_parameters()}
    )
    norms = [found[name].norm() for name in TAPIR["grad_names"]]
    np.testing.assert_allclose(norms, TAPIR["grad_norms"], rtol=0.01)


def test_tapnexts_terms_and_gradients():
    case = golden("tapnext_reduced")
    network = copy.deepcopy(TapNextNetwork.from_official(seeded_tensors("tapnext_reduced"), "reduced"))
    batch = batch_of(case, case["target_tracks"], case["target_visible"])
    terms = network.loss(network(batch.frames, batch.queries), batch, LossSettings())
    expected = [0.1 * case["loss_huber"], case["loss_bins"], case["loss_visible"]]
    np.testing.assert_allclose([term.item() for term in terms.values()], expected, rtol=1e-4)
    sum(terms.values()).backward()
    for parameter, key in [
        (network.blocks[0].write.decay.rate, "a_param"),
        (network.at_query, "query_token"),
    ]:
        wanted = case[f"grad_{key}"]
        np.testing.assert_allclose(parameter.grad.flatten(), wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())

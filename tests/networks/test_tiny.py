"""The parts of `tiny` and `small` that hold whatever the weights are."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.networks.losses import LossSettings
from pseudotrack.networks.prediction import Batch
from pseudotrack.networks.tiny.matching import Level, search, unit
from pseudotrack.networks.tiny.neighbours import Neighbours
from pseudotrack.networks.tiny.resnet import ResNet
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from tests.networks.cotracker.debug import debug_network


def test_a_search_takes_the_nearer_of_two_equal_matches_unless_the_other_is_clearly_better():
    torch.manual_seed(0)
    maps, look = unit(torch.randn(1, 20, 30, 64)), unit(torch.randn(64))
    maps[0, 3, 4], maps[0, 17, 25] = look, unit(look + 0.3 * maps[0, 17, 25])
    expected = torch.tensor([[[20.0, 20], [90, 60], [90, 60]]])
    found = search(Level(maps, 4), look.expand(1, 3, -1), expected, torch.tensor([[50.0], [50], [500]]))
    torch.testing.assert_close(found[0], torch.tensor([[16.0, 12], [100, 68], [16, 12]]), atol=0.05, rtol=0)


@given(st.floats(-3.1, 3.1), st.floats(-80, 80))
def test_a_stray_point_has_a_home_among_neighbours_that_have_turned(angle, shift):
    torch.manual_seed(0)
    neighbours = Neighbours(8, 4)
    ring = torch.polar(torch.full((8,), 30.0), torch.arange(8) * torch.pi / 4)
    origin = torch.cat([torch.tensor([8 + 0j]), ring])
    truth = torch.view_as_real(origin * torch.polar(torch.tensor(1.0), torch.tensor(angle)) + shift)[None]
    now = truth.clone()
    now[0, 0] += 40
    before, zeros = torch.stack([now, torch.view_as_real(origin)[None]], 1), torch.zeros_like(now)
    heard = ~torch.eye(9, dtype=torch.bool).expand(1, 2, -1, -1)
    guesses, _ = neighbours(torch.zeros(1, 9, 8), before, now, zeros, zeros, zeros, heard)
    assert (guesses[0, 0, 1] - truth[0, 0]).norm() < 3


def batch():
    scene = generate_scene(generator(0, "tiny"), 4, (48, 64), 12, arena_share=1, first_frame_share=1)
    frames, queries, xy, visible = (
        torch.from_numpy(each)[None] for each in (scene.frames, scene.queries, scene.xy, scene.visible)
    )
    return Batch(
        frames, queries, xy, visible, torch.ones(visible.shape), visible | True, torch.tensor([True])
    )


@pytest.mark.parametrize("frozen", [None, "encoder", "step"])
@pytest.mark.parametrize("name", ["tiny", "small"])
def test_all_that_is_not_frozen_learns(name, frozen):
    network, clip = debug_network(name), batch()
    if frozen:
        network.get_submodule(frozen).requires_grad_(False)
    sum(network.loss(network(clip.frames, clip.queries, 2), clip, LossSettings()).values()).backward()
    for label, parameter in network.named_parameters():
        learns = label.partition(".")[0] not in (frozen, "backbone")
        assert (parameter.grad is not None and parameter.grad.abs().sum() > 0) == learns, label


def test_batch_norms_are_folded_into_the_backbone():
    torch.manual_seed(0)
    backbone, tensors = ResNet(4), {}
    for name, layer in backbone.named_modules():
        if isinstance(layer, torch.nn.Conv2d):
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            tensors[f"{name}.weight"] = torch.randn_like(layer.weight)
            for part in ("weight", "bias", "running_mean", "running_var"):
                tensors[f"{norm}.{part}"] = torch.rand(layer.out_channels) + 0.1
    backbone.load_pretrained(tensors)

    maps = torch.randn(1, 4, 8, 8)
    statistics = (
        tensors[f"layer2.0.downsample.1.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
    )
    plain = F.batch_norm(F.conv2d(maps, tensors["layer2.0.downsample.0.weight"], stride=2), *statistics)
    torch.testing.assert_close(backbone.layer2[0].downsample(maps), plain)
    assert not any(parameter.requires_grad for parameter in backbone.parameters())

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from pseudotrack.networks.layers import blockwise, linear, resize_frames, tanh_gelu
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.winograd import WinogradConv


@given(st.integers(1, 40), st.integers(1, 1 << 22), st.booleans())
def test_blocks_cover_every_item_in_order_within_the_budget(count, item_size, with_autograd):
    items, sizes = torch.arange(count), []

    def combine(first, second):
        sizes.append(len(first))
        return first + second

    with torch.set_grad_enabled(with_autograd):
        assert torch.equal(blockwise(combine, items, 100 * items, item_size=item_size), 101 * items)
    assert max(sizes) == 1 or max(sizes) * item_size <= 1 << 21


def test_the_fast_gelu_is_pytorchs():
    values = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e20, 1e20])])
    torch.testing.assert_close(tanh_gelu(values.clone()), F.gelu(values, approximate="tanh"))


@pytest.mark.parametrize("bias", [None, torch.linspace(-1, 1, 384)])
def test_a_large_linear_layer_is_pytorchs_on_any_layout_and_keeps_its_gradient(bias):
    torch.manual_seed(0)
    values, weight = torch.randn(200, 3, 256).transpose(0, 1), (torch.randn(256, 384) / 16).T
    with torch.no_grad():
        torch.testing.assert_close(linear(values, weight, bias), F.linear(values, weight, bias))
    linear(values.requires_grad_(), weight, bias).sum().backward()
    torch.testing.assert_close(values.grad[0, 0], weight.sum(0))


def test_frames_are_resized_edge_to_edge_as_opencv_does():
    frames = np.random.default_rng(0).integers(256, size=(2, 30, 44, 3), dtype=np.uint8)
    expected = [cv2.resize(np.float32(frame / 255), (32, 48)) for frame in frames]
    resized = resize_frames(torch.from_numpy(frames), (48, 32))
    np.testing.assert_allclose(resized.permute(0, 2, 3, 1), expected, atol=1e-5)


@given(st.integers(1, 3), st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_winograd_equals_the_direct_convolution(count, height, width, bias):
    torch.manual_seed(0)
    direct, maps = nn.Conv2d(5, 7, 3, padding=1, bias=bias), torch.randn(count, 5, height, width)
    with torch.no_grad():
        torch.testing.assert_close(WinogradConv(direct)(maps), direct(maps), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    "other",
    [
        {"stride": 2},
        {"padding": 0},
        {"dilation": 2},
        {"groups": 2},
        {"padding_mode": "reflect"},
        {"out_channels": 8},
    ],
)
def test_only_plain_wide_convolutions_are_replaced_and_names_stay(other):
    plain = {"in_channels": 64, "out_channels": 64, "kernel_size": 3, "padding": 1}
    network = nn.Sequential(nn.Sequential(nn.Conv2d(**plain)), nn.Conv2d(**plain | other))
    names = list(network.state_dict())

    freeze(network, torch.device("cpu"), torch.float32)

    assert (type(network[0][0]), type(network[1])) == (WinogradConv, nn.Conv2d)
    assert list(network.state_dict()) == names

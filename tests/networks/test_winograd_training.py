import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pseudotrack.networks.winograd import convolve


@settings(max_examples=8)
@given(st.integers(1, 3), st.integers(21, 50), st.integers(21, 40), st.booleans())
def test_values_and_gradients_equal_the_direct_convolution(count, height, width, bias):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(64, 72, 3, padding=1, bias=bias)
    maps = torch.randn(count, 64, height, width, requires_grad=True)
    weights = torch.randn(count, 72, height, width)
    results = convolve(layer, maps), layer(maps)
    assert "Trainable" in results[0].grad_fn.name()
    outcomes = [(each, *torch.autograd.grad(each, [maps, *layer.parameters()], weights)) for each in results]
    for ours, direct in zip(*outcomes, strict=True):
        assert (ours - direct).abs().max() < 1e-4 * direct.abs().max()

"""Layers with the starting weights that CoTracker3's authors give them."""

from torch import Tensor, nn


def normal(tensor: Tensor, deviation: float) -> Tensor:
    """Fill with noise. On the meta device PyTorch would spend a second on imports to do nothing."""
    return tensor if tensor.is_meta else nn.init.normal_(tensor, std=deviation)


def xavier(layer: nn.Linear) -> nn.Linear:
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def head(inputs: int, outputs: int) -> nn.Linear:
    """A read-out that starts near zero, so that an untrained network leaves its estimate alone."""
    layer = nn.Linear(inputs, outputs)
    normal(layer.weight, 0.001)
    nn.init.zeros_(layer.bias)
    return layer

"""The learning-rate schedule, and the Muon optimiser (Jordan et al., 2024).

Muon gets further than AdamW in a short run. PyTorch's own takes no convolutions, and works in bfloat16,
which most CPUs must emulate.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pseudotrack.configs.student import TrainingSettings

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_ADAM_SIZE = 0.2  # the usual root mean square of Adam's step, so that one learning rate serves both rules


def scheduled(peak: float, step: int, settings: TrainingSettings) -> float:
    """One cycle: up from peak / 25, then down towards peak / 250,000 just after the last step."""
    rising = settings.warmup * settings.steps
    if step < rising:
        low, height = peak / 25, step / rising
    else:
        low, height = peak / 250_000, 1 - (step - rising) / (settings.steps - rising)
    if settings.schedule == "cosine":
        height = (1 - math.cos(math.pi * height)) / 2
    return low + (peak - low) * height


class Muon(torch.optim.Optimizer):
    """Hidden matrices move along their orthogonalised momentum. Heads and vectors follow Adam."""

    def __init__(self, network: nn.Module, weight_decay: float, left_to_adam: Sequence[str]) -> None:
        hidden: list[Tensor] = []
        rest: list[Tensor] = []
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                is_hidden = parameter.ndim > 1 and not any(part in name for part in left_to_adam)
                (hidden if is_hidden else rest).append(parameter)
        groups = [{"params": hidden, "hidden": True}, {"params": rest, "hidden": False, "weight_decay": 0}]
        super().__init__(groups, {"lr": 0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    direction = _direction(parameter.grad, self.state[parameter], group["hidden"])
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])


def _direction(gradient: Tensor, state: dict, hidden: bool) -> Tensor:
    mean = state.setdefault("mean", torch.zeros_like(gradient)).lerp_(gradient, 1 - _MOMENTUM)
    if hidden:
        matrix = gradient.lerp(mean, _MOMENTUM).flatten(1)
        return orthogonalised(matrix).reshape(gradient.shape) * (_ADAM_SIZE * max(matrix.shape) ** 0.5)
    square = state.setdefault("square", torch.zeros_like(gradient)).lerp_(gradient**2, 1 - _SQUARE_MOMENTUM)
    steps = state["steps"] = state.get("steps", 0) + 1
    return mean / (1 - _MOMENTUM**steps) / ((square / (1 - _SQUARE_MOMENTUM**steps)).sqrt() + 1e-8)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix

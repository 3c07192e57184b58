"""What every tracker that runs a PyTorch network does alike: its weights file, device and precision."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pseudotrack.errors import UsageError
from pseudotrack.networks.precision import Network, choose_device, choose_dtype, freeze
from pseudotrack.storage import Url
from pseudotrack.teachers.base import BaseTracker
from pseudotrack.teachers.weights import OfficialWeights, fetch_weights


class NeuralTracker(BaseTracker):
    """A subclass checks its own options first, so that a wrong one costs no download."""

    official_weights: ClassVar[OfficialWeights | None] = None

    def __init__(self, weights: Url | None, device: str | None, precision: str, compile: bool) -> None:
        self.compile = checked_switch("compile", compile)
        self.device = choose_device(device)
        self.dtype = choose_dtype(precision, self.device)
        self.weights_path = fetch_weights(weights, self.official_weights)

    def _frozen(self, network: Network) -> Network:
        return freeze(network, self.device, self.dtype, self.compile)

    def _tensor(self, array: np.ndarray) -> Tensor:
        """A copy on the device. The caller's array may be reversed, or read-only as Ray's are."""
        forwards = array.copy() if any(stride < 0 for stride in array.strides) else array
        return torch.tensor(forwards, device=self.device).contiguous()


def checked_count(option: str, value: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise UsageError(f"{option} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def checked_switch(option: str, value: bool) -> bool:
    if value not in (True, False):
        raise UsageError(f"{option} must be true or false, not {value!r}.")
    return bool(value)


def checked_choice(option: str, value: str, choices: Collection[str]) -> str:
    if value not in tuple(choices):
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")
    return value

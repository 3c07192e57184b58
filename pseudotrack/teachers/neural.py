"""What every tracker that runs a PyTorch network does alike: its weights file, device and precision."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pseudotrack.configs.fields import checked_switch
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

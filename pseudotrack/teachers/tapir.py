"""TAPIR and BootsTAPIR as trackers. They answer for all frames at once and need no support points."""

import numpy as np
import torch

from pseudotrack.configs.fields import checked_count, checked_positive
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.precision import exact_float32, freeze
from pseudotrack.networks.tapir.checkpoint import load_tapir
from pseudotrack.networks.tapir.model import BOOTSTAPIR, TAPIR, TRAINING_SIDE
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_resolution, working_size
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.teachers.weights import OfficialWeights
from pseudotrack.tracks import TrackerInfo, Tracks, VisibilityRule

_LEAST_SIDE = 16  # one cell of the pooled map
_OFFICIAL_FOLDER = "https://storage.googleapis.com/dm-tapnet"


class Tapir(NeuralTracker):
    info = TrackerInfo(
        "Apache-2.0", rule=VisibilityRule(0.5, times_confidence=True), max_frames=250, uses_gpu=True
    )
    official_weights = OfficialWeights(f"{_OFFICIAL_FOLDER}/tapir_checkpoint_panning.pt")
    variant = TAPIR

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int = 4,
        resolution: Resolution = (TRAINING_SIDE, TRAINING_SIDE),
        softmax_temperature: float = 20.0,
        compile: bool = False,
    ) -> None:
        """The first pass always runs at 256 x 256. A larger `resolution` adds passes up to that size.

        `softmax_temperature` multiplies the first estimate's heat map. BootsTAPIR was trained with 10,
        and its PyTorch demo runs with 20.
        """
        self.iterations = checked_count("iterations", iterations)
        self.resolution = checked_resolution(resolution, least=_LEAST_SIDE)
        checked_positive("softmax_temperature", softmax_temperature)
        super().__init__(weights, device, precision, compile)
        self.network = load_tapir(read_tensors(self.weights_path), self.variant, softmax_temperature)
        self._frozen(self.network.backbone)
        self._frozen(self.network.mixer)
        # It is a small share of the work, and rounding makes its arg-max jump across the frame.
        freeze(self.network.matcher, self.device, torch.float32)

    @torch.inference_mode()
    @exact_float32()
    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        _, height, width, _ = frames.shape
        extent = np.array([width, height], np.float32)
        from_corner = np.column_stack([queries[:, 0], (queries[:, 1:] + 0.5) / extent])
        size = working_size(self.resolution, frames, least=_LEAST_SIDE)
        answer = self.network(self._tensor(frames), self._tensor(from_corner), size, self.iterations)
        shares, logits = answer.transpose(0, 1).contiguous().cpu().split(2, -1)
        visibility, confidence = (-logits).sigmoid().unbind(-1)
        return self.info.rule.tracks(shares.numpy() * extent - 0.5, visibility.numpy(), confidence.numpy())


class BootsTapir(Tapir):
    official_weights = OfficialWeights(f"{_OFFICIAL_FOLDER}/bootstap/bootstapir_checkpoint_v2.pt")
    variant = BOOTSTAPIR

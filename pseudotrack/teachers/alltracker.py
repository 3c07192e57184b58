"""AllTracker as a tracker of queries."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pseudotrack.configs.fields import checked_choice, checked_count
from pseudotrack.networks.alltracker.checkpoint import load_alltracker
from pseudotrack.networks.alltracker.model import MIN_SIDE, SIZES, Maps, locate
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.layers import resize_frames
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_resolution, working_size
from pseudotrack.teachers.dense import DenseTracker, Follow
from pseudotrack.teachers.weights import OfficialWeights
from pseudotrack.tracks import Size, TrackerInfo, VisibilityRule, rescale

_FOLDER = "hf://aharley/alltracker"
_BLOCK = 8  # frames encoded at a time
_MAX_KEPT_BLOCKS = 16  # in a longer video, each run encodes its frames again
_CORNERS = np.array([[[0, 0]], [[1, 0]], [[0, 1]], [[1, 1]]])


class AllTracker(DenseTracker):
    info = TrackerInfo(
        "MIT", trusts_occluded=True, rule=VisibilityRule(0.6, times_confidence=True), uses_gpu=True
    )
    official_weights = OfficialWeights(f"{_FOLDER}/alltracker.pth")

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int = 4,
        resolution: Resolution = (384, 512),
        size: str | None = None,
        compile: bool = False,
    ) -> None:
        """`size` is that of the `weights`, or else `full`."""
        self.iterations = checked_count("iterations", iterations)
        self.resolution = checked_resolution(resolution, least=MIN_SIDE)
        if size is not None and checked_choice("size", size, SIZES) == "tiny":
            weights = weights or f"{_FOLDER}/alltracker_tiny.pth"
        super().__init__(weights, device, precision, compile)
        self.network = self._frozen(load_alltracker(read_tensors(self.weights_path), size))

    def _follower(self, frames: np.ndarray) -> Follow:
        _, height, width, _ = frames.shape
        size = working_size(self.resolution, frames, least=MIN_SIDE)
        maps, scale = (
            self._maps(frames, size),
            self._tensor(np.array([width / size[1], height / size[0]], np.float32)),
        )

        def follow(run: list[int], xy: np.ndarray) -> Iterator[tuple[list[int], Tensor]]:
            """Motion is blended from the four pixels around a query. Probabilities are the nearest one's."""
            pixels, shares = _around(rescale(xy, (height, width), size), size)
            cells, places = locate(torch.from_numpy(pixels), size)
            nearest = places[shares.argmax(0), np.arange(len(xy))].to(self.device)
            corners = list(zip(places.to(self.device), self._tensor(shares[..., None]), strict=True))
            for answered, values in self.network(maps, run, cells.to(self.device), self.iterations):
                motion, probabilities = values.flatten(1, 2).split(2, -1)
                blended = sum(motion[:, place] * share for place, share in corners)
                yield answered, torch.cat([blended * scale, probabilities[:, nearest]], -1)

        return follow

    def _maps(self, frames: np.ndarray, size: Size) -> Maps:
        @lru_cache(_MAX_KEPT_BLOCKS)
        def block(number: int) -> Tensor:
            some = frames[number * _BLOCK : (number + 1) * _BLOCK]
            return self.network.encode(resize_frames(self._tensor(some), size))

        return lambda numbers: torch.stack([block(number // _BLOCK)[number % _BLOCK] for number in numbers])


def _around(xy: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The four pixels (4, N, 2) around positions (N, 2), and their bilinear shares (4, N)."""
    last = np.array(size[::-1]) - 1
    fraction, corner = np.modf(xy.clip(0, last))
    shares = np.where(_CORNERS, fraction, 1 - fraction).prod(-1)
    return np.minimum(corner.astype(int) + _CORNERS, last), shares.astype(np.float32)

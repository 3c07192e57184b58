"""CoWTracker as a tracker of queries."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.configs.fields import checked_choice, checked_count
from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.cowtracker.checkpoint import load_cowtracker
from pseudotrack.networks.cowtracker.model import EncodedFrames
from pseudotrack.networks.cowtracker.sizes import SIDE_MULTIPLE, SIZES
from pseudotrack.networks.layers import resize_frames
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_resolution, working_size
from pseudotrack.teachers.dense import DenseTracker, Follow
from pseudotrack.teachers.weights import OfficialWeights
from pseudotrack.tracks import TrackerInfo, VisibilityRule

Encode = Callable[[list[int]], EncodedFrames]


class CowTracker(DenseTracker):
    info = TrackerInfo(
        "CC-BY-NC-4.0 AND FAIR Noncommercial Research License",
        commercial_use=False,
        trusts_occluded=True,
        rule=VisibilityRule(0.6, times_confidence=True),
        uses_gpu=True,
    )
    official_weights = OfficialWeights("hf://facebook/cowtracker/cowtracker_model.pth")

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int = 5,
        resolution: Resolution = (336, 560),
        size: str = "released",
        window: int = 100,
        stride: int | None = None,
        sampling: Literal["bilinear", "nearest"] = "bilinear",
        compile: bool = False,
    ) -> None:
        """Runs longer than `window` frames are cut into windows that start `stride` apart.

        `nearest` sampling reads the motion of one pixel, and so never blends two across an object's outline.
        """
        self.iterations = checked_count("iterations", iterations)
        self.resolution = checked_resolution(resolution, SIDE_MULTIPLE, SIDE_MULTIPLE)
        self.sampling = checked_choice("sampling", sampling, ("bilinear", "nearest"))
        self.window = checked_count("window", window)
        self.stride = self.window if stride is None else checked_count("stride", stride)
        if self.stride > self.window:
            raise UsageError(f"A stride of {stride} would skip frames between windows of {window}.")
        if checked_choice("size", size, SIZES) != "released" and not weights:
            raise UsageError(f"CoWTracker has no official weights of size {size}: give a file as `weights`.")
        super().__init__(weights, device, precision, compile)
        self.network = self._frozen(load_cowtracker(read_tensors(self.weights_path), SIZES[size]))

    def _follower(self, frames: np.ndarray) -> Follow:
        encode, extent = self._encoder(frames), np.array([frames.shape[2], frames.shape[1]], np.float32)

        def follow(run: list[int], xy: np.ndarray) -> Iterator[tuple[list[int], Tensor]]:
            grid = self._tensor((2 * xy + 1) / extent - 1)
            for answered, field in self._fields(run, encode):
                count, _, height, width = field.shape
                places = grid.expand(count, 1, -1, -1)
                values = F.grid_sample(field, places, self.sampling, "border", align_corners=False)
                yield (
                    answered,
                    values[:, :, 0].mT
                    * self._tensor(np.array([*extent / (width, height), 1, 1], np.float32)),
                )

        return follow

    def _encoder(self, frames: np.ndarray) -> Encode:
        """Frames that fit one window are encoded once for all runs. More would take unbounded memory."""
        size = working_size(self.resolution, frames, SIDE_MULTIPLE, SIDE_MULTIPLE)

        def encode(chosen: list[int]) -> EncodedFrames:
            return self.network.encode(resize_frames(self._tensor(frames[chosen]), size, antialias=True))

        return encode if len(frames) > self.window else encode(list(range(len(frames)))).__getitem__

    def _fields(self, run: list[int], encode: Encode) -> Iterator[tuple[list[int], Tensor]]:
        """Some frames of a run at a time, with the network's answers (frames, 4, H, W) for them."""
        if len(run) > self.window:
            for listed, fresh in windows(len(run), self.window, self.stride):
                chosen = [run[index] for index in listed]
                field = self.network(encode(chosen), self.iterations, separate_reference=True)
                yield chosen[-fresh:], field[-fresh:]
        else:
            yield run, self.network(encode(run), self.iterations)


def windows(count: int, length: int, stride: int) -> Iterator[tuple[list[int], int]]:
    """The official scheme for long videos: each window's frames, and how many at its end are new.

    A window lists frame 0 as the reference, then a few earlier frames as memory, then its own frames.
    """
    answered = start = 0
    while answered < count:
        memory = {frame for frame in (0, start - 2, start - 1) if 0 <= frame < start}
        if start > 10:
            memory |= {5 + step * (start - 8) // 6 for step in range(1, 6)}
        end = min(start + length, count)
        yield [0, *sorted(memory), *range(start, end)], end - answered
        answered, start = end, start + stride

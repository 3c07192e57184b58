"""CoWTracker as a tracker of queries.

The network takes no queries: it follows every pixel of the first frame that it is given. So each distinct
query frame costs one run forwards and one backwards, and the number of points costs next to nothing.
"""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.configs.fields import checked_choice, checked_count
from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.cowtracker.checkpoint import load_cowtracker
from pseudotrack.networks.cowtracker.model import EncodedFrames
from pseudotrack.networks.cowtracker.sizes import SIDE_MULTIPLE, SIZES
from pseudotrack.networks.layers import resize_frames
from pseudotrack.networks.precision import exact_float32
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_inputs, checked_resolution, working_size
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.teachers.weights import OfficialWeights
from pseudotrack.tracks import TrackerInfo, Tracks, VisibilityRule

Encode = Callable[[list[int]], EncodedFrames]


class CowTracker(NeuralTracker):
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

    def track_dense(self, frames: np.ndarray) -> Tracks:
        """Follow every pixel of the first frame. In the result, the axis of points is (H, W)."""
        frames, _ = checked_inputs(frames, np.empty((0, 3)))
        height, width = frames.shape[1:3]
        y, x = np.indices((height, width), np.float32).reshape(2, -1)
        tracks = self.track(frames, np.stack([np.zeros_like(x), x, y], -1))
        return tracks[:, np.arange(height * width).reshape(height, width)]

    def optical_flow(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(H, W, 2) as dx, dy: how far each pixel of `first` (H, W, 3) has moved in `second`."""
        if np.shape(first) != np.shape(second):
            raise UsageError(f"The two frames differ in shape: {np.shape(first)} and {np.shape(second)}.")
        start, end = self.track_dense(np.stack([first, second])).xy
        return end - start

    @torch.inference_mode()
    @exact_float32()
    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        count, height, width, _ = frames.shape
        extent = np.array([width, height], np.float32)
        encode = self._encoder(frames)
        answers = np.zeros((count, len(queries), 4), np.float32)
        for start in np.unique(queries[:, 0]).astype(int).tolist():
            (points,) = np.nonzero(queries[:, 0] == start)
            grid = self._tensor((2 * queries[points, 1:] + 1) / extent - 1)
            for run in (range(start, count), range(start, -1, -1)):
                for answered, field in self._fields(list(run), encode):
                    answers[np.ix_(np.array(answered), points)] = self._read(field, grid)
        xy = queries[:, 1:] + answers[..., :2] * extent
        return self.info.rule.tracks(xy, answers[..., 2].clip(0, 1), answers[..., 3].clip(0, 1))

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
        elif len(run) > 1:
            yield run, self.network(encode(run), self.iterations)

    def _read(self, field: Tensor, grid: Tensor) -> np.ndarray:
        """(T, N, 4) at `grid` (N, 2), which runs from -1 to 1. Motion is in image widths and heights."""
        count, _, height, width = field.shape
        places = grid.expand(count, 1, -1, -1)
        values = F.grid_sample(field, places, self.sampling, padding_mode="border", align_corners=False)
        return values[:, :, 0].mT.cpu().numpy() / np.array([width, height, 1, 1], np.float32)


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

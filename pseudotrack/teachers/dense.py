"""Networks that take no queries, but follow every pixel of the first frame that they are given.

Each distinct query frame costs a run forwards and one backwards. The number of points costs next to nothing.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pseudotrack.errors import UsageError
from pseudotrack.networks.precision import exact_float32
from pseudotrack.teachers.base import checked_inputs
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.tracks import Tracks

# Follows positions (N, 2) of a run's first frame, given the run's two or more frame numbers. It yields some
# of those numbers at a time, with (frames, N, 4): dx and dy in the caller's pixels, visibility, confidence.
Follow = Callable[[list[int], np.ndarray], Iterator[tuple[list[int], Tensor]]]


class DenseTracker(NeuralTracker):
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

    @abstractmethod
    def _follower(self, frames: np.ndarray) -> Follow:
        """What makes the runs on these frames, and holds the work that they share."""

    @torch.inference_mode()
    @exact_float32()
    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        follow, answers = self._follower(frames), np.zeros((len(frames), len(queries), 4), np.float32)
        for start in np.unique(queries[:, 0]).astype(int).tolist():
            (points,) = np.nonzero(queries[:, 0] == start)
            for run in (range(start, len(frames)), range(start, -1, -1)):
                for answered, values in follow(list(run), queries[points, 1:]) if len(run) > 1 else ():
                    answers[np.ix_(np.array(answered), points)] = values.cpu().numpy()
        xy = queries[:, 1:] + answers[..., :2]
        return self.info.rule.tracks(xy, answers[..., 2].clip(0, 1), answers[..., 3].clip(0, 1))

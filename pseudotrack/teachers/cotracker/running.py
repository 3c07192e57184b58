"""Running a network of the CoTracker family on the caller's frames."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.cotracker.sliding import SlidingNetwork
from pseudotrack.networks.precision import exact_float32
from pseudotrack.networks.student_file import StudentCard
from pseudotrack.teachers.base import Resolution, checked_inputs, working_size
from pseudotrack.teachers.cotracker.framing import Framing
from pseudotrack.teachers.cotracker.protocols import Protocol
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.tracks import TrackerInfo, Tracks

SIDE_MULTIPLE, LEAST_SIDE = 4, 32

# These bound memory. More points than the network takes at once are tracked in interleaved groups.
_MOST_FRAMES = {"tiny": 128, "cotracker3_offline": 256}
_MOST_POINTS, _MOST_TOKENS = 2048, 1 << 17
_MOST_KEPT_FRAMES = 96  # of a sliding network, which otherwise keeps one window
_ENDLESS = 1 << 24  # the frame numbers that float32 can tell apart

Answer = np.ndarray  # (T, N, 4): x, y in the network's pixels, visibility, confidence
Run = Callable[[np.ndarray, int | None], Answer]  # tracks queries forwards, or backwards from a frame


class NetworkTracker(NeuralTracker):
    network: TrackingNetwork  # float32 and trainable
    engine: TrackingNetwork  # what tracks: the network itself, or a frozen copy
    resolution: Resolution

    def _adopt(
        self, network: TrackingNetwork, card: StudentCard, protocol: Protocol, resolution: Resolution | None
    ) -> None:
        self.network, self.protocol, self.resolution = network, protocol, resolution or card.resolution
        self.max_frames = _MOST_FRAMES.get(network.architecture)
        self.info = TrackerInfo(
            card.licence,
            card.commercial_use,
            tracks_backwards=protocol.reversed_pass or not network.causal,
            trusts_occluded=network.architecture != "tiny",
            rule=protocol.rule,
        )

    def stream(self, frames: Iterable[np.ndarray], queries: np.ndarray) -> Iterator[Tracks]:
        """Track through frames (H, W, 3) as they arrive, in constant memory.

        Yields the tracks a few frames at a time. Frames before a query have no answer.
        """
        if not self.network.causal:
            raise UsageError(
                f"{self.network.architecture} needs the whole clip. To stream, use cotracker3_online."
            )
        blocks = _blocks(frames, self.network.config.window // 2)
        first = next(blocks, None)
        if first is None:
            return
        # The video's length is not known yet, so the queries are checked against a very long one.
        _, queries = checked_inputs(np.broadcast_to(first[0], (_ENDLESS, *first.shape[1:])), queries)
        framing, count = self._framing(first), len(queries)
        everything = np.concatenate([framing.to_network(queries), self._support(queries, 1, framing)])
        for answer in self._slide(chain([first], blocks), everything, framing):
            yield self._pinned(self._tracks(answer[:, :count], queries, framing, backwards=False), queries)
            queries = queries - np.array([len(answer), 0, 0], np.float32)

    @torch.no_grad()
    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        framing = self._framing(frames)
        support = self._support(queries, len(frames), framing)
        run = self._runner(frames, framing)
        most = _MOST_POINTS if self.network.causal else min(_MOST_POINTS, _MOST_TOKENS // len(frames))
        groups = math.ceil(len(queries) / most)
        answer = np.empty((len(frames), len(queries), 4), np.float32)
        for group in range(groups):
            own = framing.to_network(queries[group::groups])
            answer[:, group::groups] = self._both_ways(run, own, support)
        return self._tracks(answer, queries, framing, self.info.tracks_backwards)

    def _runner(self, frames: np.ndarray, framing: Framing) -> Run:
        """All runs share one encoding of the frames, unless that would take unbounded memory."""
        if self.network.causal and len(frames) > _MOST_KEPT_FRAMES:

            def stream(queries: np.ndarray, back_from: int | None) -> Answer:
                ordered = frames if back_from is None else frames[back_from::-1]
                blocks = _blocks(ordered, self.network.config.window // 2)
                return np.concatenate(list(self._slide(blocks, queries, framing)))

            return stream

        resized = (framing.frames(self._tensor(frames[at : at + 8])) for at in range(0, len(frames), 8))
        encoded = self._encode(torch.cat(list(resized), 1))

        def follow(queries: np.ndarray, back_from: int | None) -> Answer:
            levels = encoded if back_from is None else [maps[:, : back_from + 1].flip(1) for maps in encoded]
            prediction = self.engine.follow(levels, self._tensor(queries)[None], self.protocol.iterations)
            return _answer(*prediction.final())

        return follow

    @exact_float32()
    def _encode(self, frames: Tensor) -> list[Tensor]:
        return self.engine.encode(frames)

    def _both_ways(self, run: Run, queries: np.ndarray, support: np.ndarray) -> Answer:
        everything, count = np.concatenate([queries, support]), len(queries)
        answer = run(everything, None)[:, :count]
        if self.protocol.reversed_pass and queries[:, 0].any():
            # A network that never looks far ahead has no use for the frames after the last query.
            last = int(queries[:, 0].max()) if self.network.causal else len(answer) - 1
            everything[:, 0] = last - everything[:, 0]
            backward = run(everything, last)[::-1, :count]
            before = np.arange(last + 1)[:, None] < queries[:, 0]
            answer[: last + 1][before] = backward[before]
        return answer

    @torch.no_grad()
    def _slide(self, blocks: Iterable[np.ndarray], queries: np.ndarray, framing: Framing) -> Iterator[Answer]:
        """The first half of a window is final. The second half of the last one follows at the end."""
        assert isinstance(self.engine, SlidingNetwork)
        encoded = (self._encode(framing.frames(self._tensor(block))) for block in blocks)
        for window in self.engine.windows(encoded, self._tensor(queries)[None], self.protocol.iterations):
            answer = _answer(window.xy[-1], window.visibility_logit[-1], window.confidence_logit[-1])
            final, pending = np.split(answer, [self.network.config.window // 2])
            yield final
        if len(pending):
            yield pending

    def _framing(self, frames: np.ndarray) -> Framing:
        working = working_size(self.resolution, frames, SIDE_MULTIPLE, LEAST_SIDE)
        return Framing(frames.shape[1:3], working, align_corners=self.network.architecture != "tiny")

    def _support(self, queries: np.ndarray, frames: int, framing: Framing) -> np.ndarray:
        if not self.protocol.support_points:
            return queries[:0]
        return self.protocol.support(queries, frames, framing.working)

    def _tracks(self, answer: Answer, queries: np.ndarray, framing: Framing, backwards: bool) -> Tracks:
        valid = backwards | (np.arange(len(answer))[:, None] >= queries[:, 0])
        xy = framing.to_caller(answer[..., :2])
        return self.info.rule.tracks(xy, answer[..., 2], answer[..., 3], valid)


def _answer(xy: Tensor, visibility_logit: Tensor, confidence_logit: Tensor) -> Answer:
    probabilities = torch.stack([visibility_logit, confidence_logit], -1).sigmoid()
    return torch.cat([xy, probabilities], -1)[0].cpu().numpy()


def _blocks(frames: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    block: list[np.ndarray] = []
    for number, frame in enumerate(frames):
        frame = np.array(frame)  # a copy, because a camera may hand over the same buffer every time
        if not number:
            first = frame
        elif (frame.shape, frame.dtype) != (first.shape, first.dtype):
            raise UsageError(f"Frame {number} is {frame.shape} {frame.dtype}, unlike the first.")
        block.append(frame)
        if len(block) == count:
            yield np.stack(block)
            block = []
    if block:
        yield np.stack(block)

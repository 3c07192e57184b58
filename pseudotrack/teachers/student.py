"""The one adapter that makes a tracker of any `StudentNetwork`."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch

from pseudotrack.configs.fields import checked_choice, checked_count, checked_switch
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import StudentNetwork, StudentSpec
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.cotracker.official import official_architecture
from pseudotrack.networks.precision import autocast, exact_float32
from pseudotrack.networks.prediction import Prediction
from pseudotrack.networks.registry import named_architecture
from pseudotrack.networks.student_file import StudentCard, is_student_file, load_student
from pseudotrack.seeds import generator
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_inputs, checked_resolution, working_size
from pseudotrack.teachers.framing import Framing
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.teachers.reverse import SliceTracker, track_both_ways
from pseudotrack.tracks import Size, TrackerInfo, Tracks

# These bound memory.
_MAX_TOKENS = 1 << 17  # points x frames that a network sees at once, unless it is causal
_MAX_KEPT_FRAMES = 96  # encoded, for a causal network that can stream instead
_RESIZED_AT_ONCE = 8
_ENDLESS = 1 << 24  # the frame numbers that float32 can tell apart


class StudentTracker(NeuralTracker):
    """Runs a student's file or an official checkpoint. A subclass insists on one architecture."""

    network_class: type[StudentNetwork] | None = None
    network: StudentNetwork  # float32 and trainable

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int | None = None,
        resolution: Resolution | None = None,
        support_points: bool | None = None,
        size: str | None = None,
        protocol: str = "wrapper",
        reversed_pass: bool | None = None,
        compile: bool = False,
    ) -> None:
        """`protocol` sets the visibility rule, and the defaults of the other options."""
        switches = {"support_points": support_points, "reversed_pass": reversed_pass}
        changes: dict = {name: checked_switch(name, on) for name, on in switches.items() if on is not None}
        if iterations is not None:
            changes["iterations"] = checked_count("iterations", iterations)
        if self.network_class:  # before any download
            _checked_spec(self.network_class, protocol, resolution)
            if self.network_class.named_size(size) != self.network_class.named_size() and not weights:
                raise UsageError(f"There are no official weights of size {size}: give a file as `weights`.")
        super().__init__(weights, device, precision, compile)
        network, card = self._load(size)
        spec = replace(_checked_spec(network, protocol, resolution), **changes)
        self._adopt(network, card, spec, resolution)

    @cached_property
    def engine(self) -> StudentNetwork:
        """What tracks: a frozen copy of the network."""
        return copy.deepcopy(self.network).frozen(self.device, self.dtype, self.compile)

    def stream(self, frames: Iterable[np.ndarray], queries: np.ndarray) -> Iterator[Tracks]:
        """Track through frames (H, W, 3) as they arrive, in constant memory.

        Yields the tracks a few frames at a time. Frames before a query have no answer.
        """
        if not self.spec.streams:
            raise UsageError(f"{self.network.architecture} needs the whole clip, and cannot stream.")
        blocks = _blocks(frames, self.network.stream_block)
        first = next(blocks, None)
        if first is None:
            return
        # The video's length is not known yet, so the queries are checked against a very long one.
        _, queries = checked_inputs(np.broadcast_to(first[0], (_ENDLESS, *first.shape[1:])), queries)
        framing = self._framing(first)
        everything = np.concatenate([framing.to_network(queries), self._support(queries, 1, framing.working)])
        count = 0
        for piece in self._stream(chain([first], blocks), everything, framing):
            count += len(piece.xy)
            if self.max_frames and count > self.max_frames:
                raise UsageError(
                    f"These weights lose their points after {self.max_frames} frames. "
                    "Use `track`, which works in windows."
                )
            yield self._pinned(self._for_caller(piece[:, : len(queries)], queries, framing, False), queries)
            queries = queries - np.array([len(piece.xy), 0, 0], np.float32)

    def _load(self, size: str | None) -> tuple[StudentNetwork, StudentCard]:
        path, network_class = self.weights_path, self.network_class
        if is_student_file(path):
            return load_student(path, network_class)
        tensors = read_tensors(path)
        if network_class is None:
            if not (name := official_architecture(tensors)):
                raise UsageError(
                    f"{path} is not a student that pseudotrack trained, and its tensors do not tell which "
                    "tracker it is for. Name the tracker, and give this file as its `weights`."
                )
            network_class = named_architecture(name)
        network = network_class.from_official(tensors, size)
        return network, StudentCard.of(network.spec)

    def _adopt(
        self, network: StudentNetwork, card: StudentCard, spec: StudentSpec, resolution: Resolution | None
    ) -> None:
        self.network, self.spec, self.inherits_doubt = network, spec, spec.inherits_doubt
        self.resolution = checked_resolution(resolution or card.resolution)
        self._reverses = spec.causal if spec.reversed_pass is None else spec.reversed_pass
        self.info = TrackerInfo(
            card.licence,
            card.commercial_use,
            tracks_backwards=self._reverses or not spec.causal,
            trusts_occluded=spec.trusts_occluded,
            rule=spec.rule,
            max_frames=spec.max_frames,
            max_points=spec.max_points,
            streams=spec.streams and not spec.max_frames,
            causal=spec.causal,
            uses_gpu=True,
        )

    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        spec, framing = self.spec, self._framing(frames)
        support = self._support(queries, len(frames), framing.working)
        most = spec.max_points if spec.causal else max(1, min(spec.max_points, _MAX_TOKENS // len(frames)))
        count = math.ceil(len(queries) / most)
        groups = [np.arange(first, len(queries), count) for first in range(count)]
        once = count == 1 and not (self._reverses and queries[:, 0].any())
        track, parts = self._slice_tracker(frames, framing, once), []
        for group in groups:
            everything = np.concatenate([framing.to_network(queries[group]), support])
            latest = int(queries[group, 0].max())
            if self._reverses and latest:
                # A network that never looks far ahead has no use for the frames after the last query.
                tracks = track_both_ways(track, everything, latest if spec.causal else len(frames) - 1)
            else:
                tracks = track(np.s_[:], everything)
            parts.append(tracks[:, : len(group)])
        tracks = Tracks.concatenate(parts, axis=1)[:, np.argsort(np.concatenate(groups))]
        return self._for_caller(tracks, queries, framing, self.info.tracks_backwards)

    def _slice_tracker(self, frames: np.ndarray, framing: Framing, once: bool) -> SliceTracker:
        """Several runs share one encoding of the frames, unless that would take unbounded memory."""
        if self.spec.causal and self.spec.streams and (once or len(frames) > _MAX_KEPT_FRAMES):
            return lambda part, queries: Tracks.concatenate(
                self._stream(_blocks(frames[part], self.network.stream_block), queries, framing)
            )
        with self._running():
            blocks = np.split(frames, range(_RESIZED_AT_ONCE, len(frames), _RESIZED_AT_ONCE))
            encoded = self.engine.encode(
                torch.cat([framing.frames(self._tensor(each)) for each in blocks], 1)
            )

        def follow(part: slice, queries: np.ndarray) -> Tracks:
            levels = [maps[:, : part.start + 1].flip(1) for maps in encoded] if part.step else encoded
            with self._running():
                prediction = self.engine.follow(levels, self._tensor(queries)[None], self.spec.iterations)
            return self._tracks(prediction)

        return follow

    def _stream(
        self, blocks: Iterable[np.ndarray], queries: np.ndarray, framing: Framing
    ) -> Iterator[Tracks]:
        resized = (framing.frames(self._tensor(block)) for block in blocks)
        pieces = self.engine.stream(resized, self._tensor(queries)[None], self.spec.iterations)
        while True:
            with self._running():  # which must not reach the caller's code between two pieces
                prediction = next(pieces, None)
            if prediction is None:
                return
            yield self._tracks(prediction)

    @contextmanager
    def _running(self) -> Iterator[None]:
        dtype = torch.float32 if self.spec.half_weights else self.dtype
        with torch.no_grad(), exact_float32(), autocast(self.device, dtype):
            yield

    def _framing(self, frames: np.ndarray) -> Framing:
        working = working_size(self.resolution, frames, self.spec.size_multiple, self.spec.min_side)
        return Framing(frames.shape[1:3], working, self.spec.resize)

    def _support(self, queries: np.ndarray, frames: int, size: Size) -> np.ndarray:
        """Extra queries (M, 3) in the network's pixels."""
        spec, (height, width) = self.spec, size
        if not spec.support_points:
            return queries[:0]
        if spec.random_support:
            rng = generator(0, "support points", queries.tobytes().hex())
            times = rng.integers(frames, size=spec.random_support)
            xy = rng.uniform(0, (width - 1, height - 1), (spec.random_support, 2))
            return np.column_stack([times, xy]).astype(np.float32)
        margin = width / 64
        x, y = np.meshgrid(
            *(np.linspace(margin, side - margin, spec.support_grid) for side in (width, height))
        )
        return np.stack([np.zeros_like(x), x, y], -1).reshape(-1, 3).astype(np.float32)

    def _tracks(self, prediction: Prediction) -> Tracks:
        xy, visibility, confidence = (part[0].float().cpu() for part in prediction.final())
        return self.spec.rule.tracks(xy.numpy(), visibility.sigmoid().numpy(), confidence.sigmoid().numpy())

    def _for_caller(self, tracks: Tracks, queries: np.ndarray, framing: Framing, backwards: bool) -> Tracks:
        valid = backwards | (np.arange(len(tracks.xy))[:, None] >= queries[:, 0])
        return self.spec.rule.tracks(
            framing.to_caller(tracks.xy), tracks.visibility, tracks.confidence, valid
        )


class LiveStudent(StudentTracker):
    """A tracker over a network that is being trained, which it neither copies nor changes."""

    def __init__(self, network: StudentNetwork, card: StudentCard) -> None:
        self.engine, self.device, self.dtype = network, next(network.parameters()).device, torch.float32
        self._adopt(network, card, network.spec, None)


def tracker_class_for(network_class: type[StudentNetwork]) -> type[StudentTracker]:
    """The adapter for a user's network. It goes by the network's name, under which any process finds it."""
    names = {"__module__": network_class.__module__, "__qualname__": network_class.__qualname__}
    return type(network_class.__name__, (StudentTracker,), {"network_class": network_class, **names})


def _checked_spec(
    network: StudentNetwork | type[StudentNetwork], protocol: str, resolution: Any
) -> StudentSpec:
    protocols = {"wrapper": network.spec, **network.protocols}
    spec = protocols[checked_choice("protocol", protocol, protocols)]
    if resolution is not None:
        checked_resolution(resolution, spec.size_multiple, spec.min_side)
    return spec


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

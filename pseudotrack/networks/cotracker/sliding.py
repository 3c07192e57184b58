"""Tracking in half-overlapping windows, as CoTracker3 online and CoTracker2 do."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import torch
from torch import Tensor

from pseudotrack.networks.cotracker.official import CoTrackerNetwork
from pseudotrack.networks.prediction import Estimate, Prediction, Window, at_queries


class SlidingNetwork(CoTrackerNetwork):
    starting_logit = 0.0

    def query_features(self, levels: list[Tensor], frame: Tensor, xy: Tensor) -> Tensor:
        """What is remembered (B, N, ., ., .) of points at pixels xy (B, N, 2) in these frames (B, N)."""
        raise NotImplementedError

    def refine_window(
        self,
        levels: list[Tensor],
        features: Tensor,
        estimate: Estimate,
        query_frame: Tensor,
        start: int,
        iterations: int,
    ) -> list[Estimate]:
        raise NotImplementedError

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        blocks = zip(*(maps.split(self.config.window // 2, 1) for maps in levels), strict=True)
        return Prediction(list(self.windows(blocks, queries, iterations)))

    def stream(self, blocks: Iterator[Tensor], queries: Tensor, iterations: int) -> Iterator[Prediction]:
        """The first half of a window is final. The second half of the last one follows at the end."""
        for window in self.windows(map(self.encode, blocks), queries, iterations):
            parts = Prediction([window]).final()
            yield Prediction.of(*(part[:, : self.stream_block] for part in parts))
        if parts[0].shape[1] > self.stream_block:
            yield Prediction.of(*(part[:, self.stream_block :] for part in parts))

    def windows(
        self, blocks: Iterator[Sequence[Tensor]], queries: Tensor, iterations: int
    ) -> Iterator[Window]:
        """Track in constant memory through encoded blocks of half a window. The last may be short."""
        length, half = self.config.window, self.config.window // 2
        query_frame, fresh = queries[..., 0].long(), at_queries(queries, length)
        estimate = fresh = fresh._replace(logits=fresh.logits + self.starting_logit)
        handed_over = torch.arange(half, half + length, device=queries.device).clamp(max=length - 1)
        features = None
        for number, (levels, frames) in enumerate(self._paired(blocks)):
            start = number * half
            slot = query_frame - start
            seen = self.query_features(levels, slot.clamp(0, length - 1), queries[..., 1:])
            here = ((slot >= 0) & (slot < length))[..., None, None, None]
            features = torch.where(here, seen, 0 if features is None else features)
            if start:
                carried = (slot < half)[..., None, None]
                parts = zip(estimate, fresh, strict=True)
                estimate = Estimate(*(old[:, :, handed_over].where(carried, new) for old, new in parts))
            estimates = self.refine_window(levels, features, estimate, query_frame, start, iterations)
            estimate = estimates[-1]
            yield Window.of(estimates, start, frames)

    def _paired(self, blocks: Iterator[Sequence[Tensor]]) -> Iterator[tuple[list[Tensor], int]]:
        """Each window's levels and its number of real frames."""
        earlier = next(blocks)
        # A clip of one block still gets a window, which the official code forgets.
        for later in chain(list(islice(blocks, 1)) or [[maps[:, :0] for maps in earlier]], blocks):
            frames = earlier[0].shape[1] + later[0].shape[1]
            yield (
                [_joined(*pair, self.config.window - frames) for pair in zip(earlier, later, strict=True)],
                frames,
            )
            earlier = later


def _joined(earlier: Tensor, later: Tensor, padding: int) -> Tensor:
    last = (later if later.shape[1] else earlier)[:, -1:]
    return torch.cat([earlier, later, *[last] * padding], 1)

"""Training examples, and the threads that turn them into batches ahead of the loop."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from pseudotrack.networks.prediction import Batch


@dataclass(frozen=True)
class Example:
    """One clip as the network sees it, with what it should answer."""

    frames: np.ndarray  # (T, H, W, 3) uint8
    queries: np.ndarray  # (N, 3) float32 as t, x, y
    xy: np.ndarray  # (T, N, 2) float32
    visible: np.ndarray  # (T, N) bool
    weight: np.ndarray  # (T, N) float32: how much each label counts; 0 where there is none
    located: np.ndarray  # (T, N) bool: the position can be trusted even if the point is hidden
    teaches_visibility: bool = True  # the visibility and confidence losses apply
    marked: np.ndarray | None = None  # (T, N) bool: the keyframes, in a clip that has some

    def labels_at(self, index: Any) -> "Example":
        """With the labels of some frames or points only. `frames` and `queries` are left to the caller."""
        xy, visible, weight, located = (
            each[index] for each in (self.xy, self.visible, self.weight, self.located)
        )
        marked = None if self.marked is None else self.marked[index]
        return replace(self, xy=xy, visible=visible, weight=weight, located=located, marked=marked)


def collate(examples: Sequence[Example], pinned: bool = False) -> Batch:
    """Stack examples of one shape."""
    arrays = {
        field.name: np.stack([getattr(each, field.name) for each in examples]) for field in fields(Batch)
    }
    # A label that is not finite is replaced as well as masked, since 0 times NaN would reach the gradient.
    unknown = ~(np.isfinite(arrays["xy"]).all(-1) & np.isfinite(arrays["weight"]))
    arrays["xy"][unknown] = arrays["weight"][unknown] = 0
    tensors = map(torch.from_numpy, arrays.values())
    return Batch(*(tensor.pin_memory() if pinned else tensor for tensor in tensors))


def prefetch(
    example: Callable[[int], Example], numbers: Iterable[range], threads: int, pinned: bool
) -> Generator[list[Batch], None, None]:
    """For each range of sample numbers, in order, its examples as one batch per shape.

    Threads are enough, since decoding and warping release the interpreter's lock. Unlike processes they
    need no shared memory, are safe with every storage client, and cannot outlive the run.
    """

    def load(group: range) -> list[Batch]:
        by_shape = defaultdict(list)
        for each in map(example, group):
            by_shape[each.frames.shape, each.queries.shape].append(each)
        return [collate(examples, pinned) for examples in by_shape.values()]

    # A new thread starts on GPU 0, where pinning would make every rank open a context.
    on_our_gpu = partial(torch.cuda.set_device, torch.cuda.current_device()) if pinned else None
    pool = ThreadPoolExecutor(threads, "loader", on_our_gpu)
    submitted = (pool.submit(load, group) for group in numbers)
    try:
        ahead: deque[Future[list[Batch]]] = deque(islice(submitted, 2 * threads))
        while ahead:
            ahead.extend(islice(submitted, 1))
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

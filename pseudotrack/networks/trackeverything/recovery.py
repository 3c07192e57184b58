"""Tracks from windows: of the queries, and of any cell, through all the merges that its token underwent.

Each window records only its own merges, so the record grows with the video's length and not its square.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pseudotrack.networks.trackeverything.tokens import first_members
from pseudotrack.networks.trackeverything.window import Window


class Stretch(NamedTuple):
    """N points through L frames, in the normalised frame. Points of later windows are NaN throughout."""

    xyz: Tensor  # (L, N, 3)
    visibility: Tensor  # (L, N) logits
    dynamic: Tensor  # (L, N) logits


def joined(stretches: Iterable[Stretch]) -> Stretch:
    return Stretch(*(torch.cat(parts) for parts in zip(*stretches, strict=True)))


def follow_queries(windows: Iterable[Window], count: int) -> Iterator[Stretch]:
    for window in windows:
        tokens = window.counts.merged + torch.arange(len(window.queries))
        yield _stretch(window, tokens, window.queries, count)


def follow_cells(windows: Sequence[Window], cells: Tensor, offsets: bool) -> Iterator[Stretch]:
    """`cells` (N,) are ascending, and numbered by frame, row and column through the whole clip."""
    known, first_cell = windows[0].cells[:0], 0
    for window in windows:
        stop = first_cell + len(window.cells.owner)
        born = cells[(cells >= first_cell) & (cells < stop)] - first_cell
        known, first_cell = known.then(window.earlier) + window.cells[born], stop
        stretch = _stretch(window, known.owner, torch.arange(len(known.owner)), len(cells))
        if offsets:
            stretch.xyz[:, : len(known.owner)] += known.offset
        yield stretch


def distinct_points(windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
    """Each point's earliest cell, and each cell's point. Cells that end with one owner are one point."""
    count = windows[-1].counts.merged
    last_owner, owners = torch.arange(count), []
    for window in reversed(windows):
        owners.append(last_owner[window.cells.owner])
        last_owner = last_owner[window.earlier.owner]
    owner = torch.cat(owners[::-1])
    earliest, order = first_members(owner, count).sort()
    return earliest, order.argsort()[owner]


def _stretch(window: Window, tokens: Tensor, columns: Tensor, count: int) -> Stretch:
    motion, length = window.motion, window.motion.paths.shape[1]
    stretch = Stretch(*(torch.full((length, count, *rest), torch.nan) for rest in ((3,), (), ())))
    stretch.xyz[:, columns] = motion.paths_of(tokens).transpose(0, 1)
    stretch.visibility[:, columns] = motion.visibility[tokens].T
    stretch.dynamic[:, columns] = motion.dynamic[tokens]
    return stretch

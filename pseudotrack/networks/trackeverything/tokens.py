"""The cloud's tokens, and the three ways in which those that share a voxel become one."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

VOXEL = 0.02
EARLIER = -1  # the birth frame of a token that comes from an earlier window


@dataclass(frozen=True)
class Tokens:
    position: Tensor  # (M, 3): as estimated for the window's last frame
    source: Tensor  # (M, 3): in its birth frame, or just before the window
    birth: Tensor  # (M,) long: a frame of the window, or EARLIER
    feature: Tensor  # (M, C): rewritten by every step
    appearance: Tensor  # (M, C): its feature at birth

    @classmethod
    def born(cls, position: Tensor, birth: Tensor, feature: Tensor) -> "Tokens":
        return cls(position, position, birth, feature, feature)

    def __len__(self) -> int:
        return len(self.birth)

    def __getitem__(self, index: slice | Tensor) -> "Tokens":
        return Tokens(*(values[index] for values in vars(self).values()))

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            *(torch.cat(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def carried_over(self) -> "Tokens":
        """These tokens at the start of the next window."""
        return replace(self, source=self.position, birth=torch.full_like(self.birth, EARLIER))


@dataclass(frozen=True)
class Ownership:
    """Which token stands for each of N things, and where the thing lies from that token."""

    owner: Tensor  # (N,) long
    offset: Tensor  # (N, 3)

    def __getitem__(self, index: slice | Tensor) -> "Ownership":
        return Ownership(self.owner[index], self.offset[index])

    def __add__(self, other: "Ownership") -> "Ownership":
        return Ownership(torch.cat([self.owner, other.owner]), torch.cat([self.offset, other.offset]))

    def then(self, merge: "Ownership") -> "Ownership":
        """The same things, after their owners have been through `merge`."""
        return Ownership(merge.owner[self.owner], self.offset + merge.offset[self.owner])


def merge_births(cells: Tokens) -> tuple[Tokens, Ownership]:
    """Cells merge only with those of their own frame."""
    return _merge(cells, cells.birth[:, None], _voxels(cells.position))


def merge_memory(tokens: Tokens, by_source: bool = True) -> tuple[Tokens, Ownership]:
    """Tokens that began the last window together and ended it together, moving or not."""
    return _merge(tokens, _voxels(tokens.position), *([_voxels(tokens.source)] if by_source else []))


def merge_static(tokens: Tokens, dynamic: Tensor) -> tuple[Tokens, Ownership]:
    """Static tokens of all frames and of memory. Dynamic ones stay apart, and keep their order."""
    return _merge(tokens, (dynamic.cumsum(0) * dynamic)[:, None], _voxels(tokens.position))


def first_members(group: Tensor, count: int) -> Tensor:
    """For each of `count` groups, the index of its first member."""
    members = torch.arange(len(group), device=group.device)
    return group.new_full((count,), len(group)).scatter_reduce_(0, group, members, "amin")


def _voxels(points: Tensor) -> Tensor:
    return (points / VOXEL).round().long()


def _merge(tokens: Tokens, *keys: Tensor) -> tuple[Tokens, Ownership]:
    """Tokens with equal keys become their plain mean, born with the earliest, and placed as the first."""
    group = torch.zeros_like(tokens.birth)
    if not len(tokens):
        return tokens, Ownership(group, tokens.position)
    # A column at a time, which cannot overflow and is far quicker than `unique` over rows.
    for column in torch.cat(keys, 1).T:
        distinct, group = (column * len(tokens) + group).unique(return_inverse=True)
    group = first_members(group, len(distinct)).argsort().argsort()[group]
    sizes = group.bincount()[:, None]

    def mean(values: Tensor) -> Tensor:
        total = values.new_zeros(len(sizes), values.shape[1], dtype=torch.float32)
        return total.index_add_(0, group, values.float()).div_(sizes)

    birth = group.new_zeros(len(sizes)).scatter_reduce_(0, group, tokens.birth, "amin", include_self=False)
    feature = mean(tokens.feature)
    appearance = feature if tokens.appearance is tokens.feature else mean(tokens.appearance)
    merged = Tokens(mean(tokens.position), mean(tokens.source), birth, feature, appearance)
    return merged, Ownership(group, tokens.position - merged.position[group])

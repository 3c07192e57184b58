"""The processes that train together: one alone, or the ranks of a torch process group."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from pseudotrack.configs.student import TrainingSettings

# The others wait while the first rank validates, which may take longer than NCCL's own ten minutes.
PATIENCE = timedelta(hours=2)


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0  # rank 0 validates and writes
    world_size: int = 1

    def mean(self, values: Tensor) -> list[float]:
        if self.world_size > 1:
            dist.all_reduce(values)
        return (values / self.world_size).tolist()

    def any(self, wish: bool) -> bool:
        """Whether any rank wishes it, so that all act on it at the same step."""
        return (
            wish
            if self.world_size == 1
            else self.mean(torch.tensor([float(wish)], device=self.device))[0] > 0
        )

    def sample_numbers(self, first: int, steps: int, settings: TrainingSettings) -> Iterator[range]:
        """This rank's samples for each forward pass. Together the ranks count on from `first` with no gap."""
        batch = settings.batch_size
        for turn in range(self.rank, steps * settings.accumulation * self.world_size, self.world_size):
            yield range(first + turn * batch, first + (turn + 1) * batch)

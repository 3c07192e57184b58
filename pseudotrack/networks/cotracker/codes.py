"""The fixed sinusoid codes for time and place."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pseudotrack.networks.cotracker.config import STRIDE, TRAINING_SIZE


def sinusoid_table(rows: int, width: int, device: torch.device | None = None) -> Tensor:
    """(rows, width): sines, then cosines, of the row's number at geometrically falling frequencies."""
    frequencies = 10_000 ** -(torch.arange(width // 2, dtype=torch.float64, device=device) / (width // 2))
    angles = torch.arange(rows, device=device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1).float()


def time_code(rows: int, width: int, frames: int, device: torch.device) -> Tensor:
    """(frames, width): the table, stretched or squeezed to the clip's length."""
    return F.interpolate(sinusoid_table(rows, width, device).T[None], frames, mode="linear")[0].T


def place_code(cells: Tensor, width: int) -> Tensor:
    """(..., 2) -> (..., width): codes of x and y, interpolated between whole cells of the training size."""
    codes = []
    for position, pixels in zip(cells.unbind(-1), reversed(TRAINING_SIZE), strict=True):
        last = pixels // STRIDE - 1
        table = sinusoid_table(last + 2, width // 2, cells.device)
        position = position.clamp(0, last)
        below = position.long()
        codes.append(torch.lerp(table[below], table[below + 1], position.frac()[..., None]))
    return torch.cat(codes, -1)

"""The released CoWTracker of facebookresearch/cowtracker (with timm 1.0.25), from one query frame.

The size moves to the nearest multiples of 112, so 384 x 512 becomes 336 x 560. On a CPU, give a small
input such as `--frames 4 --size 112 224`. It takes 9 GB of memory.
"""

import sys
from contextlib import redirect_stdout

from torch import Tensor, nn

from benchmarks.official.contest import Official
from pseudotrack.networks.cowtracker.sizes import SIDE_MULTIPLE


def _build() -> nn.Module:
    with redirect_stdout(sys.stderr):
        from cowtracker import CoWTracker

        return CoWTracker()


def _track(network: nn.Module, frames: Tensor, queries: Tensor) -> Tensor:
    _, x, y = queries.long().T
    return network(frames.permute(0, 3, 1, 2).float())["track"][0, :, y, x]


# With xformers installed, its attention has no float32 kernel.
_OPTIONS = {"resolution": "native"}
NETWORKS = {
    "cowtracker": Official(
        _build, _track, _OPTIONS, dense=True, side_multiple=SIDE_MULTIPLE, has_float32_on_gpu=False
    )
}

"""Count the GPU memory of each student's step under bfloat16, without a GPU.

    python -m benchmarks.count_ops.memory [--frames 24 --points 256]

It is what the forward pass keeps for the backward pass, plus 16 bytes a parameter for weights, gradients and
AdamW. Short-lived intermediates, the allocator's slack and CUDA's own half a gigabyte come on top.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.count_ops.fake_cuda import CPU, cpu_as_cuda, fake_cuda, faked, mixed
from benchmarks.work import print_heading, print_row
from pseudotrack.networks.registry import named_architecture

STUDENTS = ("tapnext", "bootstapir", "tapir", "cotracker3_offline")


def count(name: str, frames: int, points: int) -> tuple[int, int, int]:
    """Bytes of the optimiser's state, and of activations without and with checkpointing."""
    network_class = named_architecture(name)
    network = faked(lambda: network_class.build(network_class.named_size()), CPU)
    weights = {StorageWeakRef(each.untyped_storage()) for each in network.parameters()}
    plain: dict[StorageWeakRef, int] = {}
    frugal: dict[StorageWeakRef, int] = {}
    inside, parts = [], [0]

    def note(tensor: Tensor, *tallies: dict[StorageWeakRef, int]) -> Tensor:
        if (key := StorageWeakRef(tensor.untyped_storage())) not in weights:
            for tally in tallies:
                tally[key] = tensor.untyped_storage().nbytes()
        return tensor

    def recomputed(function: Callable, *arguments: Any, use_reentrant: bool) -> Any:
        """A checkpoint keeps its inputs. What it saves inside exists for one part at a time."""
        tree_map_only(Tensor, lambda each: note(each, frugal), tree_leaves(arguments))
        inside.append({})
        result = function(*arguments)
        parts.append(sum(inside.pop().values()))
        return result

    network.checkpointing = True
    clip = torch.empty(1, frames, *network.spec.resolution, 3, dtype=torch.uint8), torch.empty(1, points, 3)
    with (
        mock.patch("pseudotrack.networks.base.checkpoint", recomputed),
        torch.autograd.graph.saved_tensors_hooks(
            lambda each: note(each, plain, inside[-1] if inside else frugal).detach(), lambda each: each
        ),
        mixed(CPU),
    ):
        network(*clip, network.spec.training_iterations)
    state = 16 * sum(each.numel() for each in network.parameters())
    return state, sum(plain.values()), sum(frugal.values()) + max(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("--points", type=int, default=256)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_heading("student", "GB", "with checkpointing")
    for name in STUDENTS:
        with fake_cuda(), cpu_as_cuda():
            state, *activations = count(name, options.frames, options.points)
        print_row(name, *(f"{(state + each) / 1e9:.1f}" for each in activations))


if __name__ == "__main__":
    main()

"""Checkpoints of the `debug` size, for tests that need a CoTracker but not a good one."""

from pathlib import Path

import torch

from pseudotrack.networks.registry import named_architecture
from pseudotrack.networks.student_file import StudentCard, save_student


def debug_network(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network_class = named_architecture(name)
        return network_class(network_class.sizes["debug"])


def debug_checkpoint(name, folder):
    """A file for `load_tracker(name, weights=FILE)`. It tracks at 48 x 64, under the official licence."""
    path = Path(folder) / f"{name}-debug.safetensors"
    if not path.exists():
        save_student(path, debug_network(name), StudentCard((48, 64), "CC-BY-NC-4.0", commercial_use=False))
    return path

"""The goldens, and the generated weights on which the official code made them."""

import json
import os
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

GOLDENS = Path(__file__).parent / "goldens"
full_size = pytest.mark.skipif(
    not os.environ.get("PSEUDOTRACK_FULL_SIZE"), reason="takes up to 6 GB: set PSEUDOTRACK_FULL_SIZE=1"
)


def golden(name):
    return dict(np.load(GOLDENS / f"{name}.npz"))


def tensor_list(model):
    return json.loads((GOLDENS / f"{model}.tensors.json").read_text())


@cache
def seeded_tensors(model):
    """Official names to tensors, without the computed buffers. Shared between tests: do not change them."""
    tensors = {}
    for entry in tensor_list(model):
        if not entry.get("computed"):
            noise = np.random.RandomState(zlib.crc32(entry["name"].encode())).standard_normal(entry["shape"])
            tensors[entry["name"]] = torch.as_tensor(np.float32(noise) * entry["std"] + entry["mean"])
    return tensors


def seeded_checkpoint(model, folder):
    path = Path(folder) / f"{model}.pth"
    if not path.exists():
        torch.save(seeded_tensors(model), path)
    return path

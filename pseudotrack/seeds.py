"""Randomness that depends on the seed and on what is being decided, never on who decides or when."""

import hashlib
import json

import numpy as np


def generator(seed: int, *identity: str | int) -> np.random.Generator:
    """An independent stream for one purpose, such as `generator(seed, clip_key, "queries")`."""
    digest = hashlib.sha256(json.dumps([seed, *identity], default=int).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))

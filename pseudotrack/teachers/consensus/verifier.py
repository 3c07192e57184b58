"""A small network that judges teachers' answers from the evidence, without knowing who gave them.

Its weights are fitted on generated scenes by benchmarks/fit_verifier.py.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from pseudotrack.teachers.consensus.evidence import Evidence

WEIGHTS = Path(__file__).with_name("verifier.safetensors")
RADII = (1, 2, 4, 8, 16)  # pixels at 256 x 256
TIME_GAPS = (1, 3)  # how far along the track each block looks


def judge(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities that a point is visible (T, N) and, if so, that each answer is within each of `RADII`."""
    scores = logits(_fitted(), evidence, np.asarray)
    visibility, closeness = (1 / (1 + np.exp(-each.clip(-20, 20))) for each in scores)
    return visibility, closeness


def logits(
    weights: Mapping[str, Any], evidence: Evidence, array: Callable[[np.ndarray], Any]
) -> tuple[Any, Any]:
    """Shapes (T, N) and (T, N, K, radii). Written so that it runs on NumPy and, for fitting, on torch."""
    agreement = array(evidence.agreement())
    state = (_product(array(evidence.features()), weights["input"]) + weights["input.bias"]).clip(
        0
    )  # (T, N, K, D)
    for block, gap in enumerate(TIME_GAPS):
        views = [state, state[evidence.earlier(gap)], state[evidence.earlier(-gap)], *(agreement @ state)]
        mixed = sum(
            _product(view, matrix) for view, matrix in zip(views, weights[f"{block}.mix"], strict=True)
        )
        state = state + _product((mixed + weights[f"{block}.bias"]).clip(0), weights[f"{block}.out"])
    scores = _product(state, weights["output"]) + weights["output.bias"]
    votes = array(evidence.valid.astype(np.float32))
    return (scores[..., 0] * votes).sum(-1) / votes.sum(-1).clip(1), scores[..., 1:]


def _product(values: Any, matrix: Any) -> Any:
    """`values @ matrix` as one large product, which NumPy does not do by itself."""
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], -1)


@cache
def _fitted() -> dict[str, np.ndarray]:
    return load_file(WEIGHTS)

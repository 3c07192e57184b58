"""Is one tracker better than another? Paired differences over videos, with a bootstrap interval."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pseudotrack.seeds import generator

COMPARED = ("aj", "delta_avg", "oa")
# Five videos all favour the same side of a true tie one time in 16, which no 95% interval may call a win.
FEWEST_VIDEOS = 6
_RESAMPLES = 10_000

VideoScores = Mapping[str, Mapping[str, float]]  # video -> figure -> value


def against_the_first(
    scores: Mapping[str, VideoScores], figures: Collection[str] = COMPARED
) -> list[dict[str, Any]]:
    """Each later tracker's comparison with the first."""
    baseline, *others = scores
    return [
        {"tracker": name, "baseline": baseline, **compare(scores[name], scores[baseline], figures)}
        for name in others
    ]


def compare(
    scores: VideoScores, baseline: VideoScores, figures: Collection[str] = COMPARED
) -> dict[str, dict[str, Any]]:
    """For each figure, `scores` minus `baseline` on the videos that both have."""
    videos = sorted(scores.keys() & baseline.keys())
    return {
        figure: paired_difference(
            np.array([scores[video][figure] - baseline[video][figure] for video in videos])
        )
        for figure in figures
    }


def paired_difference(differences: np.ndarray) -> dict[str, Any]:
    """The mean of per-video differences, its 95% interval (NaN on too few videos) and the verdict."""
    differences = differences[np.isfinite(differences)]
    mean = float(differences.mean()) if len(differences) else np.nan
    margin = _margin(differences) if len(differences) >= FEWEST_VIDEOS else np.nan
    low, high = mean - margin, mean + margin
    verdict = "better" if low > 0 else "worse" if high < 0 else "tie"
    return {"difference": mean, "low": low, "high": high, "videos": len(differences), "verdict": verdict}


def _margin(differences: np.ndarray) -> float:
    """Half the width of the symmetric bootstrap-t interval.

    Plain percentiles of the resampled mean are too narrow on a few videos, and would turn ties into wins.
    """
    count = len(differences)
    spread = differences.std()
    resamples = generator(0, "bootstrap").choice(differences, (_RESAMPLES, count))
    # Resamples of equal values, common when most videos tie, have no spread of their own to divide by.
    spreads = np.maximum(resamples.std(axis=1), max(spread / count, 1e-12))
    studentised = np.abs(resamples.mean(axis=1) - differences.mean()) / spreads
    return float(np.quantile(studentised, 0.95) * spread)

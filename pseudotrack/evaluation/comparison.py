"""Is one tracker better than another? Paired differences, with an interval over videos or over tracks."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pseudotrack.seeds import generator

COMPARED = ("aj", "delta_avg", "oa")
# Five videos all favour the same side of a true tie one time in 16, which no 95% interval may call a win.
MIN_VIDEOS = 6
_RESAMPLES = 10_000

# Student's t at 97.5%, by degrees of freedom. Between these it is nearly linear in their inverse.
_T_QUANTILES = {np.inf: 1.960, 20: 2.086, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1: 12.706}

VideoScores = Mapping[str, Mapping[str, float]]  # video -> figure -> value
LeftOut = Mapping[str, Mapping[str, Sequence[float]]]  # the same, without each group of tracks in turn


def against_the_first(
    scores: Mapping[str, VideoScores],
    figures: Collection[str] = COMPARED,
    left_out: Mapping[str, LeftOut] | None = None,
) -> list[dict[str, Any]]:
    """Each later tracker's comparison with the first."""
    baseline, *others = scores
    return [
        {
            "tracker": name,
            "baseline": baseline,
            **compare(
                scores[name],
                scores[baseline],
                figures,
                (left_out[name], left_out[baseline]) if left_out else None,
            ),
        }
        for name in others
    ]


def compare(
    scores: VideoScores,
    baseline: VideoScores,
    figures: Collection[str] = COMPARED,
    left_out: tuple[LeftOut, LeftOut] | None = None,
) -> dict[str, dict[str, Any]]:
    """For each figure, `scores` minus `baseline` on the videos that both have.

    With the `left_out` of both, too few videos still get an interval, which speaks only for those videos.
    """
    videos, result = sorted(scores.keys() & baseline.keys()), {}
    for figure in figures:
        differences = np.array([scores[video][figure] - baseline[video][figure] for video in videos])
        result[figure] = paired = paired_difference(differences)
        if left_out and 0 < paired["videos"] < MIN_VIDEOS:
            ours, theirs = left_out
            used = [video for video, each in zip(videos, differences, strict=True) if np.isfinite(each)]
            margin = _jackknife_margin(
                [
                    np.array(ours[video][figure], float) - np.array(theirs[video][figure], float)
                    for video in used
                ]
            )
            if np.isfinite(margin):
                paired |= _interval(paired["difference"], margin) | {"over": "tracks"}
    return result


def has_interval(paired: Mapping[str, Any]) -> bool:
    return paired["low"] is not None and bool(np.isfinite(paired["low"]))  # JSON has null for NaN


def limits_of(change: Mapping[str, Any]) -> str | None:
    """A sentence for comparisons whose intervals are not over videos."""
    if any(change[figure].get("over") == "tracks" for figure in COMPARED if figure in change):
        return f"With under {MIN_VIDEOS} videos, intervals are over tracks and apply only to these videos."
    return None


def paired_difference(differences: np.ndarray) -> dict[str, Any]:
    """The mean of per-video differences, its 95% interval (NaN on too few videos) and the verdict."""
    differences = differences[np.isfinite(differences)]
    mean = float(differences.mean()) if len(differences) else np.nan
    margin = _margin(differences) if len(differences) >= MIN_VIDEOS else np.nan
    return {"difference": mean, **_interval(mean, margin), "videos": len(differences)}


def _interval(mean: float, margin: float) -> dict[str, Any]:
    low, high = mean - margin, mean + margin
    return {"low": low, "high": high, "verdict": "better" if low > 0 else "worse" if high < 0 else "tie"}


def _jackknife_margin(videos: list[np.ndarray]) -> float:
    """Half the width of a t interval for the mean of videos, from their values without each group in turn."""
    videos = [values[np.isfinite(values)] for values in videos]
    freedom = np.array([len(values) - 1 for values in videos])
    if freedom.min() < 1:
        return np.nan
    variances = freedom * np.array([values.var() for values in videos])
    if not variances.any():
        return 0.0
    inverse_freedom = (variances**2 / freedom).sum() / variances.sum() ** 2  # Welch and Satterthwaite's
    quantile = np.interp(inverse_freedom, [1 / each for each in _T_QUANTILES], list(_T_QUANTILES.values()))
    return float(quantile * np.sqrt(variances.sum()) / len(videos))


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

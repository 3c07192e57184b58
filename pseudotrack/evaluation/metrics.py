"""The TAP-Vid metrics (Doersch et al., 2022) of one video, and the queries on which they are taken."""

from collections.abc import Mapping

import numpy as np

MODES = ("first", "strided")
SCORING_SIZE = (256, 256)
THRESHOLDS = (1, 2, 4, 8, 16)  # pixels at the scoring size
QUERY_STRIDE = 5


def choose_queries(visible: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The frame and the track of each query, from the true visibility (T, N)."""
    if mode == "first":
        tracks = np.flatnonzero(visible.any(axis=0))
        return visible.argmax(axis=0)[tracks], tracks
    strides, tracks = np.nonzero(visible[::QUERY_STRIDE])
    return strides * QUERY_STRIDE, tracks


def scored_entries(query_frames: np.ndarray, frame_count: int, mode: str) -> np.ndarray:
    """Which entries (T, N) count: those after the query in `first` mode, else all but the query's own."""
    frames = np.arange(frame_count)[:, None]
    return frames > query_frames if mode == "first" else frames != query_frames


def tapvid_metrics(
    true_xy: np.ndarray, true_visible: np.ndarray, xy: np.ndarray, visible: np.ndarray, scored: np.ndarray
) -> dict[str, float]:
    """Fractions under the benchmark's names. Positions are (T, N, 2) at the scoring size, flags (T, N)."""
    within = {threshold: close(xy, true_xy, threshold) for threshold in THRESHOLDS}
    return threshold_metrics(within, true_visible, visible, scored)


def threshold_metrics(
    within: Mapping[int, np.ndarray], true_visible: np.ndarray, visible: np.ndarray, scored: np.ndarray
) -> dict[str, float]:
    """The same, given which entries (T, N) are close enough at each of `THRESHOLDS`."""
    seen, claimed = true_visible & scored, visible & scored
    metrics = {"occlusion_accuracy": share(visible == true_visible, scored)}
    for threshold in THRESHOLDS:
        hit = within[threshold] & seen
        metrics[f"pts_within_{threshold}"] = share(hit, seen)
        metrics[f"jaccard_{threshold}"] = _ratio((hit & claimed).sum(), seen.sum() + (claimed & ~hit).sum())
    for average, name in (("average_jaccard", "jaccard"), ("average_pts_within_thresh", "pts_within")):
        metrics[average] = sum(metrics[f"{name}_{threshold}"] for threshold in THRESHOLDS) / len(THRESHOLDS)
    return metrics


def close(xy: np.ndarray, true_xy: np.ndarray, threshold: float) -> np.ndarray:
    return np.square(xy - true_xy).sum(axis=-1) < threshold**2


def share(condition: np.ndarray, among: np.ndarray) -> float:
    """The fraction of `among` for which `condition` holds; NaN if there are none."""
    return _ratio((condition & among).sum(), among.sum())


def _ratio(count: int, total: int) -> float:
    return float(count / total) if total else float("nan")

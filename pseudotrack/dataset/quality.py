"""Figures by which labels can be judged, and clips selected, without any ground truth."""

import numpy as np

from pseudotrack.dataset.sample import Sample

AGREEMENT_PIXELS = 4.0
_LASTING_FRAMES = 5


def agreement(sample: Sample) -> np.ndarray:
    """(teachers, T, N): the share of the other teachers that see the point within 4 px of this one.

    NaN where this teacher does not see the point, and throughout if it is the only one.
    """
    xy = np.stack([tracks.xy for tracks in sample.labels.values()])
    visible = np.stack([tracks.visible for tracks in sample.labels.values()])
    if len(xy) < 2:
        return np.full(visible.shape, np.nan, np.float32)
    close = np.linalg.norm(xy[:, None] - xy[None], axis=-1) < AGREEMENT_PIXELS
    others = (close & visible[None]).sum(axis=1) - 1
    return np.where(visible, others / (len(xy) - 1), np.nan).astype(np.float32)


def lasting_agreement(sample: Sample) -> float:
    """The mean agreement some frames from the query, where only footage keeps it up. NaN without evidence."""
    later = np.abs(np.arange(len(sample.frames))[:, None] - sample.queries[:, 0]) >= _LASTING_FRAMES
    if len(sample.labels) < 2 or not later.any():
        return np.nan
    agreed = agreement(sample)[:, later]
    return float(np.nansum(agreed) / max(1, np.isfinite(agreed).sum()))


def clip_figures(sample: Sample) -> dict[str, float | None]:
    """The index's quality columns. None stands for a figure that the clip has no evidence for."""
    xy = np.stack([tracks.xy for tracks in sample.labels.values()])
    visible = np.stack([tracks.visible for tracks in sample.labels.values()])
    steps = np.linalg.norm(np.diff(xy, axis=1), axis=-1)[visible[:, 1:] & visible[:, :-1]]
    # Teachers agree in the query's own frame by construction.
    tracked = np.arange(xy.shape[1])[:, None] != sample.queries[:, 0]
    agreed = agreement(sample)[:, tracked]
    agreed = agreed[np.isfinite(agreed)]
    misses = np.concatenate([[], *sample.cycle_errors.values()])
    misses = misses[np.isfinite(misses)]
    return {
        "motion": float(steps.mean()) if steps.size else None,
        "visible_share": float(visible.mean()),
        "agreement": float(agreed.mean()) if agreed.size else None,
        "cycle_error": float(np.median(misses)) if misses.size else None,
    }

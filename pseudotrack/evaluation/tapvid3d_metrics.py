"""The TAPVid-3D metrics (Koppula et al., 2024) of one clip. Every frame counts, the query's too."""

import numpy as np

from pseudotrack.evaluation.metrics import THRESHOLDS, threshold_metrics
from pseudotrack.tracks import Size

SCALINGS = ("median", "per_trajectory", "none")
_SHORT_SIDE = 256  # thresholds are in pixels of an image of this size
_FIXED_RADII = dict(zip(THRESHOLDS, (0.01, 0.04, 0.16, 0.64, 2.56), strict=True))  # metres


def tapvid3d_metrics(
    true_xyz: np.ndarray,
    true_visible: np.ndarray,
    xyz: np.ndarray,
    visible: np.ndarray,
    query_frames: np.ndarray,
    focal_lengths: np.ndarray,
    size: Size,
    scaling: str = "median",
    fixed_radii: bool = False,
) -> dict[str, float]:
    """Fractions under the benchmark's names. Positions are (T, N, 3), in each frame's own camera."""
    if scaling == "median":
        both = true_visible & visible & np.isfinite(xyz).all(-1)
        true_length, length = (np.linalg.norm(each[both], axis=-1) for each in (true_xyz, xyz))
        xyz = xyz * (np.median(true_length) / max(np.median(length), 1e-12) if both.any() else 1)
    elif scaling == "per_trajectory":
        own = query_frames, np.arange(len(query_frames)), 2
        xyz = xyz * (np.maximum(true_xyz[own], 1e-12) / np.maximum(xyz[own], 1e-12))[:, None]

    pixel = true_xyz[..., 2] / (np.sqrt(np.prod(focal_lengths)) * _SHORT_SIDE / min(size))
    radii = _FIXED_RADII if fixed_radii else {threshold: threshold * pixel for threshold in THRESHOLDS}
    error = np.square(xyz - true_xyz).sum(-1)
    within = {threshold: error < np.square(radius) for threshold, radius in radii.items()}
    return threshold_metrics(within, true_visible, visible, np.ones_like(visible))

"""One track between two keyframes, from the track that leaves each of them."""

import numpy as np

from pseudotrack.tracks import Size, Tracks, inside

# All in pixels at 256 x 256.
_NOISE = 2  # a miss below this is the click's and the tracker's jitter
_DRIFT = 3  # a miss up to about this built up slowly, and can be taken back out
_APART = 10  # tracks this far apart follow different things, and the place between them is neither
_HALF_CONFIDENCE = 8
_MAX_SHARPNESS = 4


def error_scale(size: Size) -> np.ndarray:
    """What brings x and y to the 256 x 256 at which errors are measured."""
    return 256 / np.array(size[::-1])


def joined(forward: Tracks, backward: Tracks, size: Size) -> Tracks:
    """Both are (T, 1). Each is trusted by how near it ends to where the other began."""
    scale, along = error_scale(size), np.linspace(0, 1, len(forward.xy))[:, None]
    line = forward.xy[0] + along[..., None] * (backward.xy[-1] - forward.xy[0])
    sides, progress = (forward, backward), np.stack([along, 1 - along])
    answered = np.stack([each.valid & np.isfinite(each.xy).all(-1) for each in sides])
    xy = np.where(answered[..., None], [each.xy for each in sides], line)
    sure = np.nan_to_num([each.confidence for each in sides]) * answered

    offsets = np.stack([xy[1, -1] - xy[0, -1], xy[0, 0] - xy[1, 0]])[:, None]
    miss = np.linalg.norm(offsets * scale, axis=-1)
    miss[~answered[[0, 1], [-1, 0]][:, None]] = 256  # it gave up on the way
    xy = xy + offsets * (progress / (1 + (miss / _DRIFT) ** 2))[..., None]
    apart = np.linalg.norm((xy[0] - xy[1]) * scale, axis=-1)

    trust = (1 - progress) / (_NOISE + miss * progress) * (sure + 0.01) ** 2 * np.where(answered, 1, 1e-6)
    weights = (trust / trust.max(axis=0)) ** (1 + _MAX_SHARPNESS * apart**2 / (apart**2 + _APART**2))
    weights /= weights.sum(axis=0)

    doubt = ((weights * miss * progress).sum(axis=0) + apart * progress.min(axis=0)) / 2
    confidence = (weights * sure).sum(axis=0) / (1 + (doubt / _HALF_CONFIDENCE) ** 2)
    position = (weights[..., None] * xy).sum(axis=0).astype(np.float32)
    visibility = (weights * answered * np.nan_to_num([each.visibility for each in sides])).sum(axis=0)
    visible = (weights * answered * [each.visible for each in sides]).sum(axis=0) > 0.5
    return Tracks(
        position,
        visibility.astype(np.float32),
        confidence.astype(np.float32),
        visible & inside(position, size, 1),
        np.ones_like(visible),
    )

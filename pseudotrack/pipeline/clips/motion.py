"""How fast things move, so that footage is not thinned beyond what a tracker can follow."""

import cv2
import numpy as np

_NOISE = 4  # grey levels, after blurring
_CORNERS = 4, 64  # the fewest that count as motion, and the most that are followed


def speed_between(frame: np.ndarray, following: np.ndarray) -> float:
    """Pixels by which most of what moves has moved between two RGB frames, however much else stands still."""
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (frame, following))
    changed = cv2.absdiff(cv2.blur(first, (3, 3)), cv2.blur(second, (3, 3))) > _NOISE
    corners = cv2.goodFeaturesToTrack(first, _CORNERS[1], 0.01, 4, mask=changed.view(np.uint8))
    if corners is None:
        return 0.0
    there, _, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy())
    back, _, _ = cv2.calcOpticalFlowPyrLK(second, first, there, there.copy())
    returned = np.linalg.norm(back - corners, axis=-1) < 0.5
    distances = np.linalg.norm(there - corners, axis=-1)[returned]
    return float(np.quantile(distances, 0.75)) if len(distances) >= _CORNERS[0] else 0.0

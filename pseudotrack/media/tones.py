"""Pictures with more range than a screen has: HDR video, and the deep images of scientific cameras."""

from collections.abc import Iterable
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

_REFERENCE_WHITE = 203  # nits, from ITU-R BT.2408
_KNEE = 0.3  # share of reference white up to which light is left as it is
_LUMINANCE_2020 = np.array([[0.2627, 0.6780, 0.0593]])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_map(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """HLG or PQ (H, W, 3) uint16 as BT.709 uint8, with highlights rolled off.

    FFmpeg's scaler can do this too, but spends seconds on a table for every video and size.
    """
    light = _linear_light(transfer).take(signal)
    if transfer == ColorTrc.ARIB_STD_B67:  # HLG holds scene light: show it as a 1,000-nit display does
        light *= cv2.pow(cv2.transform(light, _LUMINANCE_2020), 0.2)[..., None] * (1000 / _REFERENCE_WHITE)
    if primaries != ColorPrimaries.BT709:
        light = np.maximum(cv2.transform(light, _BT2020_TO_BT709), 0)
    # One gain for the three channels keeps the hue.
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    over = peak - _KNEE
    light *= ((_KNEE + (1 - _KNEE) * over / (over + 1 - _KNEE)) / peak)[..., None]
    return cv2.convertScaleAbs(cv2.pow(light, 1 / 2.4), alpha=255)


@cache
def _linear_light(transfer: int) -> np.ndarray:
    """The curves of ITU-R BT.2100, for each 16-bit code."""
    code = np.linspace(0, 1, 2**16)
    if transfer == ColorTrc.ARIB_STD_B67:
        light = np.where(
            code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    else:
        root = code ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light *= 10_000 / _REFERENCE_WHITE
    return light.astype(np.float32)


def is_sensor_data(frame: av.VideoFrame) -> bool:
    """Deep grey or 16-bit RGB, whose format says nothing of where black and white are."""
    bits, grey = frame.format.components[0].bits, frame.format.name.startswith("gray")
    return not is_hdr(frame) and (bits > 8 if grey else bits == 16 and frame.format.is_rgb)


def used_range(images: Iterable[np.ndarray]) -> tuple[float, float]:
    """The values to show as black and white. Integers that fill half their range are left as they are."""
    low, high, whole = np.inf, -np.inf, False
    for image in images:
        smooth = cv2.medianBlur(image, 3)  # without hot and dead pixels
        low, high, whole = (
            min(low, float(smooth.min())),
            max(high, float(smooth.max())),
            image.dtype == np.uint16,
        )
    return (
        (low, high) if high > low and not (whole and high - low >= 2**15) else (0, 2**16 - 1 if whole else 1)
    )


def stretch(image: np.ndarray, low: float, high: float) -> np.ndarray:
    """Grey or RGB of any depth as (H, W, 3) uint8."""
    shown = np.clip((image.astype(np.float32) - low) * (255 / (high - low)) + 0.5, 0, 255).astype(np.uint8)
    return shown if shown.ndim == 3 else cv2.cvtColor(shown, cv2.COLOR_GRAY2RGB)

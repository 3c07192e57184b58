"""Clips packed for the page's player: one JPEG of all frames, and tracks as 16-bit numbers.

That needs no video codec in the browser, and keeps tracks and frames exactly in step.
"""

import base64
import json
import math
from collections.abc import Mapping
from itertools import islice
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from pseudotrack.dataset.sample import Sample
from pseudotrack.report.markup import Content, quoted, tag
from pseudotrack.seeds import generator
from pseudotrack.tracks import Size, Tracks, rescale

# These hold a player under 0.9 MB, whatever the clip.
_JPEG_BYTES = 520_000
_POSITIONS = 16_000
_MAX_FRAMES, _MAX_POINTS, _MAX_PANELS = 48, 160, 6
_MAX_SIDE = 448
_CANVAS_SIDE = 720  # at least, so that dots are sharp on a small picture
_SUBPIXELS = 8


def player(
    sample: Sample,
    queries: np.ndarray,
    panels: Mapping[str, Tracks],
    facts: Content = None,
    agreement: np.ndarray | None = None,
) -> Element:
    """A card with one panel for each set of tracks. `agreement` (panels, T, N) is 0 where disputed."""
    shown = slice(None, None, math.ceil(len(sample.frames) / _MAX_FRAMES))
    frames, panels = sample.frames[shown], dict(islice(panels.items(), _MAX_PANELS))
    count = min(_MAX_POINTS, _POSITIONS // (len(frames) * len(panels)))
    points = generator(0, "report", sample.key).permutation(len(queries))[:count]
    jpeg, size, columns = _sheet(frames)
    zoom = math.ceil(_CANVAS_SIDE / max(size))

    figures = []
    for slot, (name, tracks) in enumerate(panels.items()):
        disputed = np.zeros_like(tracks.visible) if agreement is None else agreement[slot] == 0
        packed = _packed(tracks[shown][:, points], disputed[shown][:, points], frames.shape[1:3], size)
        canvas = tag("canvas", width=zoom * size[1], height=zoom * size[0], data_tracks=packed, role="img")
        canvas.set("aria-label", "A clip with its tracks")
        figures.append(tag("figure", canvas, tag("figcaption", quoted(name))))
    layout = {
        "frames": len(frames),
        "columns": columns,
        "zoom": zoom,
        "subpixels": _SUBPIXELS,
        "hues": np.rint(queries[points, 1:] @ (60, 240) / frames.shape[1]).astype(int).tolist(),
    }
    controls = tag(
        "div.controls",
        tag("button", "Pause", type="button"),
        tag("input", type="range", min=0, max=len(frames) - 1, value=0, aria_label="Frame"),
        tag("output"),
    )
    name = sample.source.rpartition("/")[2]
    times = f"{sample.timestamps[0]:.1f} to {sample.timestamps[-1]:.1f} s"
    return tag(
        f"article.card.player.panels-{min(len(panels), 3)}",
        tag("h4", quoted(name), tag("span", times)),
        tag("div.panels", *figures),
        controls,
        tag("p.facts", facts),
        tag("details", tag("summary", "Source"), quoted(sample.source), tag("br"), quoted(sample.key)),
        tag("img", src=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", alt="", hidden=""),
        data_layout=json.dumps(layout),
    )


def _sheet(frames: np.ndarray) -> tuple[bytes, Size, int]:
    """The frames in rows as one JPEG, the size that they have in it, and its number of columns."""
    columns = math.ceil(math.sqrt(len(frames)))
    factor = min(1, _MAX_SIDE / max(frames.shape[1:3]))
    while True:
        height, width = (max(1, round(side * factor)) for side in frames.shape[1:3])
        sheet = np.zeros((math.ceil(len(frames) / columns), height, columns, width, 3), np.uint8)
        for t, frame in enumerate(frames):
            small = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
            sheet[t // columns, :, t % columns] = small[..., ::-1]
        _, jpeg = cv2.imencode(".jpg", sheet.reshape(-1, columns * width, 3), (cv2.IMWRITE_JPEG_QUALITY, 75))
        if len(jpeg) <= _JPEG_BYTES:
            return jpeg.tobytes(), (height, width), columns
        factor *= 0.95 * math.sqrt(_JPEG_BYTES / len(jpeg))


def _packed(tracks: Tracks, disputed: np.ndarray, source: Size, size: Size) -> str:
    """(T, N, 4): x and y from the picture's corner, confidence in percent, and the state of player.js."""
    xy = (rescale(tracks.xy, source, size) + 0.5) * _SUBPIXELS
    known = tracks.valid & (np.abs(xy) < 2**15 - 1).all(-1)
    state = known * (1 + tracks.visible * (1 + disputed))
    values = np.dstack([np.where(known[..., None], xy, 0), 100 * np.nan_to_num(tracks.confidence), state])
    return base64.b64encode(np.rint(values).astype("<i2").tobytes()).decode()

"""Training clips from the CoTracker3 Kubric data set: `ID/frames/*` and `ID/ID.npy` for each sequence."""

import io

import cv2
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.pickles import load_npy
from pseudotrack.scenes import Scene
from pseudotrack.scenes.rendering import photograph
from pseudotrack.tracks import Size, rescale

_ATTEMPTS = 20
_FARTHEST = 1000  # pixels from the centre; tracks that pass behind the camera go much further
_MAX_ZOOM = 1.3


class Kubric:
    """A folder of unpacked sequences. Threads may share it, and it can be pickled."""

    def __init__(self, url: storage.Url) -> None:
        self.url = storage.absolute(url)
        entries = storage.listing(url).items()
        self.sequences = sorted(
            name for name, entry in entries if entry["type"] == "directory" and not name.startswith(".")
        )
        if not self.sequences:
            raise UsageError(
                f"{storage.redact(url)} holds no Kubric sequences. Unpack the archives, so that each gives "
                "a folder ID with ID/frames and ID/ID.npy."
            )
        self._sequence(self.sequences[0])

    def scene(
        self, rng: np.random.Generator, frames: int, size: Size, points: int, skip_frames: bool = True
    ) -> Scene:
        """A random, augmented span of a random sequence. With `skip_frames` its frame step is random too."""
        for _ in range(_ATTEMPTS):
            files, xy, visible = self._sequence(self.sequences[rng.integers(len(self.sequences))])
            if len(files) < frames:
                continue
            step = rng.integers(len(files) // frames) + 1 if skip_frames else 1
            times = rng.integers(len(files) - (frames - 1) * step) + step * np.arange(frames)
            video, xy = _filmed(rng, [_image(files[t]) for t in times], xy[times], size)
            offset = np.abs(xy - (np.array(size[::-1]) - 1) / 2)
            in_view = (offset <= np.array(size[::-1]) / 2).all(-1)
            visible = visible[times] & in_view & ~_erase(rng, video, xy)
            usable = visible[[0, frames // 2, -1]].any(0) & (offset < _FARTHEST + max(size)).all((0, 2))
            if usable.any():
                photograph(rng, video, times)
                chosen = np.resize(rng.permutation(np.flatnonzero(usable)), points)
                return _with_queries(rng, video, xy[:, chosen], visible[:, chosen])
        raise UsageError(
            f"No sequence in {storage.redact(self.url)} gave {frames} frames with a visible point."
        )

    def _sequence(self, name: str) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Its images' URLs, positions (T, N, 2) and visibility (T, N)."""
        folder, url = storage.join(self.url, name, "frames"), storage.join(self.url, name, f"{name}.npy")
        files = [storage.join(folder, file) for file in sorted(storage.listing(folder)) if file[0] != "."]
        try:
            labels = load_npy(io.BytesIO(storage.read_bytes(url)), url).item()
            # The array called `visibility` is true where a point is occluded.
            xy, occluded = np.asarray(labels["coords"], np.float32), np.asarray(labels["visibility"], bool)
        except UsageError:
            raise
        except (OSError, KeyError, TypeError, ValueError, AttributeError):
            raise UsageError(f"{storage.redact(url)} must hold Kubric's coords and visibility.") from None
        if xy.shape[1:] != (len(files), 2) or occluded.shape != xy.shape[:2]:
            raise UsageError(
                f"{storage.redact(url)} has coords {xy.shape} and visibility {occluded.shape}, but for its "
                f"{len(files)} frames they must be (N, {len(files)}, 2) and (N, {len(files)})."
            )
        # Kubric measures from the corner of the first pixel.
        return files, xy.swapaxes(0, 1) - 0.5, ~occluded.T


def _image(url: str) -> np.ndarray:
    data = storage.read_bytes(url)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if image is None:
        raise UsageError(f"{storage.redact(url)} is not a whole image.")
    return image


def _filmed(
    rng: np.random.Generator, images: list[np.ndarray], xy: np.ndarray, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Frames of `size` and positions in them, through a view that may be mirrored, and drifts and zooms."""
    source, sides = images[0].shape[:2], np.array(size[::-1])
    height, width = (round(side * max(np.divide(size, source)) * _MAX_ZOOM) for side in source)
    frames = np.arange(len(images))[:, None]
    drift = (1 + np.sin(frames * rng.normal(0, 0.08, 3) + rng.uniform(0, 7, 3))) / 2  # (T, 3) in 0..1
    zoom = _MAX_ZOOM ** -drift[:, :1]
    shift = drift[:, 1:] * (sides - 1 - zoom * (width - 1, height - 1))
    mirrored = rng.random(2) < 0.5
    scale, shift = np.where(mirrored, -zoom, zoom), np.where(mirrored, sides - 1 - shift, shift)
    video = np.empty((len(images), *size, 3), np.uint8)
    for t, image in enumerate(images):
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        view = np.column_stack([np.diag(scale[t]), shift[t]])
        cv2.warpAffine(image, view, size[::-1], video[t], borderMode=cv2.BORDER_REPLICATE)
    return video, (rescale(xy, source, (height, width)) * scale[:, None] + shift[:, None]).astype(np.float32)


def _erase(rng: np.random.Generator, video: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Blank out rectangles in half of the frames after the first. Returns which points (T, N) they hide."""
    hidden = np.zeros(xy.shape[:2], bool)
    sides = np.array(video.shape[2:0:-1])
    for t in 1 + np.flatnonzero(rng.random(len(video) - 1) < 0.5):
        for _ in range(rng.integers(1, 11)):
            start = rng.integers(sides)
            stop = start + 2 + rng.integers(1 + sides // 5)
            patch = video[t, start[1] : stop[1], start[0] : stop[0]]
            patch[:] = cv2.mean(patch)[:3]
            hidden[t] |= ((xy[t] >= start - 0.5) & (xy[t] < stop - 0.5)).all(-1)
    return hidden


def _with_queries(rng: np.random.Generator, video: np.ndarray, xy: np.ndarray, visible: np.ndarray) -> Scene:
    """Half of the points are queried where they first show, and the rest at any visible frame."""
    anywhere = (visible * (1 + rng.random(visible.shape))).argmax(0)
    t = np.where(rng.random(len(anywhere)) < 0.5, visible.argmax(0), anywhere)
    return Scene(video, xy, visible, np.column_stack([t, xy[t, np.arange(len(t))]]).astype(np.float32))

"""Cuts clips from an open video. A frame is decoded and resized once, however many clips hold it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import av
import numpy as np

from pseudotrack.media.video import Video
from pseudotrack.pipeline import curation
from pseudotrack.pipeline.framing import Timing
from pseudotrack.tracks import Size

TOO_SHORT = "too short"
_PATIENCE = 4  # clip lengths that a clip looks through for a usable run
_MOST_DISTORTION = 1.5  # of a frame whose size differs from the first's; broadcasts reach 1.33 harmlessly


class Picture(NamedTuple):
    seconds: float
    crop: np.ndarray  # (H, W, 3) uint8
    thumbnail: np.ndarray  # of the whole frame


@dataclass
class Draft:
    """A clip in the making. It gathers frames from its start on, and moves past what spoils them."""

    timing: Timing
    window: tuple[slice, slice]  # the crop, in the resized frame
    curate: bool
    pictures: list[Picture] = field(default_factory=list)
    longest: list[Picture] = field(default_factory=list)  # the longest sound run so far
    reason: str = TOO_SHORT  # why that is not a whole clip
    seen: int = 0

    @property
    def is_whole(self) -> bool:
        return len(self.longest) == self.timing.length

    @property
    def is_done(self) -> bool:
        return self.is_whole or self.seen >= _PATIENCE * self.timing.length

    def wants(self, seconds: float, fps: float) -> bool:
        """Steps are measured in time, so they hold where the frame rate varies."""
        step = self.timing.step
        return step == 1 or not self.pictures or (seconds - self.pictures[-1].seconds) * fps > step - 0.5

    def add(self, seconds: float, frame: np.ndarray, thumbnail: np.ndarray) -> None:
        self.seen += 1
        self.pictures.append(Picture(seconds, frame[self.window].copy(), thumbnail))
        if len(self.pictures) == self.timing.length:
            self._review()

    def interrupt(self, reason: str | None = None) -> None:
        """What comes next does not follow on from what has been gathered."""
        while len(self.pictures) > max(1, len(self.longest)):
            self._review()
        self.pictures = []
        self.reason = reason or self.reason

    def _review(self) -> None:
        """Keep the sound run at the front if it is the longest yet, and go on after the flaw that ends it."""
        _, crops, thumbnails = zip(*self.pictures, strict=True)
        flaw = curation.find_flaw(crops, thumbnails) if self.curate else None
        self.longest = max(self.longest, self.pictures[: flaw.begin if flaw else None], key=len)
        self.pictures = self.pictures[flaw.end :] if flaw else []
        self.reason = flaw.reason if flaw else self.reason


def fill(drafts: Sequence[Draft], video: Video, resized: Size) -> None:
    """One pass through the video, which seeks over whatever lies between the drafts."""
    waiting = deque(sorted(drafts, key=lambda draft: draft.timing.start))
    while waiting:
        active = [waiting.popleft()]
        layout = None
        for seconds, frame in video.decode(active[0].timing.start):
            while waiting and waiting[0].timing.start <= seconds:
                active.append(waiting.popleft())
            previous, layout = layout, frame and (frame.height, frame.width)
            unfit = frame is None or _is_distorted(frame, video.stored_size)
            if unfit or previous not in (None, layout):
                for draft in active:
                    draft.interrupt("damaged" if frame is None else "size change")
                    draft.seen += 1
            takers = [] if unfit else [draft for draft in active if draft.wants(seconds, video.fps)]
            if frame and takers:
                image = video.rgb(frame, resized)
                thumbnail = curation.thumbnail(image)
                for draft in takers:
                    draft.add(seconds, image, thumbnail)
            for draft in active:
                if draft.is_done:
                    draft.interrupt()
            active = [draft for draft in active if not draft.is_done]
            if not active:
                break
        for draft in active:
            draft.interrupt()


def _is_distorted(frame: av.VideoFrame, first: Size) -> bool:
    stretch = (frame.width / frame.height) / (first[1] / first[0])
    return not 1 / _MOST_DISTORTION < stretch < _MOST_DISTORTION

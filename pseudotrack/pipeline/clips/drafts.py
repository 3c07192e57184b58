"""Cuts clips from an open video. A frame is decoded and resized once, however many clips hold it."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import av
import numpy as np

from pseudotrack.configs.clips import ClipSettings
from pseudotrack.media.video import Video
from pseudotrack.pipeline.clips import curation
from pseudotrack.pipeline.clips.framing import Timing
from pseudotrack.pipeline.clips.motion import speed_between
from pseudotrack.pipeline.clips.shots import FADE_MARGIN, LIGHT_MARGIN, Flaw
from pseudotrack.tracks import Size

TOO_SHORT = "too short"
_PATIENCE = 4  # clip lengths that a clip looks through for a usable run
_MEASURE_EVERY = 6  # pictures between measurements of motion
_MAX_DISTORTION = 1.5  # of a frame whose size differs from the first's; broadcasts reach 1.33 harmlessly


class Picture(NamedTuple):
    seconds: float
    crop: np.ndarray  # (H, W, 3) uint8
    thumbnail: np.ndarray  # of the whole frame


class Draft:
    """A clip in the making. It gathers frames from its start on, and moves past what spoils them."""

    def __init__(
        self,
        timing: Timing,
        fps: float,
        window: tuple[slice, slice],
        settings: ClipSettings,
        allow_light: bool,
    ) -> None:
        self.timing, self.step = timing, timing.step  # as drawn, and as motion allows
        self._length, self._fps = timing.length, fps
        self._curate, self._allow_light = settings.curate, allow_light
        self._max_motion = settings.max_motion if settings.step == "time" else None
        self.window = window  # the crop, in the resized frame
        self.longest: list[Picture] = []  # the longest sound run so far
        self.reason = TOO_SHORT  # why that is not a whole clip
        self.met_a_fade = False
        self._pictures: list[Picture] = []
        self._seen = 0
        self._measures_next = False  # the frame right after the last picture, against that picture
        # A few frames before and after the clip are looked at too.
        self._margin = (LIGHT_MARGIN if allow_light else FADE_MARGIN) if self._curate else 0
        self._lead = min(self._margin, timing.first // timing.step)
        # Half a frame early, since containers round their timestamps.
        self.start = max(0.0, (timing.first - self._lead * timing.step - 0.5) / fps)

    @property
    def is_whole(self) -> bool:
        return len(self.longest) == self._length

    @property
    def is_done(self) -> bool:
        return self.is_whole or self._seen >= _PATIENCE * (self._length + self._margin)

    def wants(self, seconds: float) -> bool:
        return self._measures_next or self._is_due(seconds)

    def add(self, seconds: float, frame: np.ndarray, thumbnail: np.ndarray) -> None:
        if self._measures_next:
            self._follow_motion(frame[self.window])
        if not self._is_due(seconds):
            return
        self._seen += 1
        self._pictures.append(Picture(seconds, frame[self.window].copy(), thumbnail))
        if len(self._pictures) == self._lead + self._length + self._margin:
            self._review()
        self._measures_next = self.step > 1 and len(self._pictures) % _MEASURE_EVERY == 1

    def interrupt(self, reason: str | None = None) -> None:
        """What comes next does not follow on from what has been gathered."""
        while not self.is_whole and len(self._pictures) > max(1, len(self.longest)):
            self._review()
        self._pictures, self._measures_next = [], False
        self._seen += 1
        self.reason = reason or self.reason

    def _is_due(self, seconds: float) -> bool:
        """Steps are measured in time, so they hold where the frame rate varies."""
        if self.step == 1 or not self._pictures:
            return True
        return (seconds - self._pictures[-1].seconds) * self._fps > self.step - 0.5

    def _follow_motion(self, following: np.ndarray) -> None:
        """Where things would move too far in a step, begin again from the last picture with a smaller one."""
        self._measures_next = False
        if self._max_motion:
            motion = speed_between(self._pictures[-1].crop, following) * self.step
            if motion > self._max_motion:
                self.step = max(1, int(self.step * self._max_motion / motion))
                self._pictures = self._pictures[-1:]

    def _review(self) -> None:
        """Keep the sound run at the front if it is the longest yet, and go on after the flaw that ends it."""
        _, crops, thumbnails = zip(*self._pictures, strict=True)
        flaw = curation.find_flaw(crops, thumbnails, self._allow_light) if self._curate else None
        sound = flaw.begin if flaw else len(crops)
        first = max(0, min(self._lead, sound - self._length))
        run = slice(first, min(sound, first + self._length))
        if self._curate and len(crops[run]) > 1 and curation.is_frozen(crops[run]):
            flaw = Flaw("frozen", 0, flaw.end if flaw else (sound + 1) // 2)
        else:
            self.longest = max(self.longest, self._pictures[run], key=len)
        self._pictures = self._pictures[flaw.end :] if flaw else []
        if flaw:
            self.reason, self._lead = flaw.reason, self._margin
            self.met_a_fade |= flaw.reason == "fade"


def fill(drafts: Sequence[Draft], video: Video, resized: Size) -> None:
    """One pass through the video, which seeks over whatever lies between the drafts."""
    waiting = deque(sorted(drafts, key=lambda draft: draft.start))
    while waiting:
        active = [waiting.popleft()]
        for seconds, frame in _usable(video, active[0].start):
            while waiting and waiting[0].start <= seconds:
                active.append(waiting.popleft())
            if isinstance(frame, str):
                for draft in active:
                    draft.interrupt(frame)
            elif takers := [draft for draft in active if draft.wants(seconds)]:
                image = video.rgb(frame, resized)
                thumbnail = curation.thumbnail(image)
                for draft in takers:
                    draft.add(seconds, image, thumbnail)
            active = [draft for draft in active if not draft.is_done]
            if not active:
                break
    for draft in drafts:
        draft.interrupt()


def _usable(video: Video, start: float) -> Iterator[tuple[float, av.VideoFrame | str]]:
    """The frames from `start` on, and between those that do not follow on from each other, the reason."""
    previous = None
    for seconds, frame in video.decode(start):
        if frame is None:
            yield seconds, "damaged"
            continue
        size = frame.height, frame.width
        stretch = (size[1] / size[0]) / (video.stored_size[1] / video.stored_size[0])
        is_distorted = not 1 / _MAX_DISTORTION < stretch < _MAX_DISTORTION
        if is_distorted or previous not in (None, size):
            yield seconds, "size change"
        if not is_distorted:
            yield seconds, frame
        previous = size

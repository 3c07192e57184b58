"""Named points on some of a video's frames: what every kind of annotation or query file comes down to."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, SupportsIndex

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.evaluation.annotated import AnnotatedVideo, AnnotationFile, frames_to_score, opened
from pseudotrack.evaluation.metrics import QUERY_STRIDE
from pseudotrack.media.video import Video
from pseudotrack.storage import redact
from pseudotrack.tracks import inside

IF_FROM_ONE = "If your frames count from 1, call their column frame_from_1."
_EDGE_SLACK = 2.5  # pixels by which a click may miss the image


@dataclass(frozen=True)
class Marks:
    """One video's marks, a row each. A track and frame that have no row are not labelled."""

    file: AnnotationFile
    names: list[str]  # of the tracks; `animal/part` where the file has both
    frame: np.ndarray  # (R,), from 0
    track: np.ndarray  # (R,): places in `names`
    xy: np.ndarray  # (R, 2); NaN where a hidden point's position is not known
    visible: np.ndarray  # (R,)
    video_name: str = ""  # without its suffix; by default the file's own
    video: str | None = None  # where that video was found
    by: Literal["a person", "a model"] | None = None  # if the file tells
    lines: np.ndarray | None = None  # (R,): where each row is in a table
    # For positions that are not in the video's pixels yet, or may belong to another video.
    to_pixels: Callable[["Marks", Video], np.ndarray] | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.video_name or self.file.name

    @property
    def may_count_from_one(self) -> bool:
        """A table that is read as counting from 0, and never names that frame."""
        return self.lines is not None and self.file.first_frame == 0 and self.frame.min() > 0

    def error(self, row: SupportsIndex, problem: str) -> UsageError:
        if self.lines is not None:
            return UsageError(f"{redact(self.file.url)}, line {self.lines[row]}: {problem}.")
        return self.file.error(f"{self.names[self.track[row]]} in frame {self.frame[row]}: {problem}")

    def not_found(self) -> UsageError:
        if self.by is None and not self.video_name:
            count = len(self.file.videos)
            return self.file.error(f"it needs one video beside it, such as {self.name}.mp4, and has {count}")
        return self.file.error(
            f"its marks cannot be matched to a video's frames, because no video called {self.name} "
            "is beside it or in its project's folder `videos`"
        )

    def past_the_end(self, video: str = "the video") -> UsageError:
        error = self.error(self.frame.argmax(), f"{video} ends before this frame")
        return UsageError(f"{error} {IF_FROM_ONE}") if self.may_count_from_one else error

    def select(self, rows: np.ndarray) -> "Marks":
        lines = None if self.lines is None else self.lines[rows]
        arrays = {name: getattr(self, name)[rows] for name in ("frame", "track", "xy", "visible")}
        return replace(self, lines=lines, **arrays)

    def fitted(self, video: Video) -> "Marks":
        """The marks in the pixels of this video, having checked that they lie on it."""
        marks = replace(self, xy=self.to_pixels(self, video), to_pixels=None) if self.to_pixels else self
        outside = marks.visible & ~inside(marks.xy, video.size, _EDGE_SLACK)
        height, width = video.size
        # Pose tools let a limb lie beyond the edge. In a table of one's own it suggests another video.
        if outside.any() and (self.by is None or outside.sum() > marks.visible.sum() / 4):
            problem = f"a visible point is outside the video, which is {width} wide and {height} high"
            raise self.error(outside.argmax(), problem)
        return replace(marks, visible=marks.visible & ~outside)

    def digest(self) -> str:
        """Of the marks themselves, whatever file they came from."""
        rows = np.column_stack([self.frame, self.visible, np.nan_to_num(self.xy).round(3)]).astype(float)
        names = [self.names[track] for track in self.track]
        return hashlib.sha256(ascii(sorted(zip(names, rows.tolist(), strict=True))).encode()).hexdigest()[:32]

    def dense(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`xy` (T, N, 2), `visible` and `labelled` (T, N) of `count` frames from `start`."""
        own = self.select((self.frame >= start) & (self.frame < start + count))
        shape, entries = (count, len(self.names)), (own.frame - start, own.track)
        xy, visible, labelled = np.full((*shape, 2), np.nan), np.zeros(shape, bool), np.zeros(shape, bool)
        xy[entries], visible[entries], labelled[entries] = own.xy, own.visible, True
        return xy, visible, labelled

    def annotated(self) -> AnnotatedVideo:
        """With the annotated part of the video, from where strided queries stay on every fifth frame."""
        if self.video is None:
            raise self.not_found()
        start, end = int(self.frame.min() // QUERY_STRIDE * QUERY_STRIDE), int(self.frame.max()) + 1
        with opened(self.video) as video:
            marks, frames = self.fitted(video), frames_to_score(video, self.video, start, end)
        if start + len(frames) < end:
            raise self.past_the_end()
        return AnnotatedVideo(self.name, frames, *marks.dense(start, len(frames)), by=self.by)

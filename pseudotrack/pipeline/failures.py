"""Why one video failed, in a form that can cross processes and be debugged."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import BadVideo, StorageError
from pseudotrack.pipeline.source import Source


@dataclass(eq=False)
class VideoFailed(Exception):
    """The video is skipped for `reason`. A `suspect` cause may lie with the job and not with the video."""

    reason: str
    suspect: bool = True
    kind: str = ""  # an unexpected exception's type, and the line that raised it
    traceback: str = ""

    def __reduce__(self) -> tuple[Any, ...]:
        return VideoFailed, (self.reason, self.suspect, self.kind, self.traceback)

    @classmethod
    def unexpected(cls, what: str, error: Exception) -> "VideoFailed":
        name, place = type(error).__name__, traceback.extract_tb(error.__traceback__)[-1]
        message = " ".join(storage.redact(str(error)).split())
        return cls(
            f"{what} failed: {name}: {message}",
            kind=f"{name} at {place.filename}:{place.lineno}",
            traceback="".join(traceback.format_exception(error)).rstrip(),
        )


def read_or_fail(read: Callable[..., Any], source: Source, *arguments: Any) -> Any:
    """`read(source, *arguments)`. Whatever goes wrong is a `VideoFailed`, unless the store itself fails."""
    try:
        return read(source, *arguments)
    except BadVideo as error:
        raise VideoFailed(str(error), suspect=_out_of_reach(source)) from None
    except (StorageError, VideoFailed):
        raise
    except Exception as error:
        raise VideoFailed.unexpected("preparing it", error) from error


def _out_of_reach(source: Source) -> bool:
    """A lost mount or a changed permission takes every video away at once, and is no fault of this one."""
    try:
        folder, _, name = source.url.rpartition("/")
        place = folder if source.version.is_sequence and "*" in name else source.url
        return storage.info(place) is None and bool(source.version.size)  # so it was there
    except PermissionError:
        return True

"""A file for a decoder to read, whose failures and interruptions reach the caller as what they are."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av

from pseudotrack.errors import StorageOutage


class GuardedFile:
    """Keeps a failure to read away from FFmpeg, which would take it for damage or for the file's end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._failure: BaseException | None = None
        self.tell = file.tell

    def read(self, size: int = -1) -> bytes:
        try:
            return b"" if self._failure else self._file.read(size)
        except (FileNotFoundError, PermissionError):
            self._failure = StorageOutage(  # so that it is tried again, and then gets its true reason
                "A video was removed, or access to it ended, while it was being read."
            )
        except BaseException as error:
            self._failure = error
        return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return -1 if whence == os.SEEK_SET and offset < 0 else self._file.seek(offset, whence)

    @contextmanager
    def watched(self) -> Iterator[list[tuple[int, str, str]]]:
        """Goes around a call into FFmpeg. Gives its error log, and raises what reading raised meanwhile."""
        usual_hook = sys.unraisablehook

        def keep_interrupt(unraisable: Any) -> None:
            """Ctrl-C can strike as a callback is entered, outside any `try`, and PyAV then drops it."""
            if isinstance(unraisable.exc_value, KeyboardInterrupt):
                self._failure = KeyboardInterrupt()
            else:
                usual_hook(unraisable)

        gets_signals = threading.current_thread() is threading.main_thread()
        try:
            if gets_signals:
                sys.unraisablehook = keep_interrupt
            with av.logging.Capture() as log:
                yield log
        finally:
            if gets_signals:
                sys.unraisablehook = usual_hook
            if self._failure:
                raise self._failure from None

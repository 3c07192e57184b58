"""A file object over ranged reads, each of which is retried by itself."""

import io
import os
from typing import Any, BinaryIO, cast

from pseudotrack.errors import UsageError
from pseudotrack.storage.reading import read_bytes
from pseudotrack.storage.redaction import redact
from pseudotrack.storage.retries import retrying
from pseudotrack.storage.urls import Url, filesystem, is_local

_READ_AHEAD = 1 << 20


def open_ranged(url: Url, offset: int = 0, size: int | None = None) -> BinaryIO:
    """A seekable view of a file, or of `size` bytes from `offset`, that fetches only what is read."""
    if size is None:
        fs, path = filesystem(url)
        size = retrying(url, lambda: fs.size(path))
        if size is None:
            raise UsageError(f"{redact(url)} cannot be read by range: the server does not give its size.")
    buffer = io.DEFAULT_BUFFER_SIZE if is_local(url) else _READ_AHEAD
    return cast(BinaryIO, io.BufferedReader(_RangedFile(url, offset, size), buffer))


class _RangedFile(io.RawIOBase):
    def __init__(self, url: Url, offset: int, size: int) -> None:
        self._url, self._offset, self._size, self._position = url, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        data = read_bytes(self._url, self._offset + self._position, self._offset + end)
        if len(data) > len(buffer):
            raise UsageError(f"{redact(self._url)} cannot be read by range: the server sends it whole.")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

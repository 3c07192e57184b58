"""Files on any fsspec URL: atomic writes, create-only publication, retries, and no leaked credentials."""

import errno
import io
import logging
import os
import random
import re
import socket
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from pseudotrack.errors import StorageError, StorageOutage, UsageError

Result = TypeVar("Result")
Url = str | os.PathLike[str]

RETRY_PAUSES = (0.5, 1, 2, 4, 8, 15, 30)  # seconds
_PAUSE_WORTH_A_WORD = 4
_READ_AHEAD = 1 << 20
_DEFINITE = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:@]+:(?!\d+/)[^\s@?]*)@")
_QUERY = re.compile(r"(https?://[^\n?]*)\?(?=\S)[^\s'\"]*|(\w://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")


def redact(text: Url) -> str:
    """The text with the user, password and query string of every URL in it removed."""
    return _QUERY.sub(r"\1\2", _USER_INFO.sub("", os.fspath(text)))


def is_local(url: Url) -> bool:
    return "://" not in os.fspath(url).removeprefix("file://")


def absolute(url: Url) -> str:
    """A form that means the same in every process: an absolute path, or the URL itself."""
    text = os.fspath(url)
    if is_local(text):
        return os.path.abspath(Path(text.removeprefix("file://")).expanduser())  # noqa: PTH100, keeps links
    return text.rstrip("/")


def join(url: Url, *names: str) -> str:
    return "/".join([absolute(url), *names])


def filesystem(url: Url) -> tuple[Any, str]:
    """The fsspec filesystem of a URL and the path inside it. Listings are never cached: others write too."""
    import fsspec

    if is_local(url):
        return fsspec.filesystem("file"), absolute(url)
    if _is_http(url):
        import aiohttp

        # By default aiohttp ignores the proxy variables, and gives up on any download after five minutes.
        patience = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
        client = {"timeout": patience, "trust_env": True}
        return fsspec.filesystem("http", client_kwargs=client), absolute(url)
    try:
        return fsspec.core.url_to_fs(absolute(url), use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UsageError(redact(f"Cannot open {url}: {error}")) from None


def retrying(url: Url, action: Callable[[], Result]) -> Result:
    """Run one storage call. Definite answers (not found, exists, denied) pass through as `OSError`s.

    Anything else is retried with back-off if the store is remote, and then becomes a `StorageError`.
    """
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            return action()
        except Exception as raised:  # each store's client has its own exception classes
            error = _http_meaning(raised) if _is_http(url) else raised
            if isinstance(error, (*_DEFINITE, UsageError)):
                raise error from None
            message = redact(f"Storage failed at {url}: {str(error).rstrip('.')}.")
            if is_local(url):
                raise StorageError(message) from None
            if (pause := next(pauses, None)) is None:
                raise StorageOutage(message) from None
            if pause == _PAUSE_WORTH_A_WORD:
                logging.getLogger(__name__).warning("%s Trying again.", message)
            time.sleep(pause * random.uniform(0.5, 1))


def info(url: Url) -> dict[str, Any] | None:
    """fsspec's description of a file or folder, or None if there is nothing."""
    fs, path = filesystem(url)
    try:
        return retrying(url, lambda: fs.info(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def listing(url: Url) -> dict[str, dict[str, Any]]:
    """A folder's entries by name, empty if there is no such folder."""
    fs, path = filesystem(url)
    try:
        entries = retrying(url, lambda: fs.ls(path, detail=True))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {entry["name"].rsplit("/", 1)[-1]: entry for entry in entries if entry["name"].rstrip("/") != path}


def require_empty(url: Url, but: Collection[str] = ()) -> None:
    """Refuse to write into a folder that holds something else. Hidden files do not count."""
    found = info(url)
    if found and found["type"] != "directory":
        raise UsageError(f"{redact(url)} is a file. Give a new or empty folder.")
    for name in sorted(listing(url)):
        if not name.startswith(".") and name not in but:
            raise UsageError(
                f"{redact(url)} already holds something else ({name}). Give a new or empty folder."
            )


def stamp(entry: Mapping[str, Any]) -> str:
    """A value that changes when the file does, from an `info` or `listing` entry."""
    mark = next((entry[key] for key in ("ETag", "etag", "mtime", "Last-Modified") if key in entry), "")
    return f"{entry['size']}:{str(mark).strip(chr(34))}"


def read_bytes(url: Url, start: int | None = None, end: int | None = None) -> bytes:
    fs, path = filesystem(url)
    return retrying(url, lambda: fs.cat_file(path, start=start, end=end))


def open_ranged(url: Url, offset: int = 0, size: int | None = None) -> BinaryIO:
    """A seekable view of a file, or of `size` bytes from `offset`, that fetches only what is read."""
    if size is None:
        fs, path = filesystem(url)
        size = retrying(url, lambda: fs.size(path))
        if size is None:
            raise UsageError(f"{redact(url)} cannot be read by range: the server does not give its size.")
    buffer = io.DEFAULT_BUFFER_SIZE if is_local(url) else _READ_AHEAD
    return cast(BinaryIO, io.BufferedReader(_RangedFile(url, offset, size), buffer))


def write_bytes(url: Url, data: bytes) -> None:
    """Replace a file atomically: a reader sees the old content or the new, never a part."""
    _store(url, data, create_only=False)


def publish(url: Url, data: bytes) -> bool:
    """Create a file atomically unless it exists. Of any number of racing writers, one file results.

    False means that the file was there, which includes our own earlier try whose reply was lost.
    """
    try:
        _store(url, data, create_only=True)
    except FileExistsError:
        return False
    return True


def remove(url: Url) -> None:
    """Delete a file if it exists."""
    fs, path = filesystem(url)
    try:
        retrying(url, lambda: fs.rm_file(path))
    except FileNotFoundError:
        return


def _is_http(url: Url) -> bool:
    return os.fspath(url).startswith(("http://", "https://"))


def _http_meaning(raised: Exception) -> BaseException:
    """fsspec calls a file missing whatever kept it from asking, a busy server included."""
    error = (isinstance(raised, FileNotFoundError) and raised.__cause__) or raised
    status = getattr(error, "status", 0)
    if status in (401, 403):
        return PermissionError(errno.EACCES, f"HTTP {status}")
    if (400 <= status < 500 and status not in (408, 429)) or getattr(error, "errno", 0) == socket.EAI_NONAME:
        return FileNotFoundError(errno.ENOENT, f"HTTP {status}" if status else "no such host")
    return error


def _store(url: Url, data: bytes, create_only: bool) -> None:
    fs, path = filesystem(url)
    try:
        if is_local(url):
            retrying(url, lambda: _store_on_disk(Path(path), data, create_only))
        else:
            retrying(url, lambda: _store_remotely(fs, path, data, create_only))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise StorageError(redact(f"Cannot write {url}: {error}")) from None


def _store_remotely(fs: Any, path: str, data: bytes, create_only: bool) -> None:
    try:
        fs.pipe_file(path, data, mode="create" if create_only else "overwrite")
    except OSError as error:
        # s3fs knows a refused condition only in AWS's own wording. From other servers it is just EINVAL.
        if create_only and error.errno == errno.EINVAL and fs.exists(path):
            raise FileExistsError(path) from None
        raise


def _store_on_disk(path: Path, data: bytes, create_only: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:  # a file or a broken link, and not another writer's success
        raise NotADirectoryError(f"{error.filename} is not a folder") from None
    staged = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with staged.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if create_only:
            path.hardlink_to(staged)
        else:
            staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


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

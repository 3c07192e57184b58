"""What is in a store: descriptions, listings and bytes."""

from collections.abc import Collection, Mapping
from http import HTTPStatus
from typing import Any

from pseudotrack.errors import UsageError
from pseudotrack.storage.failures import http_status
from pseudotrack.storage.redaction import redact
from pseudotrack.storage.retries import retrying
from pseudotrack.storage.urls import Url, filesystem, is_http

CONCURRENT_REQUESTS = 32  # small ones, which mostly wait
_CHANGE_MARKS = ("ETag", "etag", "mtime", "updated", "created", "Last-Modified")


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
    if found is None:  # asked for its entries, s3fs would list all that is beside it
        return
    if found["type"] != "directory":
        raise UsageError(f"{redact(url)} is a file. Give a new or empty folder.")
    for name in sorted(listing(url)):
        if not name.startswith(".") and name not in but:
            raise UsageError(
                f"{redact(url)} already holds something else ({name}). Give a new or empty folder."
            )


def stamp(entry: Mapping[str, Any]) -> str:
    """`size:mark`, which changes when the file does, from an `info` or `listing` entry."""
    mark = next(filter(None, map(entry.get, _CHANGE_MARKS)), "")
    return f"{entry.get('size')}:{mark}".replace('"', "")


def read_bytes(url: Url, start: int | None = None, end: int | None = None) -> bytes:
    """The file, or as much of the range as it holds."""
    fs, path = filesystem(url)
    if start is None and not is_http(url):
        start = 0  # one request for one version, where s3fs would ask the size and then fetch in parts

    def fetch() -> bytes:
        try:
            return fs.cat_file(path, start=start, end=end)
        except Exception as error:
            if http_status(error) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            raise

    return retrying(url, fetch)

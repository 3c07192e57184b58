"""Writes that are atomic on every store: a reader sees the old file or the new, never a part."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from pseudotrack.errors import StorageError
from pseudotrack.storage.failures import http_status
from pseudotrack.storage.redaction import redact
from pseudotrack.storage.retries import retrying
from pseudotrack.storage.urls import Url, filesystem, in_words, is_local, join


def write_bytes(url: Url, data: bytes) -> None:
    """Create or replace a file."""
    _writing(url, lambda: _store(url, data, create_only=False))


def publish(url: Url, data: bytes) -> bool:
    """Create a file unless it exists. Of any number of racing writers, one file results.

    False means that the file was there, which includes our own earlier try whose reply was lost.
    """
    try:
        _writing(url, lambda: _store(url, data, create_only=True))
    except FileExistsError:
        return False
    return True


def remove(url: Url) -> None:
    """Delete a file if it exists."""
    fs, path = filesystem(url)
    with suppress(FileNotFoundError):
        retrying(url, lambda: fs.rm_file(path))


def move_folder(url: Url, to: Url) -> None:
    """Move what is in a folder, within one store. If it is interrupted, the same call moves the rest."""
    (fs, path), (_, target) = filesystem(url), filesystem(to)
    if is_local(url):
        if fs.exists(path):
            _writing(to, partial(Path(path).rename, target))
        return
    names = [file.removeprefix(f"{path}/") for file in retrying(url, lambda: fs.find(path))]
    for name in names:
        _writing(to, partial(fs.cp_file, f"{path}/{name}", f"{target}/{name}"))
    for name in names:
        remove(join(url, name))


@contextmanager
def staged(url: Url, create_only: bool = False) -> Iterator[Path]:
    """A local path for a file too large for memory. It appears at `url` only if the block ends well.

    With `create_only`, a file that is there by then stays, and `FileExistsError` is raised.
    """
    fs, target = filesystem(url)
    try:
        if is_local(url):
            with staged_on_disk(Path(target), create_only) as path:
                yield path
        else:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "file")
                yield path
                _writing(url, lambda: _upload(partial(fs.put_file, str(path), target), create_only))
    except OSError as error:
        raise error if isinstance(error, FileExistsError) else _unwritable(url, error) from None


@contextmanager
def staged_on_disk(path: Path, create_only: bool = False) -> Iterator[Path]:
    """A hidden file to write beside `path`, which takes that name if the block ends well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:  # a file or a broken link, and not another writer's success
        raise NotADirectoryError(f"{error.filename} is not a folder") from None
    hidden = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield hidden
        with hidden.open("r+b") as file:
            os.fsync(file.fileno())
        if create_only:
            path.hardlink_to(hidden)
        else:
            hidden.replace(path)
    finally:
        hidden.unlink(missing_ok=True)


def _writing(url: Url, write: Callable[[], object]) -> None:
    try:
        retrying(url, write)
    except PermissionError as error:
        raise StorageError(f"Cannot write. {error}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise _unwritable(url, error) from None


def _unwritable(url: Url, error: OSError) -> StorageError:
    return StorageError(f"Cannot write {redact(url)}: {in_words(url, error)}")


def _store(url: Url, data: bytes, create_only: bool) -> None:
    fs, path = filesystem(url)
    if is_local(url):
        with staged_on_disk(Path(path), create_only) as hidden:
            hidden.write_bytes(data)
    else:
        _upload(partial(fs.pipe_file, path, data), create_only)


def _upload(send: Callable[..., object], create_only: bool) -> None:
    try:
        send(mode="create" if create_only else "overwrite")
    except OSError as error:
        # s3fs knows a refused condition only in AWS's own wording. From other servers it is just EINVAL.
        if http_status(error) == HTTPStatus.PRECONDITION_FAILED:
            raise FileExistsError from None
        raise

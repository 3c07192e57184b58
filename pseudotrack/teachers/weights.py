"""Finding a tracker's weights: a local file, any URL, or the official location. Downloads are cached."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import StorageError, UsageError
from pseudotrack.progress import progress

_MEGABYTE = 1 << 20
_CHUNK = 16 * _MEGABYTE


@dataclass(frozen=True)
class OfficialWeights:
    """A released checkpoint, at `hf://OWNER/REPO/FILE` on Hugging Face or at any other URL."""

    url: str
    sha256: str | None = None

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch_weights(weights: storage.Url | None, official: OfficialWeights | None = None) -> Path:
    """A local file that holds `weights`, or else the official checkpoint."""
    if not weights and official is None:
        raise UsageError("This tracker has no official weights: give a file or URL as `weights`.")
    url = os.fspath(weights) if weights else official.url  # type: ignore[union-attr]
    try:
        return _fetch(url, immutable=not weights, sha256=None if weights or not official else official.sha256)
    except (OSError, StorageError) as error:
        advice = f" Download {official.file_name} from {_browser_url(official.url)}, then" if official else ""
        raise UsageError(
            storage.redact(f"Cannot get the weights {url}: {_cause(error)}.{advice}")
            + (" point" if official else " Point")
            + " to a local copy with `weights` (in a teachers.pool entry or load_tracker, or --weights)."
        ) from None


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pseudotrack"
    return Path(os.environ.get("PSEUDOTRACK_CACHE") or default)


def store_in_cache(path: Path, chunks: Iterable[bytes], sha256: str | None = None) -> None:
    """Write a cache entry that appears whole, and with the expected hash, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        staged = Path(folder) / path.name
        with staged.open("wb") as file:
            file.writelines(chunks)
        if sha256 and file_sha256(staged) != sha256:
            raise OSError("the download does not have the published SHA-256")
        shutil.move(staged, path)


def _fetch(url: str, immutable: bool, sha256: str | None) -> Path:
    if storage.is_local(url):
        path = Path(storage.absolute(url))
        if not path.is_file():
            raise FileNotFoundError(path)
        return path
    if url.startswith("hf://"):
        return _from_hub(url)
    # A user's URL may be given new content, so its cache entry follows the store's version marks.
    described = {} if immutable else _describe(url)
    version = [described.get(mark) for mark in ("size", "ETag", "etag", "mtime", "Last-Modified")]
    folder = hashlib.sha256(f"{storage.redact(url)} {version}".encode()).hexdigest()[:16]
    path = cache_folder() / folder / storage.redact(url).rpartition("/")[2]
    if not path.exists():
        store_in_cache(path, _download(url, (described or _describe(url))["size"], path.name), sha256)
    return path


def _describe(url: str) -> dict:
    described = storage.info(url)
    if described is None:
        raise FileNotFoundError(url)
    return described


def _download(url: str, size: int | None, name: str) -> Iterator[bytes]:
    filesystem, path = storage.filesystem(url)
    received = 0
    # Block size 0 makes HTTP stream, so that a server without ranges will do.
    options = {"block_size": 0} if url.startswith("http") else {}
    with (
        storage.retrying(url, lambda: filesystem.open(path, "rb", **options)) as file,
        progress(f"Fetching {name}", (size or 0) // _MEGABYTE, "MB") as advance,
    ):
        while chunk := _read_chunk(file):
            advance((received + len(chunk)) // _MEGABYTE - received // _MEGABYTE)
            received += len(chunk)
            yield chunk
    if size and received != size:
        raise OSError(f"the download ended after {received} of {size} bytes")


def _read_chunk(file: Any) -> bytes:
    try:
        return file.read(_CHUNK)
    except Exception as error:  # each store's client has its own exception classes
        raise OSError(f"the download broke off ({error})") from None


def _from_hub(url: str) -> Path:
    from huggingface_hub import hf_hub_download

    owner, repository, name = url.removeprefix("hf://").split("/", 2)
    try:
        return Path(hf_hub_download(f"{owner}/{repository}", name))
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        raise OSError(f"Hugging Face did not deliver it ({type(error).__name__})") from None


def _browser_url(url: str) -> str:
    if not url.startswith("hf://"):
        return url
    owner, repository, name = url.removeprefix("hf://").split("/", 2)
    return f"https://huggingface.co/{owner}/{repository}/resolve/main/{name}"


def _cause(error: Exception) -> str:
    return "not found" if isinstance(error, FileNotFoundError) else str(error).rstrip(".")

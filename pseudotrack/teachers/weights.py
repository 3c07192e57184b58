"""Finding a tracker's weights: a local file, any URL, or the official location. Downloads are cached."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.progress import progress

_MEGABYTE = 1 << 20
_CONNECT_SECONDS = 10
_FOLDER_VARIABLE = "PSEUDOTRACK_WEIGHTS"
# Where the released checkpoints lie that are no tracker's default.
_OTHER_RELEASES = (
    "hf://facebook/cotracker3/",
    "hf://aharley/alltracker/",
    "https://storage.googleapis.com/dm-tapnet/",
    "https://storage.googleapis.com/gresearch/tapnextpp/",
)
HUB = "hf://"


@dataclass(frozen=True)
class OfficialWeights:
    """A released checkpoint, at `hf://OWNER/REPO/FILE` on Hugging Face or at any other URL."""

    url: str


def fetch_weights(weights: storage.Url | None, official: OfficialWeights | None = None) -> Path:
    """A local file that holds `weights`, or else the official checkpoint.

    We add no retries to those of a store's own client: with no network, a job should say so at once.
    """
    if weights:
        url = os.fspath(weights)
    elif official:
        url = official.url
    else:
        raise UsageError("This tracker has no official weights: give a file or URL as `weights`.")
    released = is_released(weights, official)
    if released and (copy := _in_users_folder(_file_name(url))):
        return fetch_weights(copy)
    try:
        if storage.is_local(url):
            return _local(url)
        return _from_hub(url) if url.startswith(HUB) else _from_store(url, may_change=not released)
    except UsageError:
        raise
    except Exception as error:  # each store's client has its own exception classes
        raise UsageError(storage.redact(_explanation(url, error, official))) from None


def is_released(weights: storage.Url | None, official: OfficialWeights | None) -> bool:
    """Whether these name a checkpoint that another project has released, as opposed to ours or the user's."""
    if weights:
        return os.fspath(weights).startswith(_OTHER_RELEASES)
    return official is not None and not storage.is_local(official.url)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pseudotrack"
    return Path(os.environ.get("PSEUDOTRACK_CACHE") or default).expanduser().absolute()


def store_in_cache(path: Path, chunks: Iterable[bytes], sha256: str) -> None:
    """Write a cache entry that appears whole, and with the expected hash, or not at all."""
    with storage.staged_on_disk(path) as staged:
        with staged.open("wb") as file:
            file.writelines(chunks)
        if file_sha256(staged) != sha256:
            raise OSError(f"The copy of {path.name} does not have the original's SHA-256.")


def _in_users_folder(name: str) -> str | None:
    """The user's own copy of a released checkpoint, if there is one."""
    folder = os.environ.get(_FOLDER_VARIABLE)
    if not folder:
        return None
    if storage.info(storage.join(folder, name)):
        return storage.join(folder, name)
    if not storage.info(folder):
        raise UsageError(f"There is no folder {storage.redact(folder)} ({_FOLDER_VARIABLE}).")
    return None


def _local(url: str) -> Path:
    path = Path(storage.absolute(url))
    path.open("rb").close()
    return path


def _from_store(url: str, may_change: bool) -> Path:
    """A user's URL may be given new content, so its cache entry follows the store's version marks."""
    from fsspec.callbacks import Callback

    filesystem, remote = storage.filesystem(url)
    described = filesystem.info(remote) if may_change else None
    version = storage.stamp(described) if described else ""
    path = cache_folder() / hashlib.sha256(f"{url} {version}".encode()).hexdigest()[:16] / _file_name(url)
    if path.is_file():
        return path
    described = described or filesystem.info(remote)
    if described["type"] == "directory":
        raise IsADirectoryError
    size, shown = described["size"] or 0, 0
    with (
        storage.staged_on_disk(path) as staged,
        progress(f"Fetching {path.name}", size // _MEGABYTE, "MB") as advance,
    ):

        def show(_total: int, received: int) -> None:
            nonlocal shown
            advance(received // _MEGABYTE - shown)
            shown = received // _MEGABYTE

        filesystem.get_file(remote, str(staged), callback=Callback(hooks={"progress": show}))
        if size and staged.stat().st_size != size:
            raise OSError(f"the download ended after {staged.stat().st_size} of {size} bytes")
    return path


def _from_hub(url: str) -> Path:
    """Through Hugging Face's own client, and so with the user's token, mirror and cache."""
    import huggingface_hub as hub

    repository, revision, name = _hub_file(url)
    if isinstance(cached := hub.try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    # One try, where the download itself would knock on a closed door for half a minute.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=revision), timeout=_CONNECT_SECONDS)
    return Path(hub.hf_hub_download(repository, name, revision=revision))


def _hub_file(url: str) -> tuple[str, str, str]:
    """Repository, revision and file."""
    match url.removeprefix(HUB).split("/", 2):
        case owner, repository, name:
            repository, _, revision = repository.partition("@")
            return f"{owner}/{repository}", revision or "main", name
    raise UsageError(f"Weights on Hugging Face are named hf://OWNER/REPO/FILE, not {storage.redact(url)}.")


def _browser_url(url: str) -> str:
    return "https://huggingface.co/{}/resolve/{}/{}".format(*_hub_file(url)) if url.startswith(HUB) else url


def _file_name(url: str) -> str:
    return Path(url.partition("?")[0]).name


def _explanation(url: str, error: BaseException, official: OfficialWeights | None) -> str:
    if isinstance(error, FileNotFoundError) and url.startswith("http"):
        error = error.__cause__ or error  # fsspec calls every failed request "not found"
    plain: dict[type, str] = {FileNotFoundError: "not found", IsADirectoryError: "it is a folder"}
    cause = plain.get(type(error)) or str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    # What was asked for may be another checkpoint than the default one.
    if url.startswith((HUB, *_OTHER_RELEASES)):
        official = OfficialWeights(url)
    option = "`weights` (in a teachers.pool entry, student.weights, load_tracker or --weights)"
    advice = f"Point to a local copy with {option}."
    if official and not storage.is_local(official.url):
        advice = (
            f"Download {_file_name(official.url)} from {_browser_url(official.url)} into a folder that "
            f"the variable {_FOLDER_VARIABLE} names, or give it as {option}."
        )
    return f"Cannot get the weights {url} ({cause}). {advice}"

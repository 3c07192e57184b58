"""Paths and URLs: their absolute form, and the filesystem behind each."""

import os
from pathlib import Path
from typing import Any

from pseudotrack.errors import UsageError
from pseudotrack.storage.redaction import redact

Url = str | os.PathLike[str]


def in_words(url: Url, error: BaseException) -> str:
    """What a store's client says of this URL, on one line and without its credentials."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return redact(" ".join(text.replace(os.fspath(url), redact(url)).split())).rstrip(".")


def is_local(url: Url) -> bool:
    return "://" not in os.fspath(url).removeprefix("file://")


def is_http(url: Url) -> bool:
    return os.fspath(url).startswith(("http://", "https://"))


def in_bucket(url: Url) -> bool:
    return os.fspath(url).startswith(("s3://", "s3a://", "gs://", "gcs://"))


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

    url = absolute(url)
    if is_local(url):
        return fsspec.filesystem("file"), url
    if is_http(url):
        import aiohttp

        # By default aiohttp ignores the proxy variables, and gives up on any download after five minutes.
        patience = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
        return fsspec.filesystem("http", client_kwargs={"timeout": patience, "trust_env": True}), url
    # To fsspec `::` joins two URLs. After a bucket's name it can only be part of a key.
    chain = url.partition("::")[0] if in_bucket(url) else url
    try:
        store, path = fsspec.core.url_to_fs(chain, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open {redact(url)}: {in_words(url, error)}.") from None
    return store, url.partition("://")[2] if in_bucket(url) else path

"""One video of a job, and what became of a job's inputs."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pseudotrack import storage

MAX_ASKED_ABOUT = 1000  # remote videos whose version is worth a request each

# Parameters with which S3, GCS, Azure, CloudFront and most others sign a URL.
_SIGNING = re.compile(
    r"(x-amz-[^=]*|x-goog-[^=]*|[^=]*(sig|signature|token|secret|password|auth|expires?|policy)"
    r"|[^=]*(access|api|pair)[-_]?(key)?[-_]?(id)?|s[eprtv]|spr|sk\w{1,3})=",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Source:
    url: str  # what to open, with any credentials
    name: str  # the video's identity, safe to store and show
    version: str = ""  # changes with the content; empty where asking would cost too many calls
    offset: int = 0  # a member of a tar is `size` bytes from `offset`
    size: int | None = None
    mask: str | None = None  # an image that restricts its queries
    geometry: str | None = None  # its depth and cameras


@dataclass
class Catalog:
    sources: list[Source] = field(default_factory=list)  # by name, each once
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name and reason

    def add(self, url: str, version: str = "", mask: str | None = None, geometry: str | None = None) -> None:
        self.sources.append(Source(url, _name(url), version, mask=mask, geometry=geometry))

    def skip(self, url: str, reason: str) -> None:
        self.skipped.append((_name(url), reason))


def local_version(status: os.stat_result) -> str:
    return f"{status.st_size}@{status.st_mtime_ns}"


def remote_version(info: Mapping[str, Any]) -> str:
    """`size#hash` where the store hashes content, as S3 and GCS do, and otherwise `size@stamp`."""
    size, _, mark = storage.stamp(info).partition(":")
    digest = info.get("md5Hash") or ("StorageClass" in info and mark)
    return f"{size}#{digest}" if digest else f"{size}@{mark}"


def inventory_version(size: str, etag: str) -> str:
    """The version of an object that S3 Inventory describes."""
    return f"{size}#{etag}".replace('"', "") if size.isdigit() else ""


def _name(url: str) -> str:
    name = storage.redact(url) if "@" in url or "?" in url else url  # spares a million searches
    if "?" in url and "?" not in name:
        # The query is not shown, but may be what picks the video. A new signature does not make a new video.
        picking = sorted(part for part in url.partition("?")[2].split("&") if not _SIGNING.match(part))
        name += f"#{hashlib.sha256(ascii(picking).encode()).hexdigest()[:12]}" if picking else ""
    # Bytes of a file name that are not UTF-8 could be neither stored nor shown.
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()

"""One video of a job, and what became of a job's inputs."""

import hashlib
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from pseudotrack import storage
from pseudotrack.pipeline.versions import UNKNOWN, Version

# Parameters that are usually credentials, and so are no part of a name. Any of them may still pick the video.
_CREDENTIAL = re.compile(
    r"(x-amz-[^=]*|x-goog-[^=]*|[^=]*(sig|signature|token|secret|password|auth|expires?|policy)"
    r"|[^=]*(access|api|pair)[-_]?(key)?[-_]?(id)?|s[eprtv]|spr|sk\w{1,3})=",
    re.IGNORECASE,
)
# What shows that S3, GCS, CloudFront or Azure has signed a URL. Those signatures are known to pick nothing.
_SIGNED = [{key} for key in ("x-amz-signature", "x-goog-signature", "awsaccesskeyid", "googleaccessid")]
_SIGNED += [{"key-pair-id"}, {"sv", "sig"}]


@dataclass(frozen=True, slots=True)
class Source:
    url: str  # what to open, with any credentials
    name: str  # what the plan calls it: safe to store and show
    version: Version = UNKNOWN  # unknown where asking would cost too many calls
    offset: int = 0  # a member of a tar is `size` bytes from `offset`
    size: int | None = None
    mask: str | None = None  # an image that restricts its queries
    geometry: str | None = None  # its depth and cameras

    @property
    def companions(self) -> dict[str, str]:
        """The other files on which its result depends."""
        return {kind: url for kind in ("mask", "geometry") if (url := getattr(self, kind))}


@dataclass
class Catalog:
    sources: list[Source] = field(default_factory=list)  # by name, each once
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name and reason

    def add(
        self, url: str, version: Version = UNKNOWN, mask: str | None = None, geometry: str | None = None
    ) -> None:
        self.sources.append(Source(url, _name(url), version, mask=mask, geometry=geometry))

    def names(self) -> set[str]:
        return {source.name for source in self.sources}

    def skip(self, url: str, reason: str) -> None:
        self.skipped.append((_name(url), reason))


def hidden_part(source: Source) -> str:
    """A hash of what its URL has beyond its name, if that may be what picks the video."""
    if source.url == source.name or "://" not in source.url or storage.redact(source.url) == source.url:
        return ""
    keys = {key.lower() for key, _ in parse_qsl(source.url.partition("?")[2])}
    if any(marks <= keys for marks in _SIGNED):
        return ""
    after_host = source.url.partition("://")[2].partition("/")[2]
    return _short_hash(after_host) if re.search("[?;]", after_host) else ""


def _name(url: str) -> str:
    name = storage.redact(url)
    if "?" in url and "?" not in name:
        picking = sorted(part for part in url.partition("?")[2].split("&") if not _CREDENTIAL.match(part))
        name += f"#{_short_hash(picking)}" if picking else ""
    # Bytes of a file name that are not UTF-8 could be neither stored nor shown.
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def _short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]

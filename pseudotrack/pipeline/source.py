"""One video of a job, and what became of a job's inputs."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl, quote

from pseudotrack import storage
from pseudotrack.configs.clips import ClipSettings
from pseudotrack.dataset.plans import file_of
from pseudotrack.media.video import Video, open_video
from pseudotrack.pipeline.versions import UNKNOWN, Version

if TYPE_CHECKING:
    from pseudotrack.evaluation.marks import Marks

# Parameters that are usually credentials, and so are no part of a name. Any of them may still pick the video.
_CREDENTIAL = re.compile(
    r"(x-amz-[^=]*|x-goog-[^=]*|[^=]*(sig|signature|token|secret|password|auth|expires?|policy)"
    r"|[^=]*(access|api|pair)[-_]?(key)?[-_]?(id)?|s[eprtv]|spr|sk\w{1,3})=",
    re.IGNORECASE,
)
# What shows that S3, GCS, CloudFront or Azure has signed a URL. Those signatures are known to pick nothing.
_SIGNED = [{key} for key in ("x-amz-signature", "x-goog-signature", "awsaccesskeyid", "googleaccessid")]
_SIGNED += [{"key-pair-id"}, {"sv", "sig"}]


class Span(NamedTuple):
    """The frames of a file from `start` seconds on: those before `end`, and `count` at most."""

    start: float
    end: float | None = None
    count: int | None = None  # type: ignore[assignment]


@dataclass(frozen=True, slots=True)
class Source:
    url: str  # what to open, with any credentials
    name: str  # what the plan calls it: safe to store and show
    version: Version = UNKNOWN  # unknown where asking would cost too many calls
    offset: int = 0  # a member of a tar is `size` bytes from `offset`
    size: int | None = None
    mask: str | None = None  # an image that restricts its queries
    geometry: str | None = None  # its depth and cameras
    marks: "Marks | None" = field(default=None, compare=False)  # its keyframes
    queries: str | None = None  # the points that `track` follows
    span: Span | None = None  # if it is only a part of its file
    episode: int | str | None = None

    @property
    def file(self) -> str:
        """The name of its file, which is its `source` in results."""
        return self.name if self.span is None and self.episode is None else file_of(self.name)

    def as_episode(self, episode: int | str | None, span: Span | None) -> "Source":
        if episode is None and span is None:
            return self
        marks = [] if episode is None else [f"#episode-{quote(str(episode), safe='')}"]
        if span and not span.count:
            marks.append(f"#seconds-{span.start:.10g}-{'end' if span.end is None else f'{span.end:.10g}'}")
        return replace(self, name="".join([self.name, *marks]), span=span, episode=episode)

    def with_marks(self, marks: "Marks") -> "Source":
        """Other marks make another version of it."""
        return replace(self, marks=marks, version=self.version.plus(marks.digest()))

    @contextmanager
    def open(self, clips: ClipSettings) -> Iterator[Video]:
        with open_video(self.url, self.offset, self.size, clips.image_fps, clips.channel) as video:
            yield video.between(*self.span) if self.span else video

    @property
    def companions(self) -> dict[str, str]:
        """The other files on which its result depends."""
        return {kind: url for kind in ("mask", "geometry", "queries") if (url := getattr(self, kind))}


@dataclass
class Catalog:
    sources: list[Source] = field(default_factory=list)  # by name, each once
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    folders: list[str] = field(default_factory=list)  # local ones that were given, or hold what was
    roots: dict[str, str] = field(default_factory=dict)  # by short name, the id of the folder it starts from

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

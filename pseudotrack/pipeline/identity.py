"""What a video is, whatever its name, place or date: a hash of its bytes, and of its mask and geometry."""

import base64
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pseudotrack import storage
from pseudotrack.configs.clips import ClipSettings
from pseudotrack.dataset.plans import WITHDRAWN
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.versions import UNKNOWN, UNSEEN, Snapshot, Version

_MEGABYTE = 1 << 20
_REMOTE_PROBES = 4  # megabytes that are fetched of a remote file whose store has no hash for it


class Identity(NamedTuple):
    """Equal digests are the evidence that two inputs are the same. Records store it as text."""

    glimpse: str  # tells most local videos apart without reading them through; empty for others
    digest: str

    def __str__(self) -> str:
        return f"{self.glimpse}:{self.digest}"

    @classmethod
    def parse(cls, stored: str | None) -> "Identity | None":
        """None for what release 0.2.0 stored in its place."""
        return cls(*stored.split(":")) if stored and ":" in stored else None


def identify(source: Source, snapshot: Snapshot, clips: ClipSettings) -> Identity:
    if source.span:  # its own packets, so that it costs no more than it is long
        with source.open(clips) as video:
            parts = [video.digest]
    elif source.size is not None:
        parts = [_file_digest(source.url, UNKNOWN, source.offset, source.size)]
    else:
        version = snapshot.version(source.url) if storage.in_bucket(source.url) else None
        files = _images(source, snapshot) or [(source.url, version or UNKNOWN)]
        parts = [_file_digest(*file) for file in files]
    for kind, url in source.companions.items():
        parts += [kind, *(_file_digest(*file) for file in snapshot.tree(url))]
    if source.marks:
        parts += ["keyframes", source.marks.digest()]
    return Identity(glimpse(source, snapshot), hashlib.sha256(ascii(parts).encode()).hexdigest()[:32])


def glimpse(source: Source, snapshot: Snapshot) -> str:
    if source.span:  # not the file, which grows as episodes are added
        return f"{source.span.start:.2f}"
    if not storage.is_local(source.url):
        return ""
    images = _images(source, snapshot)
    url = images[len(images) // 2][0] if images else source.url
    return hash_of_probes(url, source.offset, source.size, 7, 1 << 12)[:8]


def hash_of_probes(url: str, offset: int, size: int | None, count: int, length: int) -> str:
    """Of the size, and of `count` stretches of `length` bytes that are spread from the start to the end."""
    with storage.open_ranged(url, offset, size) as file:
        size = file.seek(0, os.SEEK_END)
        digest = hashlib.sha256(str(size).encode())
        for probe in range(count):
            file.seek(max(size - length, 0) * probe // (count - 1))
            digest.update(file.read(length))
    return digest.hexdigest()[:32]


@contextmanager
def unchanged(source: Source) -> Iterator[Snapshot]:
    """Withdraws the video unless all that the block read was one content: on a disk, the planned one."""
    snapshot = Snapshot()
    before = version_now(source, snapshot)
    planned = source.version.own if source.size is None else source.version.tar
    # A glob may have matched only some of a sequence's images.
    if before and planned and storage.is_local(source.url) and "*" not in source.url and before != planned:
        raise VideoFailed(WITHDRAWN, suspect=False)
    try:
        yield snapshot
    finally:  # also after a failure, whose cause may be the change
        if (after := version_now(source, Snapshot())) and after != before:
            raise VideoFailed(WITHDRAWN, suspect=False)


def version_now(source: Source, snapshot: Snapshot) -> Version | None:
    """Web servers change the dates and tags of one file at will, so they are not asked."""
    if not source.url.startswith("http"):
        with suppress(*UNSEEN):
            return snapshot.version(source.url)
    return None


def _images(source: Source, snapshot: Snapshot) -> list[tuple[str, Version]]:
    return snapshot.images(source.url) if source.version.is_sequence else []


def _file_digest(url: str, version: Version, offset: int = 0, size: int | None = None) -> str:
    """An MD5, since that is what buckets state: the same bytes then have one identity in both places."""
    if stated := version.digest:
        return base64.b64decode(stated).hex() if stated.endswith("==") else stated
    with storage.open_ranged(url, offset, size) as file:
        size = file.seek(0, os.SEEK_END)
        if not storage.is_local(url) and size > _REMOTE_PROBES * _MEGABYTE:
            return hash_of_probes(url, offset, size, _REMOTE_PROBES, _MEGABYTE)
        file.seek(0)
        digest = hashlib.md5(usedforsecurity=False)
        while chunk := file.read(_REMOTE_PROBES * _MEGABYTE):
            digest.update(chunk)
    return digest.hexdigest()

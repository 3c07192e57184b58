"""Finds videos that are the same bytes under another name, reading as little as it can."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from pathlib import Path

from pseudotrack.pipeline.source import Source

MAX_COMPARED = 100_000  # in a larger job so many sizes agree by chance that local files are not compared
_SAMPLE_BYTES = 1 << 14


def find_copies(sources: list[Source], known: Collection[str]) -> dict[str, str]:
    """The name of each copy, with the name of the video that is kept in its place."""
    # A version begins with the size, and where it has a `#` goes on with the store's hash of the content.
    files = [source for source in sources if source.size is None and source.version[:1] not in ("", "0")]
    groups = _split([[source for source in files if "#" in source.version]], lambda source: source.version)
    if len(files) <= MAX_COMPARED:
        local = [source for source in files if source.url.startswith("/") and "@" in source.version]
        same_size = _split([local], lambda source: source.version.partition("@")[0])
        groups += _split(_split(same_size, _middle), _digest)
    copies: dict[str, str] = {}
    # With another mask or other geometry, the same pictures give other labels.
    for group in _split(groups, lambda source: (source.mask, source.geometry)):
        kept = min(group, key=lambda source: (source.name not in known, len(source.name)))
        copies |= {
            source.name: kept.name for source in group if source is not kept and source.name not in known
        }
    return copies


def _split(groups: Iterable[list[Source]], key: Callable[[Source], Hashable]) -> list[list[Source]]:
    """The parts of each group that share a key, if they hold two or more."""
    parts = defaultdict(list)
    for number, group in enumerate(groups):
        for source in group:
            try:
                parts[number, key(source)].append(source)
            except OSError:
                continue  # it gets its reason when it is opened as a video
    return [part for part in parts.values() if len(part) > 1]


def _middle(source: Source) -> bytes:
    with Path(source.url).open("rb") as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        return hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()


def _digest(source: Source) -> bytes:
    with Path(source.url).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()

"""Which of a call's videos are already in the dataset, or are there twice. It reads as little as it can."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from pseudotrack import storage
from pseudotrack.configs.clips import ClipSettings
from pseudotrack.dataset.keys import video_signature
from pseudotrack.dataset.plans import LOST, Entry, Plan
from pseudotrack.dataset.records import Records, read_records
from pseudotrack.errors import BadVideo, StorageOutage
from pseudotrack.pipeline.identity import Identity, glimpse, hash_of_probes, identify
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.versions import MAX_ASKED_ABOUT, UNSEEN, Snapshot, Version

MAX_COMPARED = 100_000  # among more videos, too many sizes agree by chance to read them all
_READERS = 16


class Original(NamedTuple):
    name: str
    unit: int | None  # that has its result; none if it is another video of this call
    evidence: str  # what they share. The plan keeps it, so that the copy is read only once


class DuplicateFinder:
    def __init__(self, url: str, plan: Plan, committed: Records, clips: ClipSettings) -> None:
        self._url, self._plan, self._committed, self._clips = url, plan, committed, clips
        self._evidence = {entry[:2]: entry.identity for entry in plan.entries if entry.identity}
        self._identities: dict[Source, Identity] = {}

    def find(
        self, new: Sequence[Source], pending: Sequence[Source], failed: Sequence[Source]
    ) -> dict[str, Original]:
        """By the name of each new or pending copy. Videos that are planned stay before new ones."""
        count = len(new) + len(pending)
        self._snapshot, self._is_large = Snapshot(many=count > MAX_ASKED_ABOUT), count > MAX_COMPARED
        pending = [source for source in pending if not self._is_large or source.version.digest]
        found = self._already_done([*new, *pending])
        by_length = sorted(new, key=lambda source: len(source.name))
        rest = [source for source in (*pending, *by_length) if source.name not in found]
        return found | dict(self._copies([*failed, *rest]) if rest else ())

    def _already_done(self, sources: list[Source]) -> dict[str, Original]:
        if not sources or not self._committed:
            return {}
        wanted = {kin for source in sources for kin in _kin(source.name, source.version)} | {LOST}
        entries = [each for each in self._plan.entries if each.unit in self._committed]
        entries = [entry for entry in entries if wanted & _kin(*entry[:2])]
        self._done_versions = {entry[:2] for entry in entries}
        present = {kin for entry in entries for kin in _kin(*entry[:2])}
        done, glimpses, has_old = self._read_results(entries)

        def original(source: Source) -> Original | None:
            if known := done.get(self._evidence.get((source.name, source.version), "")):
                return known
            seen = glimpses and "" not in glimpses and glimpse(source, self._snapshot)
            if glimpses and (not seen or seen in glimpses):
                known = done.get(self._identify(source).digest)
            return known or (self._old_original(source, done) if has_old and not source.span else None)

        alike = [each for each in sources if LOST in present or present & _kin(each.name, each.version)]
        return {each.name: found for each, found in zip(alike, _read(original, alike), strict=True) if found}

    def _read_results(self, entries: list[Entry]) -> tuple[dict[str, Original], set[str], bool]:
        """What these entries' units hold, by evidence; its glimpses; and whether some is from 0.2.0."""
        done, glimpses, has_old = {}, set(), False
        versions = {(entry.unit, entry.source): Version(entry.version or "") for entry in reversed(entries)}
        for unit, record in read_records(self._url, {unit for unit, _ in versions if unit is not None}):
            signatures = {row["source"]: video_signature(row.get("key", "")) for row in record["rows"]}
            for name, stored in record["fingerprints"].items():
                if identity := Identity.parse(stored):
                    evidence = identity.digest
                    glimpses.add(identity.glimpse)
                else:
                    mark = stored or versions.get((unit, name), Version()).digest or ""
                    evidence, has_old = f"{signatures.get(name)} {mark}", True
                done[evidence] = Original(name, unit, evidence)
        return done, glimpses, has_old

    def _old_original(self, source: Source, done: dict[str, Original]) -> Original | None:
        """Release 0.2.0 stored a hash of 1 MiB of a local file, and in each key one of the first frames."""
        mark = source.version.digest or ""
        if storage.is_local(source.url) and not source.version.is_sequence:
            mark = hash_of_probes(source.url, source.offset, source.size, 16, 1 << 16)
        with source.open(self._clips) as video:
            found = done.get(f"{video.signature} {mark}")
        then = found and found.name.startswith("/") and (found.name, self._snapshot.version(found.name))
        if found and mark and then in self._done_versions:  # the first file is still there to compare with
            first = Source(found.name, found.name, mask=source.mask, geometry=source.geometry)
            return found if self._identify(first) == self._identify(source) else None
        return found

    def _copies(self, sources: list[Source]) -> Iterator[tuple[str, Original]]:
        groups = _split(_split([sources], self._cheapest_mark), lambda source: (source.span,))
        groups = _split(groups, lambda source: glimpse(source, self._snapshot), reads=True)
        for first, *others in _split(groups, self._digest, reads=True):
            yield from ((each.name, Original(first.name, None, self._digest(each))) for each in others)

    def _cheapest_mark(self, source: Source) -> Hashable:
        if stated := source.version.digest:
            return stated if source.version.size else None
        if source.url.startswith("http"):
            return _address(source.name)
        is_cheap = storage.is_local(source.url) or source.version.is_sequence
        return (source.version.size or None) if is_cheap and not self._is_large else None

    def _digest(self, source: Source) -> str:
        return self._evidence.get((source.name, source.version)) or self._identify(source).digest

    def _identify(self, source: Source) -> Identity:
        if source not in self._identities:
            self._identities[source] = identify(source, self._snapshot, self._clips)
        return self._identities[source]


def _kin(name: str, version: str | None) -> set[Hashable]:
    """What any two videos that may be the same have one of in common."""
    if version == LOST:
        return {LOST}
    return {mark for mark in (Version(version or "").size, _address(name)) if mark is not None}


def _address(name: str) -> str:
    return re.sub("#q[0-9a-f]{12}$", "", name)


def _split(groups: Iterable[list[Source]], key: Callable[[Source], Hashable], reads: bool = False) -> list:
    """The parts of each group that share a key other than None, if they hold two or more."""
    numbered = [(number, source) for number, group in enumerate(groups) for source in group]
    sources = [source for _, source in numbered]
    parts = defaultdict(list)
    for (number, source), value in zip(numbered, (_read if reads else map)(key, sources), strict=True):
        if value is not None:
            parts[number, value].append(source)
    return [part for part in parts.values() if len(part) > 1]


def _read(read: Callable[[Source], Any], sources: list[Source]) -> list[Any]:
    """None for a video that cannot be read. It gets its reason when its turn comes."""

    def attempt(source: Source) -> Any:
        dead_address = (StorageOutage,) if source.url.startswith("http") else ()
        with suppress(OSError, BadVideo, *UNSEEN, *dead_address):
            return read(source)
        return None

    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(attempt, sources))

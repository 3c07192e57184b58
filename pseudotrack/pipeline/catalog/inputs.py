"""From what the user names (files, folders, globs, lists, tars) to the videos of a job. None is decoded."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media import names
from pseudotrack.pipeline.catalog.folders import add_folder, add_matches, companions, glob_root
from pseudotrack.pipeline.catalog.lerobot import as_episodes
from pseudotrack.pipeline.catalog.lists import LIST_SUFFIXES, add_list
from pseudotrack.pipeline.catalog.tars import expand_tars
from pseudotrack.pipeline.source import Catalog, Source, hidden_part
from pseudotrack.pipeline.versions import MAX_ASKED_ABOUT, UNKNOWN, UNSEEN, Snapshot, Version

QueriesOf = Callable[[Source, Snapshot], str | None]  # finds the file of a video's points


def catalog(inputs: storage.Url | Iterable[storage.Url], queries_of: QueriesOf | None = None) -> Catalog:
    found = Catalog()
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        before = len(found.sources) + len(found.skipped)
        try:
            _add_input(storage.absolute(given), found)
        except PermissionError as error:
            raise UsageError(str(error)) from None
        if len(found.sources) + len(found.skipped) == before:
            raise UsageError(f"There are no videos in {storage.redact(given)}.")
    _ask_for_versions(found)
    found.sources = _told_apart(found.sources)
    expand_tars(found)
    sources, skipped = _with_companions(_each_once(found.sources), queries_of), dict(found.skipped)
    for source in sources if skipped else ():
        skipped.pop(source.name, None)  # passed over in its folder, but also named itself
    return Catalog(sources, sorted(skipped.items()), found.folders)


def _add_input(url: str, found: Catalog) -> None:
    local = storage.is_local(url)
    info = storage.info(os.path.realpath(url) if local else url)
    if local:
        is_folder = info and info["type"] == "directory"
        found.folders.append(url if is_folder else (url if info else glob_root(url) + "/").rpartition("/")[0])
    before = len(found.sources)
    if info is None:
        if not re.search(r"[*?[]", storage.redact(url)):
            raise UsageError(f"There is no file or folder {storage.redact(url)}.")
        add_matches(url, found)
    elif info["type"] == "directory":
        add_folder(url, found)
    elif names.suffix(storage.redact(url)) in LIST_SUFFIXES:
        add_list(url, found)
    else:
        version = Version.local(os.stat(url)) if local else Version.remote(info)  # noqa: PTH116
        found.add(url, version, *companions(url))
    if info is None or info["type"] == "directory":
        found.sources[before:] = as_episodes(found.sources[before:])


def _ask_for_versions(found: Catalog) -> None:
    """Of listed videos in buckets, if they are few enough to afford a request for each."""
    asked = {source.url for source in found.sources if not source.version and storage.in_bucket(source.url)}
    if 0 < len(asked) <= MAX_ASKED_ABOUT:
        with ThreadPoolExecutor(storage.CONCURRENT_REQUESTS) as pool:
            answers = dict(zip(asked, pool.map(_asked_version, asked), strict=True))
        found.sources = [replace(each, version=answers.get(each.url, each.version)) for each in found.sources]


def _asked_version(url: str) -> Version:
    """One that is missing or barred gets its reason when it is opened."""
    with suppress(*UNSEEN):
        info = storage.info(url)
        if info and info["type"] == "file":
            return Version.remote(info)
    return UNKNOWN


def _told_apart(sources: list[Source]) -> list[Source]:
    """What a name leaves out of a URL may be a credential, or may pick the video. Only content can tell.

    So URLs that differ in it get names of their own, and one that changes between calls has a new version.
    """
    hidden = [hidden_part(source) for source in sources]
    if not any(hidden):
        return sources
    variants = Counter(
        name for name, _ in {(each.name, part) for each, part in zip(sources, hidden, strict=True)}
    )
    for place, (source, part) in enumerate(zip(sources, hidden, strict=True)):
        if part and variants[source.name] > 1:
            sources[place] = replace(source, name=f"{source.name}#q{part}")
        elif part:
            sources[place] = replace(source, version=source.version.plus(part))
    return sources


def _with_companions(sources: list[Source], queries_of: QueriesOf | None) -> list[Source]:
    """A new mask, new geometry or another span makes a new version of its video."""
    if queries_of:
        snapshot = Snapshot(many=len(sources) > MAX_ASKED_ABOUT)
        sources = [replace(source, queries=queries_of(source, snapshot)) for source in sources]
    urls = {url for source in sources for url in source.companions.values()}
    snapshot, versions = Snapshot(many=len(urls) > MAX_ASKED_ABOUT), {}
    for url in urls:
        with suppress(*UNSEEN):
            versions[url] = [] if url.startswith("http") else [version for _, version in snapshot.tree(url)]
    for place, source in enumerate(sources):
        if source.span or (urls and source.companions):
            extra = {kind: versions.get(url) for kind, url in source.companions.items()}
            sources[place] = replace(source, version=source.version.plus(extra, source.span))
    return sources


def _each_once(sources: list[Source]) -> list[Source]:
    by_name: dict[str, Source] = {}
    for source in sources:
        earlier = by_name.setdefault(source.name, source)
        if earlier is not source:
            by_name[source.name] = replace(
                earlier, mask=earlier.mask or source.mask, geometry=earlier.geometry or source.geometry
            )
    return sorted(by_name.values(), key=attrgetter("name"))

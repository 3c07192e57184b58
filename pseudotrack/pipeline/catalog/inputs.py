"""From what the user names (files, folders, globs, lists, tars) to the videos of a job. None is decoded."""

import os
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from operator import attrgetter

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media import names
from pseudotrack.pipeline.catalog.copies import find_copies
from pseudotrack.pipeline.catalog.folders import add_folder, add_matches, companions
from pseudotrack.pipeline.catalog.lists import LIST_SUFFIXES, add_list
from pseudotrack.pipeline.catalog.tars import expand_tars
from pseudotrack.pipeline.source import MAX_ASKED_ABOUT, Catalog, Source, local_version, remote_version


def catalog(inputs: storage.Url | Iterable[storage.Url], known: Collection[str] = ()) -> Catalog:
    """Of byte-identical videos one is kept: the one `known` from an earlier run, or the shortest name."""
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
    expand_tars(found)
    sources = _each_once(found.sources)
    copies = find_copies(sources, known)
    skipped = dict(found.skipped) | {
        name: f"duplicate: the same bytes as {kept}" for name, kept in copies.items()
    }
    sources = [source for source in sources if source.name not in copies]
    for source in sources if skipped else ():
        skipped.pop(source.name, None)  # passed over in its folder, but also named itself
    return Catalog(sources, sorted(skipped.items()))


def _add_input(url: str, found: Catalog) -> None:
    local = storage.is_local(url)
    info = storage.info(os.path.realpath(url) if local else url)
    if info is None:
        if not re.search(r"[*?[]", storage.redact(url)):
            raise UsageError(f"There is no file or folder {storage.redact(url)}.")
        add_matches(url, found)
    elif info["type"] == "directory":
        add_folder(url, found)
    elif names.suffix(storage.redact(url)) in LIST_SUFFIXES:
        add_list(url, found)
    else:
        version = local_version(os.stat(url)) if local else remote_version(info)  # noqa: PTH116
        found.add(url, version, *companions(url))


def _ask_for_versions(found: Catalog) -> None:
    """Of listed videos in buckets, if they are few enough to afford a request for each."""
    unknown = (source for source in found.sources if not source.version and storage.in_bucket(source.url))
    asked = list(islice(unknown, MAX_ASKED_ABOUT + 1))
    if 0 < len(asked) <= MAX_ASKED_ABOUT:
        with ThreadPoolExecutor(storage.CONCURRENT_REQUESTS) as pool:
            answers = dict(zip(asked, pool.map(_with_version, asked), strict=True))
        found.sources = [answers.get(source, source) for source in found.sources]


def _with_version(source: Source) -> Source:
    """One that is missing or barred gets its reason when it is opened."""
    with suppress(PermissionError, UsageError):
        info = storage.info(source.url)
        if info and info["type"] == "file":
            return replace(source, version=remote_version(info))
    return source


def _each_once(sources: list[Source]) -> list[Source]:
    by_name: dict[str, Source] = {}
    for source in sources:
        earlier = by_name.setdefault(source.name, source)
        if earlier is not source:
            by_name[source.name] = replace(
                earlier, mask=earlier.mask or source.mask, geometry=earlier.geometry or source.geometry
            )
    return sorted(by_name.values(), key=attrgetter("name"))

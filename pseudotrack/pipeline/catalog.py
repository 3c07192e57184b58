"""From what the user names (files, folders, globs, lists, tars) to the videos of a job, without decoding any."""

import hashlib
import io
import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media import names
from pseudotrack.media.geometry import GEOMETRY_SUFFIXES
from pseudotrack.pipeline.copies import find_copies
from pseudotrack.pipeline.folders import add_folder, add_matches, companions
from pseudotrack.pipeline.lists import LIST_SUFFIXES, add_list
from pseudotrack.pipeline.source import Catalog, Source, local_version, remote_version

__all__ = ["Catalog", "Source", "catalog"]

_TAR_READERS = 16


def catalog(inputs: storage.Url | Iterable[storage.Url], known: Collection[str] = ()) -> Catalog:
    """Of byte-identical videos one is kept: that whose name is `known` from an earlier run, or the first."""
    found = Catalog()
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        before = len(found.sources) + len(found.skipped)
        _add_input(storage.absolute(given), found)
        if len(found.sources) + len(found.skipped) == before:
            raise UsageError(f"There are no videos in {storage.redact(given)}.")
    _expand_tars(found)
    sources = _with_local_companions(_each_once(found.sources))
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
    try:
        info = storage.info(os.path.realpath(url) if local else url)
    except PermissionError:
        raise UsageError(f"Access to {storage.redact(url)} is denied.") from None
    if info is None:
        if not re.search(r"[*?[]", storage.redact(url)):
            raise UsageError(f"There is no file or folder {storage.redact(url)}.")
        add_matches(url, found)
    elif info["type"] == "directory":
        add_folder(url, found)
    elif names.suffix(storage.redact(url)) in LIST_SUFFIXES:
        add_list(url, found)
    else:
        found.add(url, local_version(os.stat(url)) if local else remote_version(info))  # noqa: PTH116


def _expand_tars(found: Catalog) -> None:
    """Replace each tar by the videos in it."""
    tars = [source for source in found.sources if source.name[-4:].lower() == ".tar"]
    if tars:
        found.sources = [source for source in found.sources if source.name[-4:].lower() != ".tar"]
        with ThreadPoolExecutor(_TAR_READERS) as readers:
            for members in readers.map(_tar_members, tars):
                found.sources += members.sources
                found.skipped += members.skipped


def _tar_members(tar: Source) -> Catalog:
    """Only the headers are read."""
    found = Catalog()
    try:
        ranged = storage.open_ranged(tar.url).detach()  # type: ignore[attr-defined]
        with io.BufferedReader(ranged, 1 << 14) as file, tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                path = os.path.normpath(member.name).lstrip("/")
                if (
                    member.isfile()
                    and names.suffix(path) in names.VIDEO_SUFFIXES
                    and not any(map(names.is_hidden, path.split("/")))
                ):
                    name, version = f"{tar.name}/{path}", f"{member.size} in {tar.version or 'a tar'}"
                    found.sources.append(
                        replace(tar, name=name, version=version, offset=member.offset_data, size=member.size)
                    )
            # tarfile takes a missing or broken header for the end, which is in truth a block of zeros.
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError
    except tarfile.TarError:
        found.skip(tar.url, "cut off: the tar is incomplete, damaged or compressed")
    except OSError:
        found.skip(tar.url, "not found")
    if not found.sources and not found.skipped:
        found.skip(tar.url, "not a video: a tar without videos")
    return found


def _each_once(sources: list[Source]) -> list[Source]:
    """Sorted by name. URLs that differ only in their query, which names leave out, are told apart by a hash."""
    by_name: dict[str, Source] = {}
    queried = defaultdict(dict)
    for source in sources:
        earlier = by_name.setdefault(source.name, source)
        if earlier is not source:
            if earlier.url.partition("?")[2] != source.url.partition("?")[2]:
                queried[source.name] |= {earlier.url: earlier, source.url: source}
            by_name[source.name] = replace(
                earlier, mask=earlier.mask or source.mask, geometry=earlier.geometry or source.geometry
            )
    for name, variants in queried.items():
        del by_name[name]
        for url, source in variants.items():
            distinct = f"{name}#{hashlib.sha256(url.partition('?')[2].encode()).hexdigest()[:12]}"
            by_name[distinct] = replace(source, name=distinct)
    return sorted(by_name.values(), key=attrgetter("name"))


def _with_local_companions(sources: list[Source]) -> list[Source]:
    """However a local video was named, the mask and geometry beside it count. That costs a listing a folder."""

    @lru_cache(maxsize=64)
    def beside(folder: str) -> set[str]:
        try:
            return {
                name
                for name in os.listdir(folder or "/")
                if name.endswith((names.MASK_ENDING, *GEOMETRY_SUFFIXES))
            }  # noqa: PTH208
        except OSError:
            return set()

    for place, source in enumerate(sources):
        if (
            source.url.startswith("/")
            and source.size is None
            and (near := beside(source.url.rpartition("/")[0]))
        ):
            mask, geometry = companions(source.url, near)
            sources[place] = replace(source, mask=source.mask or mask, geometry=source.geometry or geometry)
    return sources

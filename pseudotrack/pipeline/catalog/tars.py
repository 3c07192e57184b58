"""WebDataset tars of videos, as video2dataset writes them. Only their headers are read here."""

import io
import os
import re
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media import names
from pseudotrack.pipeline.source import Catalog, Source
from pseudotrack.pipeline.versions import Version

_TAR = re.compile(r"\.tar(#\w+)*$", re.IGNORECASE)
_READERS = 16
_READ_AHEAD = 1 << 14  # takes in a sample's caption and metadata with one request


def expand_tars(found: Catalog) -> None:
    """Replace each tar by the videos in it."""
    tars = {source.url: source for source in found.sources if _TAR.search(source.name)}
    found.sources = [source for source in found.sources if source.url not in tars]
    with ThreadPoolExecutor(_READERS) as readers:
        for inside in readers.map(_videos_in, tars.values()):
            found.sources += inside.sources
            found.skipped += inside.skipped


def _videos_in(tar: Source) -> Catalog:
    found = Catalog()
    try:
        for member in _members(tar.url):
            path = os.path.normpath(member.name).lstrip("/")
            is_video = member.isfile() and names.suffix(path) in names.VIDEO_SUFFIXES
            if is_video and not any(map(names.is_hidden, path.split("/"))):
                name, version = f"{tar.name}/{path}", Version.in_tar(member.size, tar.version)
                found.sources.append(
                    replace(tar, name=name, version=version, offset=member.offset_data, size=member.size)
                )
    except tarfile.TarError:
        found.skip(tar.url, "cut off: the tar is incomplete, damaged or compressed")
    except PermissionError:
        found.skip(tar.url, "access denied")
    except OSError:
        found.skip(tar.url, "not found")
    except UsageError as error:  # such as a server that sends no ranges
        found.skip(tar.url, f"unreadable: {error}")
    if not found.sources and not found.skipped:
        found.skip(tar.url, "not a video: a tar without videos")
    return found


def _members(url: str) -> Iterator[tarfile.TarInfo]:
    """The members that are there in full."""
    unbuffered = storage.open_ranged(url).detach()  # type: ignore[attr-defined]
    with io.BufferedReader(unbuffered, _READ_AHEAD) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        # Bytes of a name that are not UTF-8 could be neither stored nor shown.
        with tarfile.open(fileobj=file, mode="r:", errors="backslashreplace") as archive:
            yield from (member for member in archive if member.offset_data + member.size <= size)
            # tarfile takes a missing or broken header for the end, which is in truth a block of zeros.
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError

"""Finding the video that an annotation file names, although the path is another computer's."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from pseudotrack import storage
from pseudotrack.media.names import TIFF_SUFFIXES, VIDEO_SUFFIXES, is_hidden, suffix

Listing = Mapping[str, Mapping[str, Any]]  # as `storage.listing` gives it


def stem(path: str) -> str:
    """A video's name without its folders, as Windows or others write them, and without its suffix."""
    name = PurePosixPath(storage.redact(path).replace("\\", "/"))
    return name.stem if suffix(name.name) in VIDEO_SUFFIXES | TIFF_SUFFIXES else name.name


def videos_by_stem(folder: str, entries: Listing) -> dict[str, list[str]]:
    """A TIFF stack or a folder of images counts only where no video file has its name."""
    videos, stills = defaultdict(list), defaultdict(list)
    for name, entry in entries.items():
        if suffix(name) in VIDEO_SUFFIXES:
            videos[stem(name)].append(f"{folder}/{name}")
        elif suffix(name) in TIFF_SUFFIXES or entry["type"] == "directory":
            stills[stem(name)].append(f"{folder}/{name}")
    return stills | videos


def find_video(stored: str, near: str) -> str | None:
    """By the longest end of the stored path that exists near the file `near`, or else by its name alone."""
    folder = near.rpartition("/")[0]
    if storage.redact(near) != near:  # a signed address has no neighbours
        return None
    parent = folder.rpartition("/")[0] if "/" in folder.rpartition("://")[2] else folder
    parts = [part for part in stored.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    places = [f"{base}/{'/'.join(parts[n:])}" for n in range(len(parts) - 1) for base in (folder, parent)]
    if storage.is_local(near) and stored.startswith("/"):
        places.append(stored)
    try:
        if found := next((place for place in places if storage.info(place)), None):
            return found
        for base in (folder, f"{folder}/videos", f"{parent}/videos", parent):
            entries = {name: entry for name, entry in storage.listing(base).items() if not is_hidden(name)}
            if parts and parts[-1] in entries and entries[parts[-1]]["type"] != "directory":
                return f"{base}/{parts[-1]}"
            if len(alike := videos_by_stem(base, entries).get(stem(stored), [])) == 1:
                return alike[0]
    except PermissionError:
        pass
    return None

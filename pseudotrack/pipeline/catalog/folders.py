"""Finds the videos in folders, and in what a glob matches, among everything else that is there."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.media import names, tiff
from pseudotrack.media.geometry import GEOMETRY_SUFFIXES
from pseudotrack.pipeline.catalog import lerobot
from pseudotrack.pipeline.source import Catalog
from pseudotrack.pipeline.versions import UNKNOWN, Version

Files = dict[str, Version]  # one folder's names, each with its version

_FILE_SUFFIXES = names.VIDEO_SUFFIXES | names.TIFF_SUFFIXES
# What lies beside videos and is plainly not one. Any other unknown file is listed as skipped.
_STRAY = re.compile(
    r"\.(txt|md|csv|tsv|jsonl?|ya?ml|xml|ini|db|log|srt|vtt|thm|lrv|aae|xmp|pdf|docx?|xlsx?|html|py|sh"
    r"|[mr]|mat|ipynb|pptx?|toml|np[yz]|h5|pkl|pickle|slp|parquet|safetensors|pth?|geometry)$"
    r"|^(readme|license|_success)$",
    re.IGNORECASE,
)
_DEEPLABCUT_PICTURES = re.compile(r"/(labeled-data/[^/]+$|evaluation-results(-pytorch)?/iteration-)")
_DEEPLABCUT_OVERLAY = re.compile(r"(DLC|DeepCut)_.*_(labeled|full)\.\w+$")


def add_folder(url: str, found: Catalog) -> None:
    """Everything under a folder, at any depth."""
    if storage.is_local(url):
        folders = dict(_walk_disk(url, found))
    else:
        fs, path = storage.filesystem(url)
        folders = _by_folder(url, storage.retrying(url, lambda: fs.find(path, detail=True)))

    def is_listed(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in folders[folder] if folder in folders else exists(path)

    in_datasets = tuple(_add_episodes(folders, found, is_listed))
    for folder, files in folders.items():
        if not f"{folder}/".startswith(in_datasets):
            _add_files(folder, files, found, is_listed, complete=True)


def _add_episodes(folders: dict[str, Files], found: Catalog, exists: Callable[[str], bool]) -> Iterator[str]:
    """Of the LeRobot datasets among these folders. Yields the start of each one's paths."""
    meta, _, info = lerobot.INFO.partition("/")
    for root in (name.removesuffix(meta) for name in folders if name.endswith(f"/{meta}")):
        episodes = lerobot.episodes(root[:-1]) if info in folders[root + meta] else None
        for url, number, span in episodes or ():
            folder, _, name = url.rpartition("/")
            version = folders.get(folder, {}).get(name)
            found.add(url, version or UNKNOWN, *companions(url, exists))
            episode = found.sources.pop().as_episode(number, span)
            if version:
                found.sources.append(episode)
            else:
                found.skipped.append((episode.name, "not found"))
        if episodes:
            yield root


def glob_root(pattern: str) -> str:
    return re.split(r"/[^/]*[*?[]", pattern)[0]


def add_matches(pattern: str, found: Catalog) -> None:
    """What a glob matches. Brackets that match nothing as a set of characters are taken as they are."""
    root = glob_root(pattern)
    matches = _glob(root, pattern)
    if not matches and "[" in pattern:
        matches = _glob(root, pattern.replace("[", "[[]"))
    listing = lru_cache(maxsize=2)(storage.listing)

    def is_listed(url: str) -> bool:
        folder, _, name = url.rpartition("/")
        return exists(url) if storage.is_local(url) else name in listing(folder)

    for folder, files in _by_folder(root or "/", matches).items():
        # `**` has matched what is inside as well.
        for name in [name for name, version in files.items() if not version]:
            del files[name]
            if "**" not in pattern and not _is_passed_over(name):
                add_folder(f"{folder}/{name}", found)
        _add_files(folder, files, found, is_listed, complete=False)


def exists(url: str) -> bool:
    if url.startswith("/"):
        return "\0" not in url and os.access(url, os.F_OK)
    try:
        # A web server may answer any address with a page.
        return not url.startswith("http") and storage.info(url) is not None
    except PermissionError:  # what S3 says of a missing file to one who may read but not list
        return False


def companions(url: str, exists: Callable[[str], bool] = exists) -> tuple[str | None, str | None]:
    """The mask and the geometry beside a video or an image folder."""
    stem = url.rpartition(".")[0] if names.suffix(url) in _FILE_SUFFIXES else url
    mask = stem + names.MASK_ENDING
    geometry = next(filter(exists, [stem + ending for ending in GEOMETRY_SUFFIXES]), None)
    return mask if exists(mask) else None, geometry


def _glob(root: str, pattern: str) -> dict[str, dict[str, Any]]:
    if not storage.in_bucket(pattern) or "**" in pattern:
        fs, path = storage.filesystem(pattern)
        return storage.retrying(root, lambda: fs.glob(path, detail=True))
    # Going down a level at a time, fsspec would take a folder whose listing fails for an empty one.
    folders = [root]
    for part in pattern.removeprefix(f"{root}/").split("/"):
        level = {
            f"{folder}/{name}": entry
            for folder in folders
            for name, entry in storage.listing(folder).items()
            if fnmatchcase(name, part)
        }
        folders = [url for url, entry in level.items() if entry["type"] == "directory"]
    return {entry["name"]: entry for entry in level.values()}


def _add_files(
    folder: str, files: Files, found: Catalog, exists: Callable[[str], bool], complete: bool
) -> None:
    """Sort out a folder's files, which are all that it holds if `complete`."""
    files = {name: version for name, version in files.items() if not names.is_hidden(name)}
    videos = {name for name in files if names.suffix(name) in names.VIDEO_SUFFIXES}
    stems = {name.rpartition(".")[0] for name in videos}
    numbered, taken = names.sequences(files), set()
    for pattern, members in numbered.items():
        thumbnails = all(name.rpartition(".")[0] in stems for name in members)
        if not thumbnails and not _is_stack(f"{folder}/{members[0]}"):
            url = folder if complete and len(numbered) == 1 else f"{folder}/{pattern}"
            if _DEEPLABCUT_PICTURES.search(folder):
                found.skip(url, "not footage: DeepLabCut's extracted frames or plots")
            else:
                version = Version.images([(name, files[name]) for name in members])
                found.add(url, version, *companions(url, exists))
            taken.update(members)
    for name, version in files.items():
        ending, url = names.suffix(name), f"{folder}/{name}"
        if name in videos and _DEEPLABCUT_OVERLAY.search(name):
            found.skip(url, "not footage: DeepLabCut's copy of a recording, with points drawn on it")
        elif name in videos or ending == ".tar" or (ending in names.TIFF_SUFFIXES and name not in taken):
            found.add(url, version, *companions(url, exists))
        elif ending not in names.IMAGE_SUFFIXES and not _STRAY.search(name):
            found.skip(url, "not a video: unknown extension; to try it all the same, name the file itself")


def _is_stack(url: str) -> bool:
    if names.suffix(url) not in names.TIFF_SUFFIXES:
        return False
    try:
        with storage.open_ranged(url) as file:
            return tiff.is_stack(file)
    except OSError:
        return False


def _is_passed_over(folder_name: str) -> bool:
    return names.is_hidden(folder_name) or folder_name.endswith(GEOMETRY_SUFFIXES)


def _walk_disk(root: str, found: Catalog) -> Iterator[tuple[str, Files]]:
    """Follows links to folders, after all real folders and once each, so that loops end."""
    pending, linked, seen = [root], list[str](), set()
    while pending or linked:
        folder = (pending or linked).pop()
        try:
            real, entries = os.path.realpath(folder), sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            found.skip(folder, f"unreadable folder: {error.strerror}")
            continue
        inside = {entry.name for entry in entries}
        is_dataset = layout.DESCRIPTION in inside and inside & {layout.SHARDS, layout.PLANS}
        if real in seen or is_dataset:
            continue
        seen.add(real)
        files = {}
        for entry in entries:
            try:
                if not entry.is_dir():
                    files[entry.name] = Version.local(entry.stat())
                elif _is_passed_over(entry.name):
                    files[entry.name] = UNKNOWN
                else:
                    (linked if entry.is_symlink() else pending).append(entry.path)
            except OSError:
                if names.suffix(entry.name) in names.VIDEO_SUFFIXES and not names.is_hidden(entry.name):
                    found.skip(entry.path, "not found: a broken link")
        yield folder, files


def _by_folder(root: str, infos: Mapping[str, Mapping[str, Any]]) -> dict[str, Files]:
    """fsspec's descriptions of what is under `root`, by the URL of its folder. Folders have no version."""
    local, start = storage.is_local(root), len(storage.filesystem(root)[1].rstrip("/"))
    folders: dict[str, Files] = defaultdict(dict)
    for path, info in infos.items():
        *parents, name = path[start:].lstrip("/").split("/")
        hidden = next((depth for depth, part in enumerate(parents) if _is_passed_over(part)), None)
        if hidden is not None:
            parents, name = parents[:hidden], parents[hidden]
        files = folders["/".join([root.rstrip("/"), *parents])]
        if hidden is not None or info["type"] == "directory":
            files[name] = UNKNOWN
        elif name and not local:
            files[name] = Version.remote(info)
        elif name and os.path.exists(path):  # noqa: PTH110, which is false for a loop of links too
            files[name] = Version.local(os.stat(path))  # noqa: PTH116
    shards = {f"{folder}/{layout.SHARDS}" for folder, files in folders.items() if layout.DESCRIPTION in files}
    return {folder: files for folder, files in folders.items() if folder not in shards}

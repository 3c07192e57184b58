"""A dataset names no folder of the computer that made it. That computer remembers them in its cache."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from pseudotrack import storage
from pseudotrack.dataset.plans import Plan
from pseudotrack.errors import StorageError
from pseudotrack.teachers.weights import cache_folder


def folder_id(folder: str) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]


def remember(folder: str) -> None:
    with suppress(StorageError):  # without a cache, `status` merely cannot look at the videos
        if not _note(folder_id(folder)).exists():
            storage.write_bytes(_note(folder_id(folder)), os.fsencode(folder))


def full_names(plan: Plan) -> dict[str, str]:
    """Each input's full path or URL, by its name in the dataset, as far as this computer knows them."""

    @cache
    def recall(root: str) -> str | None:
        with suppress(OSError):
            return os.fsdecode(_note(root).read_bytes())
        return None

    names = {}
    for entry in plan.entries:
        if entry.root and (folder := recall(entry.root)) is not None:
            names[entry.source] = f"{folder}/{entry.source.removeprefix(f'{entry.root}/')}"
        elif entry.source.startswith("/") or "://" in entry.source:
            names[entry.source] = entry.source
    return names


def _note(root: str) -> Path:
    return cache_folder() / "folders" / Path(root).name

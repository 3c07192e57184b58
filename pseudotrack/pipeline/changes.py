"""Whether a dataset's videos are still the ones that were planned."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.plans import read_plan
from pseudotrack.dataset.records import read_summaries
from pseudotrack.dataset.status import tally
from pseudotrack.errors import StorageError, UsageError
from pseudotrack.pipeline.source import Source, local_version, remote_version

_PROBES, _PROBE_BYTES = 16, 1 << 16


def status_with_changes(url: storage.Url) -> dict[str, Any]:
    """The status, with the sources that have `changed` or are `gone` as far as this machine can see."""
    description, url = layout.read_description(url), storage.absolute(url)
    plan = read_plan(url)
    changed: list[str] = []
    gone: list[str] = []
    listing = cache(_listing_if_allowed)
    for name, entry in plan.by_source().items():
        # Without a version there is nothing to compare. Web addresses are stored without credentials.
        if entry.version and not name.startswith("http"):
            with suppress(PermissionError, StorageError):
                version = _current_version(name, entry.version, listing)
                if version != entry.version:
                    (changed if version else gone).append(name)
    return {**tally(description, plan, read_summaries(url)), "changed": sorted(changed), "gone": sorted(gone)}


def fingerprint(source: Source) -> str | None:
    """A hash of up to 1 MiB spread over a local file. Unlike its version, it outlasts `touch` and `cp`."""
    if not storage.is_local(source.url) or not os.path.isfile(source.url):  # noqa: PTH113
        return None
    with storage.open_ranged(source.url, source.offset, source.size) as file:
        size = file.seek(0, os.SEEK_END)
        digest = hashlib.sha256(str(size).encode())
        for probe in range(_PROBES):
            file.seek(max(size - _PROBE_BYTES, 0) * probe // (_PROBES - 1))
            digest.update(file.read(_PROBE_BYTES))
    return digest.hexdigest()[:32]


def _current_version(name: str, planned: str, listing: Callable[[str], dict | None]) -> str | None:
    size, in_a_tar, tar_version = planned.partition(" in ")
    if in_a_tar:
        tar = name[: name.lower().rindex(".tar/") + len(".tar")]
        version = _current_version(tar, tar_version, listing)
        return version and (planned if tar_version == "a tar" else f"{size} in {version}")
    if " images " in planned:
        from pseudotrack.pipeline.catalog import catalog

        try:
            return next((each.version for each in catalog(name).sources if each.name == name), None)
        except UsageError:
            return None
    if storage.is_local(name):
        try:
            return local_version(os.stat(name))  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None
    folder, _, file = name.rpartition("/")
    if (files := listing(folder)) is None:
        return planned
    return remote_version(files[file]) if file in files else None


def _listing_if_allowed(folder: str) -> dict[str, Any] | None:
    try:
        return storage.listing(folder)
    except (PermissionError, StorageError, UsageError):
        return None

"""Whether a dataset's videos are still the ones that were planned."""

import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.plans import read_plan
from pseudotrack.dataset.records import read_summaries
from pseudotrack.dataset.status import tally
from pseudotrack.errors import StorageError, UsageError
from pseudotrack.pipeline.source import MAX_ASKED_ABOUT, Source, local_version, remote_version

_PROBES, _PROBE_BYTES = 16, 1 << 16


def status_with_changes(url: storage.Url) -> dict[str, Any]:
    """The status, with the sources that have `changed` or are `gone` as far as this machine can see."""
    description, url = layout.read_description(url), storage.absolute(url)
    plan = read_plan(url)
    # Without a version there is nothing to compare. Web addresses are stored without credentials.
    planned = {
        name: entry.version
        for name, entry in plan.by_source().items()
        if entry.version and not name.startswith("http")
    }
    changed: list[str] = []
    gone: list[str] = []
    with suppress(StorageError):  # the videos' store is down, or this machine has no credentials for it
        for name, version in zip(planned, _current_versions(planned), strict=True):
            if version != planned[name]:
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


def _current_versions(planned: dict[str, str]) -> Iterable[str | None]:
    """Many are looked up in listings. A few may come from a folder of millions, and get a request each."""
    if len(planned) > MAX_ASKED_ABOUT:
        listed = partial(_listed, cache(_listing_if_allowed))
        return map(partial(_current_version, listed), planned, planned.values())
    with ThreadPoolExecutor(storage.CONCURRENT_REQUESTS) as pool:
        return list(pool.map(partial(_current_version, cache(storage.info)), planned, planned.values()))


def _current_version(describe: Callable[[str], dict | None], name: str, planned: str) -> str | None:
    size, in_a_tar, tar_version = planned.partition(" in ")
    if in_a_tar:
        tar = name[: name.lower().rindex(".tar/") + len(".tar")]
        version = _current_version(describe, tar, tar_version)
        return version and (planned if tar_version == "a tar" else f"{size} in {version}")
    if " images " in planned:
        from pseudotrack.pipeline.catalog import catalog

        try:
            return next((each.version for each in catalog(name).sources if each.name == name), None)
        except UsageError:
            return None
    try:
        if storage.is_local(name):
            return local_version(os.stat(name))  # noqa: PTH116
        return remote_version(found) if (found := describe(name)) else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (PermissionError, UsageError):  # not to be seen from here
        return planned


def _listed(listing: Callable[[str], dict | None], url: str) -> dict | None:
    folder, _, name = url.rpartition("/")
    if (files := listing(folder)) is None:
        raise PermissionError(folder)
    return files.get(name)


def _listing_if_allowed(folder: str) -> dict[str, Any] | None:
    try:
        return storage.listing(folder)
    except (PermissionError, UsageError):
        return None

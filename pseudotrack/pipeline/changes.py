"""Whether a dataset's videos are still the ones that were planned."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.folders import full_names
from pseudotrack.dataset.plans import file_of, read_plan
from pseudotrack.dataset.records import read_summaries
from pseudotrack.dataset.status import tally
from pseudotrack.errors import StorageError
from pseudotrack.pipeline.versions import MAX_ASKED_ABOUT, UNSEEN, Snapshot, Version


def status_with_changes(url: storage.Url) -> dict[str, Any]:
    """The status, with the sources that have `changed` or are `gone` as far as this machine can see."""
    description, url = layout.read_description(url), storage.absolute(url)
    plan = read_plan(url)
    paths = full_names(plan)
    # Without a version there is nothing to compare. Web addresses are stored without credentials.
    planned = {
        paths[name]: version
        for name, entry in plan.by_source().items()
        if entry.unit is not None
        and not paths.get(name, "http").startswith("http")
        and (version := Version(entry.version).own).size is not None
    }
    many = len(planned) > MAX_ASKED_ABOUT
    current = partial(_current_version, Snapshot(many))
    changed: list[str] = []
    gone: list[str] = []
    # The videos' store may be down, or this machine may have no credentials for it.
    with suppress(StorageError), ThreadPoolExecutor(storage.CONCURRENT_REQUESTS) as pool:
        # Sequences share their folder's listing, which threads would each fetch.
        in_turn = many or any(version.is_sequence for version in planned.values())
        versions = (map if in_turn else pool.map)(current, planned, planned.values())
        for name, now in zip(planned, versions, strict=True):
            if now != planned[name]:
                (changed if now else gone).append(name)
    status = with_full_names(tally(description, plan, read_summaries(url)), paths)
    return {**status, "changed": sorted(changed), "gone": sorted(gone)}


def with_full_names(status: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    skipped = [{**row, "source": paths.get(row["source"], row["source"])} for row in status["skipped"]]
    return {**status, "skipped": skipped}


def _current_version(snapshot: Snapshot, name: str, planned: Version) -> Version | None:
    try:
        if planned.tar is None:
            return snapshot.version(file_of(name))
        tar = snapshot.version(name[: name.lower().rindex(".tar/") + len(".tar")])
    except UNSEEN:
        return planned
    return tar and (Version.in_tar(planned.size or 0, tar) if planned.tar else planned)

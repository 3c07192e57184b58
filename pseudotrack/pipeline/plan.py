"""From the catalog and what the dataset already holds, to the units that remain to be done."""

import filecmp
from collections.abc import Iterator, Set
from dataclasses import dataclass

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.plans import Entry, Plan, extend_plan, read_plan
from pseudotrack.dataset.records import Records, read_record, read_records
from pseudotrack.pipeline.catalog import Catalog, Source
from pseudotrack.pipeline.changes import fingerprint
from pseudotrack.seeds import generator

# A video with this reason is planned again as soon as a call names it.
WITHDRAWN = "replaced, or no longer among the inputs, when its turn came"

_MAX_CLIPS_IN_A_UNIT = 64
_UNITS_IN_A_SMALL_JOB = 64


@dataclass(frozen=True)
class Unit:
    """The videos that make one shard."""

    number: int
    sources: list[Source]
    withdrawn: list[str]  # planned for this unit, but no longer among the inputs
    retried: Set[str] = frozenset()  # these have failed before, so failing again says nothing about the job


def update_plan(
    url: str, plan: Plan, inputs: Catalog, committed: Records, recipe: Recipe, retry_failed: bool
) -> Plan:
    """Give new and changed videos new units. Units that exist never change."""
    while entries := new_entries(url, plan, inputs, committed, recipe, retry_failed):
        if extended := extend_plan(url, plan, entries):
            return extended
        plan = read_plan(url)
    return plan


def pending_units(plan: Plan, inputs: Catalog, committed: Records) -> Iterator[Unit]:
    given = {source.name: source for source in inputs.sources}
    failed = {
        name for each in committed.values() for name, why in each["skipped"].items() if why != WITHDRAWN
    }
    for number, entries in plan.units().items():
        if number not in committed:
            here = {
                entry.source: source
                for entry in entries
                if (source := given.get(entry.source)) and same_version(entry.version, source.version)
            }
            withdrawn = sorted({entry.source for entry in entries} - here.keys())
            yield Unit(number, list(here.values()), withdrawn, failed.intersection(here))


def same_version(planned: str | None, found: str) -> bool:
    """A list of remote videos gives no versions, and an unknown version is no evidence of change."""
    return planned is not None and (planned == found or not planned or not found)


def videos_per_unit(videos: int, recipe: Recipe) -> int:
    """Enough units to keep many actors busy, and shards that stay near 100 MB."""
    largest = min(32, _MAX_CLIPS_IN_A_UNIT // recipe.clips.per_video)
    return recipe.shards.videos or max(1, min(videos // _UNITS_IN_A_SMALL_JOB, largest))


def new_entries(
    url: str, plan: Plan, inputs: Catalog, committed: Records, recipe: Recipe, retry: bool
) -> list[Entry]:
    latest, by_version = plan.by_source(), plan.by_version()
    last_in_a_unit = {entry.source: entry for entry in plan.entries if entry.unit is not None}
    entries, fresh = [], []
    for source in inputs.sources:
        entry = latest.get(source.name)
        if entry and not same_version(entry.version, source.version):
            entry = by_version.get((source.name, source.version)) or _if_only_touched(
                url, last_in_a_unit.get(source.name), source
            )
        failure = entry and entry.unit in committed and committed[entry.unit]["skipped"].get(source.name)
        if entry is None or failure == WITHDRAWN or (failure and retry):
            fresh.append(source)
        elif entry is not latest[source.name]:
            entries.append(entry)  # touched, or an earlier version is back: its clips are already there
    moved = _labelled_under_another_name(url, plan, committed, fresh)
    fresh = [source for source in fresh if source.name not in moved]
    entries += [
        Entry(name, None, None, reason)
        for name, reason in [*inputs.skipped, *moved.items()]
        if name not in latest or latest[name].reason != reason
    ]
    # Shuffled, so that a part of the dataset is a fair sample and a bad folder is not a run of failures.
    order = generator(recipe.seed, "plan").permutation(len(fresh)).tolist()
    size, first = videos_per_unit(len(fresh), recipe), plan.next_unit
    return entries + [
        Entry(fresh[slot].name, fresh[slot].version, first + place // size)
        for place, slot in enumerate(order)
    ]


def _labelled_under_another_name(
    url: str, plan: Plan, committed: Records, sources: list[Source]
) -> dict[str, str]:
    """The reason to skip each local video that was moved or copied. Only those of a known size are read."""
    # With a mask or geometry of its own, the same pictures give other labels.
    plain = (source for source in sources if not source.mask and not source.geometry)
    sources = [source for source in plain if source.version and storage.is_local(source.url)]
    if not sources:
        return {}
    sizes = {_size(source.version) for source in sources}
    alike = [entry for entry in plan.entries if entry.unit in committed and _size(entry.version) in sizes]
    records = read_records(url, {entry.unit for entry in alike if entry.unit is not None})
    names = {mark: name for _, record in records for name, mark in record["fingerprints"].items() if mark}
    labelled_sizes = {_size(entry.version) for entry in alike}
    reasons = {}
    for source in sources:
        name = _size(source.version) in labelled_sizes and names.get(fingerprint(source))
        if name and not _known_to_differ(name, source.name):
            reasons[source.name] = f"duplicate: already labelled as {name}"
    return reasons


def _known_to_differ(path: str, other: str) -> bool:
    """Uncompressed videos of one still scene can share a fingerprint, so compare them while both exist."""
    try:
        return not filecmp.cmp(path, other, shallow=False)
    except OSError:
        return False


def _size(version: str | None) -> str:
    return (version or "").partition("@")[0]


def _if_only_touched(url: str, entry: Entry | None, source: Source) -> Entry | None:
    """A labelled video with a new date but the same content stays in its unit, under its new version."""
    if entry is None or entry.unit is None:
        return None
    record = read_record(url, entry.unit)
    labelled = record and record["fingerprints"].get(source.name)
    return entry._replace(version=source.version) if labelled and labelled == fingerprint(source) else None

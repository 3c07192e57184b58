"""From the catalog and what the dataset already holds, to the units that remain to be done."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.plans import ALREADY_DONE, WITHDRAWN, Entry, Plan, extend_plan, read_plan
from pseudotrack.dataset.records import Records
from pseudotrack.pipeline.duplicates import DuplicateFinder, Original
from pseudotrack.pipeline.source import Catalog, Source
from pseudotrack.seeds import generator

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
        name for each in committed.values() for name, why in each["skipped"].items() if _is_failure(why)
    }
    latest = plan.by_source()
    for number, entries in plan.units().items():
        if number not in committed:
            here = {
                name: given[name]
                for name in (entry.source for entry in entries)
                if name in given and latest[name].unit == number
                if given[name].version.may_be(latest[name].version)
            }
            withdrawn = sorted({entry.source for entry in entries} - here.keys())
            yield Unit(number, list(here.values()), withdrawn, failed.intersection(here))


def videos_per_unit(videos: int, recipe: Recipe) -> int:
    """Enough units to keep many actors busy, and shards that stay near 100 MB."""
    largest = min(32, _MAX_CLIPS_IN_A_UNIT // recipe.clips.per_video)
    return recipe.shards.videos or max(1, min(videos // _UNITS_IN_A_SMALL_JOB, largest))


def new_entries(
    url: str, plan: Plan, inputs: Catalog, committed: Records, recipe: Recipe, retry: bool
) -> list[Entry]:
    """What brings the plan's latest word on each input up to date."""
    latest, by_version = plan.by_source(), plan.by_version()
    words = {name: Entry(name, None, None, reason) for name, reason in inputs.skipped}
    new, pending = [], []
    failed: list[Source] = []
    for source in inputs.sources:
        entry = latest.get(source.name)
        if entry and not source.version.may_be(entry.version):
            entry = by_version.get((source.name, source.version))  # an earlier version may be back
        if entry is None or entry.unit is None:
            new.append(source)
            continue
        words[source.name] = entry
        if entry.unit not in committed:
            pending.append(source)
        elif reason := committed[entry.unit]["skipped"].get(source.name):
            (failed if _is_failure(reason) and not retry else new).append(source)

    originals = DuplicateFinder(url, plan, committed, recipe.clips).find(new, pending, failed)
    for source in (*new, *pending) if originals else ():
        if source.name in originals:
            words[source.name] = _entry_of_copy(source, originals[source.name])
    new = [source for source in new if source.name not in originals]
    # Shuffled, so that a part of the dataset is a fair sample and a bad folder is not a run of failures.
    order = generator(recipe.seed, "plan").permutation(len(new)).tolist()
    size, first = videos_per_unit(len(new), recipe), plan.next_unit
    for place, source in enumerate(map(new.__getitem__, order)):
        words.pop(source.name, None)
        words[source.name] = Entry(source.name, source.version, first + place // size)
    entries = (entry._replace(root=inputs.roots.get(name)) for name, entry in words.items())
    return [
        entry for entry in (entries if inputs.roots else words.values()) if entry != latest.get(entry.source)
    ]


def _is_failure(reason: str) -> bool:
    return reason != WITHDRAWN and not reason.startswith(ALREADY_DONE)


def _entry_of_copy(source: Source, original: Original) -> Entry:
    if original.name == source.name:  # only its date has changed, so it stays in its unit
        return Entry(source.name, source.version, original.unit)
    likeness = "duplicate: the same bytes as" if original.unit is None else ALREADY_DONE
    return Entry(source.name, source.version, None, f"{likeness} {original.name}", original.evidence)

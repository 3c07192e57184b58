"""`label`, and any other job: check everything, plan, run what is pending, and sum up."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from pseudotrack import storage
from pseudotrack.configs.loading import Config, load_recipe
from pseudotrack.dataset import writer
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.folders import full_names
from pseudotrack.dataset.integrity import recover
from pseudotrack.dataset.plans import WITHDRAWN, Plan, read_plan
from pseudotrack.dataset.records import Records, read_summaries
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.errors import PseudotrackError, StorageError, UsageError
from pseudotrack.pipeline.catalog import Catalog
from pseudotrack.pipeline.changes import with_full_names
from pseudotrack.pipeline.dry_run import estimate
from pseudotrack.pipeline.executor import run_units
from pseudotrack.pipeline.label import Labelling
from pseudotrack.pipeline.plan import Unit, new_entries, pending_units, update_plan
from pseudotrack.pipeline.prepare import check_settings
from pseudotrack.pipeline.task import Task
from pseudotrack.progress import counted, say
from pseudotrack.teachers.pool import CheckedTeacher, check_teachers

Videos = storage.Url | Iterable[storage.Url]

_MAX_ROUNDS = 3  # a video that is still changing after so many waits for the next call


def label(
    videos: Videos,
    out: storage.Url,
    config: Config = None,
    *,
    retry_failed: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Label videos into the dataset `out`, or resume it, and return its status.

    `videos` are files, folders, globs or lists. With `dry_run`, nothing is written and an estimate returns.
    """
    recipe = load_recipe(config)
    check_settings(recipe)
    return run_job(Labelling(storage.absolute(out), recipe), videos, retry_failed, dry_run)


def run_job(task: Task, videos: Videos, retry_failed: bool = False, dry_run: bool = False) -> dict[str, Any]:
    started, url = time.monotonic(), task.url
    videos = [videos] if isinstance(videos, str | os.PathLike) else list(videos)
    stored = writer.check_destination(url)
    found = task.find(videos)
    task = task.fitted(found, stored)
    teachers = check_teachers(task.recipe.teachers)
    found = _with_geometry_if_needed(found, teachers)
    description = task.describe(teachers)
    if dry_run:
        stored = writer.check_destination(url, description) or description
        plan = read_plan(url)
        units = _foresee(task, task.named(found, plan), retry_failed, plan, read_summaries(url))
        _named_teachers(task, teachers, stored, description, lambda: units, write=False)
        return estimate(task, units, teachers)

    stored = writer.create(url, description)
    try:
        plan, before = recover(url)
        inputs = task.named(found, plan)
        foresee = partial(_foresee, task, inputs, retry_failed, plan, before)
        task = replace(task, stored_names=_named_teachers(task, teachers, stored, description, foresee))
        committed = before
        for attempt in range(_MAX_ROUNDS):
            plan = update_plan(url, plan, inputs, committed, task.recipe, retry_failed and not attempt)
            while task.retire(plan, committed):
                plan, committed = recover(url)
                plan = update_plan(url, plan, inputs, committed, task.recipe, retry_failed=False)
            # Later rounds leave alone what a second driver, given other videos, has planned meanwhile.
            units = [
                unit for unit in pending_units(plan, inputs, committed) if not (attempt and unit.withdrawn)
            ]
            if not units:
                break
            _run(task, units, teachers, inputs, committed)
            plan, committed = recover(url)
            if not _any_withdrawn(plan, inputs, committed):
                break
            inputs = task.named(_with_geometry_if_needed(task.find(videos), teachers), plan)
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise
    except (StorageError, UsageError):
        raise
    except PseudotrackError:
        writer.write_overview(url, read_plan(url))
        raise
    status = with_full_names(writer.write_overview(url, plan, committed), full_names(plan))
    if not status["clips"]:
        raise PseudotrackError(f"Nothing was {task.done}. {_commonest_reasons(status['skipped'])}")
    added = sum(each["clips"] for unit, each in committed.items() if unit not in before)
    elapsed = time.monotonic() - started
    return {**status, "dataset": storage.redact(url), "clips_added": added, "elapsed": elapsed}


def _run(
    task: Task, units: list[Unit], teachers: list[CheckedTeacher], inputs: Catalog, committed: Records
) -> None:
    for unit in units:
        if not unit.sources:
            commit(task.url, UnitContent(unit.number, skipped=dict.fromkeys(unit.withdrawn, WITHDRAWN)))
    if units := [unit for unit in units if unit.sources]:
        given = counted(len(inputs.sources) + len(inputs.skipped), "video")
        say(f"{task.title} {sum(len(unit.sources) for unit in units):,} of {given} into {task.url}")
        run_units(task, units, teachers, anything_done=_clips(committed) > 0)


def _foresee(task: Task, inputs: Catalog, retry: bool, plan: Plan, committed: Records) -> list[Unit]:
    """The units that have work, without writing the plan."""
    entries = new_entries(task.url, plan, inputs, committed, task.recipe, retry)
    units = pending_units(Plan(plan.files, plan.entries + entries), inputs, committed)
    return [unit for unit in units if unit.sources]


def _named_teachers(
    task: Task,
    teachers: list[CheckedTeacher],
    stored: dict[str, Any],
    description: dict[str, Any],
    work: Callable[[], list[Unit]],
    write: bool = True,
) -> dict[str, str]:
    """What the dataset calls each teacher. One that has changed is refused, unless the recipe accepts it."""
    names, changes = writer.match_teachers(stored, description)
    accepts = task.recipe.teachers.accept_changes
    if changes and not (task.shards.stamps(task.url) or _clips(read_summaries(task.url))):
        names, stored = list(description["teachers"]), description  # there is nothing to mix
    elif (accepts or all(teachers[place].is_bundled for place in changes)) and not (changes and work()):
        changes = {}  # a finished dataset does not mind that a release has brought new weights
    elif not accepts:
        raise UsageError(_refusal(task, teachers, names, changes))
    if changes and write:
        described = list(description["teachers"].values())
        added = {names[place]: described[place] for place in changes}
        writer.replace_description(task.url, {**stored, "teachers": stored["teachers"] | added})
    return {teacher.name: name for teacher, name in zip(teachers, names, strict=True)}


def _refusal(task: Task, teachers: list[CheckedTeacher], names: list[str], changes: dict[int, str]) -> str:
    listed = "; ".join(f"{teachers[place].name}: {what}" for place, what in changes.items())
    by_release = all(teachers[place].is_bundled for place in changes)
    return (
        f"{storage.redact(task.url)} was started with different teachers ({listed})."
        f"{' They came with another release of pseudotrack.' if by_release else ''} "
        "Use a new folder, or add --set teachers.accept_changes=true to keep the old labels and continue. "
        f"The changed teachers are then recorded as {', '.join(names[place] for place in changes)}."
    )


def _any_withdrawn(plan: Plan, inputs: Catalog, committed: Records) -> bool:
    """By a second driver, or because it changed while the job ran."""
    withdrawn = {
        (name, unit)
        for unit, each in committed.items()
        for name, why in each["skipped"].items()
        if why == WITHDRAWN
    }
    latest = plan.by_source() if withdrawn else {}
    return any(name in latest and (name, latest[name].unit) in withdrawn for name in inputs.names())


def _clips(committed: Records) -> int:
    return sum(summary["clips"] for summary in committed.values())


def _with_geometry_if_needed(inputs: Catalog, teachers: list[CheckedTeacher]) -> Catalog:
    needy = next((teacher.name for teacher in teachers if teacher.needs_geometry), None)
    if needy is None:
        return inputs
    if not any(source.geometry for source in inputs.sources):
        raise UsageError(
            f"The teacher {needy} needs depth and camera poses, and none of these videos has them."
        )
    reason = f"has no geometry, which {needy} needs"
    lacking = [(source.name, reason) for source in inputs.sources if not source.geometry]
    sources = [source for source in inputs.sources if source.geometry]
    return replace(inputs, sources=sources, skipped=[*inputs.skipped, *lacking])


def _commonest_reasons(skipped: list[dict[str, str]]) -> str:
    example = {row["reason"]: row["source"] for row in reversed(skipped)}
    counts = Counter(row["reason"] for row in skipped).most_common(3)
    return " ".join(
        f"{example[reason]}{f' and {count - 1} more' if count > 1 else ''}: {reason}."
        for reason, count in counts
    )

"""`label`: check everything, plan, run what is pending, and sum up."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pseudotrack import storage
from pseudotrack.configs.loading import Config, load_recipe, public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset import layout, writer
from pseudotrack.dataset.integrity import recover
from pseudotrack.dataset.plans import Plan, read_plan
from pseudotrack.dataset.records import Records, read_summaries
from pseudotrack.errors import PseudotrackError, StorageError, UsageError
from pseudotrack.pipeline.catalog import Catalog, catalog
from pseudotrack.pipeline.dry_run import dry_run as estimate
from pseudotrack.pipeline.executor import run_units
from pseudotrack.pipeline.label import Labelling
from pseudotrack.pipeline.plan import new_entries, pending_units, update_plan
from pseudotrack.pipeline.prepare import check_settings
from pseudotrack.progress import counted, say
from pseudotrack.teachers.pool import CheckedTeacher, check_teachers

Videos = storage.Url | Iterable[storage.Url]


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
    started = time.monotonic()
    recipe, url = load_recipe(config), storage.absolute(out)
    check_settings(recipe)
    writer.check_destination(url)
    plan = read_plan(url)
    inputs = catalog(videos, known={entry.source for entry in plan.entries if entry.unit is not None})
    teachers = check_teachers(recipe.teachers)
    inputs = _with_geometry_if_needed(inputs, teachers)
    description = _describe(recipe, teachers)
    if dry_run:
        writer.check_destination(url, description)
        before = read_summaries(url)
        plan = Plan(plan.files, plan.entries + new_entries(url, plan, inputs, before, recipe, retry=False))
        return estimate(Labelling(url, recipe), list(pending_units(plan, inputs, before)), teachers)

    writer.create(url, description)
    try:
        before = recover(url)
        plan = update_plan(url, plan, inputs, before, recipe, retry_failed)
        plan, committed = _label_pending(url, plan, inputs, before, recipe, teachers)
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise
    except StorageError:
        raise
    except PseudotrackError:
        writer.write_overview(url, read_plan(url))
        raise
    status = writer.write_overview(url, plan, committed)
    if not status["clips"]:
        raise PseudotrackError(f"Nothing was labelled. {_commonest_reasons(status['skipped'])}")
    added, elapsed = status["clips"] - _clips(before), time.monotonic() - started
    return {**status, "dataset": storage.redact(url), "clips_added": added, "elapsed": elapsed}


def _label_pending(
    url: str, plan: Plan, inputs: Catalog, committed: Records, recipe: Recipe, teachers: list[CheckedTeacher]
) -> tuple[Plan, Records]:
    units = list(pending_units(plan, inputs, committed))
    while units:
        given = counted(len(inputs.sources) + len(inputs.skipped), "video")
        say(f"Labelling {sum(len(unit.sources) for unit in units):,} of {given} into {url}")
        run_units(Labelling(url, recipe), units, teachers, anything_done=_clips(committed) > 0)
        committed = recover(url)
        if not _clips(committed):
            break
        # A second driver, given other videos, may have withdrawn some of ours. Take them up again.
        plan = update_plan(url, read_plan(url), inputs, committed, recipe, retry_failed=False)
        units = [unit for unit in pending_units(plan, inputs, committed) if not unit.withdrawn]
    return plan, committed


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
    return Catalog([source for source in inputs.sources if source.geometry], [*inputs.skipped, *lacking])


def _describe(recipe: Recipe, teachers: list[CheckedTeacher]) -> dict[str, Any]:
    described = {
        each.name: layout.describe_teacher(each.kind, each.info, each.weights_sha256) for each in teachers
    }
    return writer.describe(public_form(recipe), described)


def _commonest_reasons(skipped: list[dict[str, str]]) -> str:
    example = {row["reason"]: row["source"] for row in reversed(skipped)}
    counts = Counter(row["reason"] for row in skipped).most_common(3)
    return " ".join(
        f"{example[reason]}{f' and {count - 1} more' if count > 1 else ''}: {reason}."
        for reason, count in counts
    )

"""`label --dry-run`: label a few videos in this process, write nothing, and extrapolate."""

import time
from typing import Any

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.plans import Plan
from pseudotrack.dataset.records import read_summaries
from pseudotrack.dataset.sample import Sample
from pseudotrack.pipeline.catalog import Catalog
from pseudotrack.pipeline.plan import Unit, new_entries, pending_units
from pseudotrack.pipeline.tracking import Answer, ask
from pseudotrack.pipeline.unit import label_video, outcome_of, try_prepare
from pseudotrack.progress import progress
from pseudotrack.teachers.pool import CheckedTeacher

_SAMPLE_VIDEOS = 16
_ENOUGH_SECONDS = 20


def estimate(
    url: str, plan: Plan, inputs: Catalog, recipe: Recipe, teachers: list[CheckedTeacher]
) -> dict[str, Any]:
    """What the pending videos will give and cost. The plan is shuffled, so its head is a fair sample."""
    committed = read_summaries(url)
    plan = Plan(plan.files, plan.entries + new_entries(url, plan, inputs, committed, recipe, retry=False))
    units = list(pending_units(plan, inputs, committed))
    sources = [source for unit in units for source in unit.sources]
    loaded = {teacher.name: teacher.load() for teacher in teachers}

    def ask_by_name(name: str, sample: Sample) -> Answer:
        return ask(name, loaded[name], sample, recipe.teachers.cycle_error)

    contents, started = [], time.monotonic()
    with progress("Sampling", min(len(sources), _SAMPLE_VIDEOS), "videos") as advance:
        for source in sources[:_SAMPLE_VIDEOS]:
            video = label_video(source, try_prepare(source, recipe), recipe, ask_by_name)
            contents.append(outcome_of(Unit(0, [source], []), [video]).content)
            advance()
            if time.monotonic() - started > _ENOUGH_SECONDS:
                break
    scale = len(sources) / max(len(contents), 1)
    seconds = (time.monotonic() - started) * scale
    actors = recipe.cluster.actors or 1
    return {
        "videos": len(sources),
        "sampled": len(contents),
        "clips": round(scale * sum(len(content.clips) for content in contents)),
        "shards": len(units),
        "bytes": round(scale * sum(len(clip.data) for content in contents for clip in content.clips)),
        "actors": actors,
        "seconds": seconds / actors,
        "skipped": [
            {"source": name, "reason": why} for each in contents for name, why in each.skipped.items()
        ],
    }

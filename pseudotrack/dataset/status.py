"""How far a dataset has come, from its files alone: this works during a job and from any machine."""

from collections import Counter
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.plans import Plan, read_plan
from pseudotrack.dataset.records import Records, read_summaries

_MAX_IDLE = 0.15  # teachers that wait for a larger share of their time are not the bottleneck


def dataset_status(url: storage.Url) -> dict[str, Any]:
    description = layout.read_description(url)
    url = storage.absolute(url)
    return tally(description, read_plan(url), read_summaries(url))


def tally(description: dict[str, Any], plan: Plan, summaries: Records) -> dict[str, Any]:
    """Every input is in exactly one of three states: labelled, pending or skipped."""
    inputs = plan.by_source()
    skipped, pending = [], 0
    for entry in inputs.values():
        if entry.unit is None:
            skipped.append({"source": entry.source, "reason": entry.reason})
        elif entry.unit not in summaries:
            pending += 1
        elif reason := summaries[entry.unit]["skipped"].get(entry.source):
            skipped.append({"source": entry.source, "reason": reason})
    drops, seconds, pace = (_total(summaries, name) for name in ("drops", "seconds", "pace"))
    teachers = description["teachers"]
    return {
        "task": layout.task_of(description),
        "videos": len(inputs),
        "labelled": len(inputs) - pending - len(skipped),
        "pending": pending,
        "complete": bool(inputs) and not pending,
        "clips": sum(summary["clips"] for summary in summaries.values()),
        "frames": sum(summary["frames"] for summary in summaries.values()),
        "shards": sum(summary["clips"] > 0 for summary in summaries.values()),
        "bytes": sum(summary["size"] for summary in summaries.values()),
        "teachers": list(teachers),
        "non_commercial": [name for name, teacher in teachers.items() if not teacher["commercial_use"]],
        "drops": drops,
        "seconds": seconds,
        "pace": pace,
        "bottleneck": _bottleneck(pace),
        "skipped": skipped,
    }


def _total(summaries: Records, name: str) -> dict[str, Any]:
    """One of the records' tables added up, largest first."""
    total: Counter[str] = Counter()
    for summary in summaries.values():
        total.update(summary.get(name, {}))
    return dict(total.most_common())


def _bottleneck(pace: dict[str, float]) -> str | None:
    waits = {stage: seconds for stage, seconds in pace.items() if stage != "teachers"}
    if sum(waits.values()) > _MAX_IDLE * sum(pace.values()):
        return max(waits, key=waits.__getitem__)
    return "teachers" if pace else None

"""The end of a run: which weights are the result, and what can honestly be said of them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from pseudotrack import run_layout, storage
from pseudotrack.evaluation.comparison import COMPARED, compare, has_interval, limits_of, paired_difference
from pseudotrack.networks.student_file import check_intact
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.trainer import History, Task
from pseudotrack.teachers.weights import fetch_weights

Validation = dict[str, Any]

_CURVE_POINTS = 200
_FIGURE_NAMES = {"aj": "AJ", "delta_avg": "delta_avg", "oa": "OA", "returned": "share"}
_RELATIONS = {
    "better": "beats",
    "worse": "is worse than",
    "tie": "ties with",
    "mixed": "is partly better and partly worse than",
}
_TITLES = {
    "pseudo_labels": "Agreement with the teachers on held-out videos, which is not accuracy",
    "cycle": "Tracks that come back to their query",
    "synthetic": "On synthetic scenes",
}


def conclude(history: History, folder: RunFolder, task: Task) -> None:
    """Write the result and then the summary, whose presence marks the run as finished."""
    task.finish(history.validations)
    start, chosen = history.validations[0], choose(history.validations)
    changes = changes_between(start, chosen)
    summary = {
        **folder.places(),
        "steps": history.step,
        "samples": history.samples,
        "skipped_steps": len(history.skipped_steps),
        "chosen_step": chosen["step"],
        "licence": task.card.licence,
        "commercial_use": task.card.commercial_use,
        "outcome": outcome(changes),
        "verdict": verdict(changes, chosen["step"], history.step),
        "changes": changes,
        "examples_held_out": "pseudo_labels" in chosen,
        "seconds": history.seconds,
        "bottleneck": max(history.seconds, key=history.seconds.__getitem__),
        "data_wait_share": history.seconds["waiting for data"] / sum(history.seconds.values()),
        "loss_curve": _curve(history.losses),
        "validations": history.validations,
    }
    deliver(folder, chosen["step"])
    plain = json.loads(json.dumps(summary), parse_constant=lambda _: None)
    folder.write(storage.join(folder.url, run_layout.SUMMARY), json.dumps(plain, indent=1).encode())


def deliver(folder: RunFolder, step: int) -> None:
    snapshot = fetch_weights(folder.snapshot(step))
    check_intact(snapshot)
    folder.write_weights(folder.student, snapshot.read_bytes())


def choose(validations: Sequence[Validation]) -> Validation:
    """The last, unless the user's annotations favour an earlier one. No other evidence is good enough."""
    if "annotations" not in validations[-1]:
        return validations[-1]
    return max(reversed(validations), key=_merit)


def _merit(validation: Validation) -> list[float]:
    return [np.nan_to_num(validation["annotations"][figure]) for figure in ("aj", "delta_avg")]


def changes_between(start: Validation, end: Validation) -> dict[str, Any]:
    """By kind of evidence and figure, the paired difference with its interval. Higher is better."""
    changes = {}
    for kind in [kind for kind in end if kind in start and kind != "step"]:
        after, before = end[kind]["videos"], start[kind]["videos"]
        if kind == "cycle":
            gains = [after[video]["returned"] - before[video]["returned"] for video in after]
            changes[kind] = {"returned": paired_difference(np.array(gains))}
        else:
            left_out = end[kind].get("left_out"), start[kind].get("left_out")
            changes[kind] = compare(after, before, left_out=left_out if all(left_out) else None)
    return changes


def outcome(changes: dict[str, Any]) -> str:
    """`better`, `worse`, `mixed` or `tie` on annotations. Without any, accuracy is `unknown`."""
    if "annotations" not in changes:
        return "unknown"
    found = {changes["annotations"][figure]["verdict"] for figure in COMPARED} - {"tie"}
    return "mixed" if len(found) > 1 else found.pop() if found else "tie"


def verdict(changes: dict[str, Any], chosen_step: int, last_step: int) -> str:
    """A line on accuracy, and one for each other kind of evidence."""
    if "annotations" not in changes:
        first = (
            "Whether the student beats its starting point on your footage is not known: "
            "`pseudotrack evaluate` can tell, given a few annotated points."
        )
    elif chosen_step:
        first = (
            f"On your annotations the student {_RELATIONS[outcome(changes)]} its starting point: "
            f"{_described(changes['annotations'])}. They also chose these weights "
            f"(step {chosen_step} of {last_step}), which flatters them a little."
        )
    else:
        return (
            "The student does not beat its starting point on your annotations, "
            "so the result holds the starting weights."
        )
    lines = [f"{title}: {_described(changes[kind])}." for kind, title in _TITLES.items() if kind in changes]
    if limits := limits_of(changes.get("annotations", {})):
        first += f" {limits}"
    if any(
        paired["videos"] and not has_interval(paired) for each in changes.values() for paired in each.values()
    ):
        lines.append("A change without an interval was measured on too few videos to tell.")
    return "\n".join([first, *lines])


def _described(change: dict[str, Any]) -> str:
    parts = []
    for figure, paired in change.items():
        interval = " ({verdict}, 95% interval {low:+z.1f} to {high:+z.1f})"
        form = " {difference:+z.1f}" + (interval if has_interval(paired) else "")
        if paired["videos"]:
            parts.append(_FIGURE_NAMES[figure] + form.format(**paired))
    return ", ".join(parts) or "no figure"


def _curve(losses: list[float]) -> list[dict[str, float]]:
    """The mean loss over at most `_CURVE_POINTS` stretches, each at its last step."""
    stretches = np.array_split(np.arange(len(losses)), min(len(losses), _CURVE_POINTS))
    values = np.array(losses)
    return [{"step": int(steps[-1]) + 1, "loss": float(values[steps].mean())} for steps in stretches]

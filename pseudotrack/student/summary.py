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
_HARMLESS_FALL = 1.0  # points of delta_avg
_FIGURE_NAMES = {"aj": "AJ", "delta_avg": "delta_avg", "oa": "OA"}
_RELATIONS = {
    "better": "beats",
    "worse": "is worse than",
    "tie": "ties with",
    "mixed": "is partly better and partly worse than",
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
        "verdict": verdict(start, chosen, history.validations[-1]),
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
    """The best on the user's annotations. Without any, the last that is not clearly worse than the start."""
    if "annotations" in validations[-1]:
        return max(reversed(validations), key=_merit)
    return next(each for each in reversed(validations) if not _has_strayed(validations[0], each))


def _has_strayed(start: Validation, end: Validation) -> bool:
    """The start is usually one of the teachers, so a small fall in agreement with them means nothing."""
    paired = changes_between(start, end).get("pseudo_labels", {}).get("delta_avg")
    return bool(paired) and paired["verdict"] == "worse" and paired["difference"] < -_HARMLESS_FALL


def _merit(validation: Validation) -> list[float]:
    return [np.nan_to_num(validation["annotations"][figure]) for figure in ("aj", "delta_avg")]


def changes_between(start: Validation, end: Validation) -> dict[str, Any]:
    """By kind of evidence and figure, the paired difference with its interval. Higher is better."""
    changes = {}
    for kind in [kind for kind in end if kind in start and kind != "step"]:
        if kind == "pseudo_labels" and "left_out" not in start[kind]:
            continue  # release 0.2.0 measured it against each teacher alone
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


def verdict(start: Validation, chosen: Validation, last: Validation) -> str:
    """A line on accuracy, and without annotations one on whether training did harm."""
    changes = changes_between(start, chosen)
    if list(changes) == ["synthetic"]:  # pretraining
        return f"On generated scenes: {_described(start, chosen, 'synthetic', 'delta_avg')}."
    if "annotations" not in changes:
        unknown = (
            "Whether the student beats its starting point on your footage is not known: "
            "`pseudotrack evaluate` can tell, given a few annotated points."
        )
        return "\n".join([unknown, *_harm(start, chosen, last)])
    if not chosen["step"]:
        return (
            "The student does not beat its starting point on your annotations, "
            "so the result holds the starting weights. "
            f"Training took {_described(start, last, 'annotations', 'delta_avg')}."
        )
    change = changes["annotations"]
    lines = [f"On your annotations the student {_RELATIONS[outcome(changes)]} its starting point:"]
    lines += [
        f"  {_described(start, chosen, 'annotations', figure)}"
        for figure in change
        if change[figure]["videos"]
    ]
    steps = f"step {chosen['step']} of {last['step']}"
    lines.append(f"They also chose these weights ({steps}), which flatters them a little.")
    return "\n".join(filter(None, [*lines, limits_of(change)]))


def _harm(start: Validation, chosen: Validation, last: Validation) -> list[str]:
    if not changes_between(start, last).get("pseudo_labels", {}).get("delta_avg", {}).get("videos"):
        return []
    agreement = _described(start, last, "pseudo_labels", "delta_avg")
    lines = [f"Agreement with the teachers on held-out clips, which shows harm but not gains: {agreement}."]
    if chosen["step"] != last["step"]:
        kept = f"those of step {chosen['step']}" if chosen["step"] else "the starting weights"
        lines.append(f"The last weights are clearly worse, so the result holds {kept}.")
    return lines


def _described(start: Validation, end: Validation, kind: str, figure: str) -> str:
    paired = changes_between(start, end)[kind][figure]
    interval = (
        "95% interval {low:+z.1f} to {high:+z.1f}" if has_interval(paired) else "too few videos to tell"
    )
    change = ("{difference:+z.1f}, " + interval).format(**paired)
    return f"{_FIGURE_NAMES[figure]} from {start[kind][figure]:.1f} to {end[kind][figure]:.1f} ({change})"


def _curve(losses: list[float]) -> list[dict[str, float]]:
    """The mean loss over at most `_CURVE_POINTS` stretches, each at its last step."""
    stretches = np.array_split(np.arange(len(losses)), min(len(losses), _CURVE_POINTS))
    values = np.array(losses)
    return [{"step": int(steps[-1]) + 1, "loss": float(values[steps].mean())} for steps in stretches]

"""The result of `evaluate` as text for a person."""

import math
from typing import Any

from pseudotrack.evaluation.comparison import MIN_VIDEOS, limits_of

# Each figure's title, and what it means.
_FIGURES = {
    "aj": ("AJ", "average Jaccard, which scores position and visibility together"),
    "delta_avg": ("delta_avg", "position accuracy of visible points"),
    "apd": ("APD", "3D position accuracy of visible points"),
    "oa": ("OA", "occlusion accuracy, the points correctly called visible or hidden"),
    "delta_occluded": ("occluded", "position accuracy of hidden points"),
    "right": ("right", "precision, the points called visible that are visible and within 4 pixels"),
    "kept": ("kept", "recall, the visible points that are called visible"),
}


def summary(result: dict[str, Any]) -> str:
    """A table per tracker with a row per video, then the paired differences."""
    if result["mode"] == "tapvid3d":
        heading = f"TAPVid-3D clips: {result['videos']}. Scaling: {result['scaling']}. AJ is 3D-AJ."
    else:
        protocol = "all points together" if result["protocol"] == "joint" else "one point at a time"
        heading = f"Videos: {result['videos']}. Queries: {result['mode']}, {protocol}."
        if by := sorted(set(result["labels_by"].values())):
            heading += f" Labels by {' and by '.join(by)}."
    tables = [_table(name, scores) for name, scores in result["trackers"].items()]
    shown = {figure for scores in result["trackers"].values() for figure in _columns(scores)}
    legend = "\n".join(f"{title}: {meaning}" for key, (title, meaning) in _FIGURES.items() if key in shown)
    differences = map(_differences, result["comparisons"])
    return "\n\n".join(
        [f"{heading} Scores are percentages; higher is better.", *tables, legend, *differences]
    )


def _columns(scores: dict[str, Any]) -> list[str]:
    return [figure for figure in _FIGURES if not math.isnan(scores.get(figure, math.nan))]


def _table(name: str, scores: dict[str, Any]) -> str:
    columns = _columns(scores)
    rows = [[name, *(_FIGURES[figure][0] for figure in columns)]]
    for video, figures in [*scores["videos"].items(), ("mean", scores)]:
        rows.append([f"  {video}", *(f"{figures[figure]:.1f}".replace("nan", "-") for figure in columns)])
    width = max(len(row[0]) for row in rows)
    return "\n".join(title.ljust(width) + "".join(cell.rjust(11) for cell in cells) for title, *cells in rows)


def _differences(comparison: dict[str, Any]) -> str:
    lines = [f"{comparison['tracker']} minus {comparison['baseline']}"]
    for figure in filter(comparison.get, _FIGURES):
        paired = comparison[figure]
        verdict = "{verdict} (95% interval {low:+z.1f} to {high:+z.1f})".format_map(paired)
        if math.isnan(paired["low"]):
            verdict = f"no interval: it needs {MIN_VIDEOS} videos, or two tracks in each video"
        lines.append(f"  {_FIGURES[figure][0]:<10}{paired['difference']:+z6.1f}  {verdict}")
    return "\n".join(filter(None, [*lines, limits_of(comparison)]))

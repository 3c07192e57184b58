"""The result of `evaluate` as text for a person."""

import math
from typing import Any

from pseudotrack.evaluation.comparison import FEWEST_VIDEOS

_TITLES = {
    "aj": "AJ",
    "delta_avg": "delta_avg",
    "apd": "APD",
    "oa": "OA",
    "delta_occluded": "occluded",
    "right": "right",
    "kept": "kept",
}


def summary(result: dict[str, Any]) -> str:
    """A table per tracker with a row per video, then the paired differences."""
    if result["mode"] == "tapvid3d":
        heading = f"TAPVid-3D clips: {result['videos']}. Scaling: {result['scaling']}. AJ is 3D-AJ."
    else:
        protocol = "all points jointly" if result["protocol"] == "joint" else "one point at a time"
        heading = f"Videos: {result['videos']}. Queries: {result['mode']}, {protocol}."
    tables = [_table(name, scores) for name, scores in result["trackers"].items()]
    return "\n\n".join([f"{heading} Figures in percent.", *tables, *map(_differences, result["comparisons"])])


def _table(name: str, scores: dict[str, Any]) -> str:
    columns = [figure for figure in _TITLES if not math.isnan(scores.get(figure, math.nan))]
    rows = [[name, *(_TITLES[figure] for figure in columns)]]
    for video, figures in [*scores["videos"].items(), ("mean", scores)]:
        rows.append([f"  {video}", *(f"{figures[figure]:.1f}".replace("nan", "-") for figure in columns)])
    width = max(len(row[0]) for row in rows)
    return "\n".join(title.ljust(width) + "".join(cell.rjust(11) for cell in cells) for title, *cells in rows)


def _differences(comparison: dict[str, Any]) -> str:
    lines = [f"{comparison['tracker']} minus {comparison['baseline']}"]
    for figure in filter(comparison.get, _TITLES):
        paired = comparison[figure]
        interval = f"95% interval {paired['low']:+.1f} to {paired['high']:+.1f}"
        if math.isnan(paired["low"]):
            interval = f"telling two trackers apart takes {FEWEST_VIDEOS} videos or more"
        lines.append(f"  {_TITLES[figure]:<10}{paired['difference']:+6.1f}  {paired['verdict']} ({interval})")
    return "\n".join(lines)

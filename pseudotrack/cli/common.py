"""Options and output that the commands share."""

import json
import math
from typing import Annotated, Any

import typer

from pseudotrack.errors import UsageError
from pseudotrack.storage import redact

VideosArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="VIDEOS", help="Video files, folders, globs, or lists of videos (txt, CSV, Parquet)."
    ),
]
DatasetArgument = Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's folder or URL.")]
ConfigOption = Annotated[
    str,
    typer.Option(
        "--config", metavar="NAME|FILE", help="The recipe: builtin, small, open, full, paper, or a YAML file."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change one setting, such as student.steps=500. Repeatable."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def tracker_options(trackers: list[str], weights: list[str], options: list[str]) -> dict[str, dict[str, Any]]:
    """What `load_tracker` is given for each tracker, from `--weights` and `--option`."""
    from pseudotrack.configs.loading import parse_value

    chosen: dict[str, dict[str, Any]] = {name: {} for name in trackers}
    for entry in options:
        owner = next((name for name in trackers if entry.startswith(f"{name}:")), "")
        key, _, text = entry.removeprefix(f"{owner}:").partition("=")
        value = text if key == "weights" else parse_value(key, text)
        if value in (None, "") or not key.isidentifier() or key == "name":
            raise UsageError(
                f"--option takes KEY=VALUE, or TRACKER:KEY=VALUE for one named tracker, not {entry!r}."
            )
        for name in [owner] if owner else trackers:
            chosen[name][key] = value
    for entry in weights:
        owner = next((name for name in trackers if entry.startswith(f"{name}=")), "")
        if not owner and len(trackers) > 1:
            raise UsageError("With several trackers, name the one to load: --weights TRACKER=FILE.")
        chosen[owner or trackers[0]]["weights"] = entry.removeprefix(f"{owner}=")
    return chosen


def show(result: dict[str, Any], summary: str, as_json: bool) -> None:
    """Print a command's result, for a program or for a person."""
    print(json.dumps(_without_nan(result), indent=2) if as_json else redact(summary))


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so an undefined figure becomes null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

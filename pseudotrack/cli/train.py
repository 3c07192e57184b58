"""`pseudotrack train`."""

import os
from typing import Annotated, Any

import typer

import pseudotrack
from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption, show

RunOption = Annotated[
    str, typer.Option(metavar="RUN", help="The folder for the student and its checkpoints.")
]

_REMEDIES = {
    "waiting for data": "raise loader_threads, and give each worker as many cores",
    "forward and backward": "add GPUs or cores",
    "validation": "lower validations or validation_clips",
    "checkpoints": "raise checkpoint_seconds",
}


def train(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET", help="Datasets made by `label`.")],
    out: RunOption,
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fine-tune a student on datasets. Run it again to resume."""
    recipe = pseudotrack.load_recipe(config, overrides or ())
    show_training(pseudotrack.train(datasets, out, recipe), as_json)


def show_training(summary: dict[str, Any], as_json: bool) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one rank speaks for all
        show(summary, describe_training(summary), as_json)


def describe_training(summary: dict[str, Any]) -> str:
    terms = "" if summary["commercial_use"] else ", not for commercial use"
    student = f"Student: {summary['student']} ({summary['licence']}{terms})"
    return "\n".join([_steps(summary), _times(summary), student, summary["verdict"]])


def _steps(summary: dict[str, Any]) -> str:
    losses = [point["loss"] for point in summary["loss_curve"] if point["loss"] is not None]
    quarter = max(1, len(losses) // 4)
    first, last = sum(losses[:quarter]) / quarter, sum(losses[-quarter:]) / quarter
    skipped = (
        f" {summary['skipped_steps']:,} were skipped because the gradient was not finite."
        if summary["skipped_steps"]
        else ""
    )
    steps = f"{summary['steps']:,} steps on {summary['samples']:,} samples"
    return f"{steps}.{skipped} Mean loss: {first:.3f} in the first quarter, {last:.3f} in the last."


def _times(summary: dict[str, Any]) -> str:
    seconds, bottleneck = summary["seconds"], summary["bottleneck"]
    total = sum(seconds.values())
    times = ", ".join(f"{stage} {spent:,.1f} s ({spent / total:.0%})" for stage, spent in seconds.items())
    return f"Time: {times}.\nBottleneck: {bottleneck}. To go faster, {_REMEDIES[bottleneck]}."

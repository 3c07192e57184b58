"""`pseudotrack train`."""

import os
from typing import Annotated, Any

import typer

from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption, show


def train(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET...", help="What `label` wrote.")],
    out: Annotated[str, typer.Option(metavar="RUN", help="The run's folder. The same call again resumes.")],
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fine-tune a student on labelled datasets."""
    from pseudotrack.configs.loading import load_recipe

    recipe = load_recipe(config, overrides or ())
    from pseudotrack.student import jobs

    show_training(jobs.train(datasets, out, recipe), as_json)


def show_training(summary: dict[str, Any], as_json: bool) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one rank speaks for all
        show(summary, describe_training(summary), as_json)


def describe_training(summary: dict[str, Any]) -> str:
    curve = summary["loss_curve"]
    losses = [point["loss"] for point in curve if point["loss"] is not None]
    tenth = max(1, len(losses) // 10)
    first, last = sum(losses[:tenth]) / tenth, sum(losses[-tenth:]) / tenth
    times = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in summary["seconds"].items())
    terms = "" if summary["commercial_use"] else ", not for commercial use"
    return "\n".join(
        [
            f"{summary['steps']} steps on {summary['samples']} samples. Loss {first:.3f} -> {last:.3f}.",
            f"Time: {times}. Bottleneck: {summary['bottleneck']}.",
            f"Student: {summary['student']} ({summary['licence']}{terms})",
            summary["verdict"],
        ]
    )

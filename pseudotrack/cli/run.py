from typing import Annotated

import typer

from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption, VideosArgument, show
from pseudotrack.cli.summaries import dataset_summary
from pseudotrack.cli.train import describe_training


def run(
    videos: VideosArgument,
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The folder for dataset/, student/ and report.html.")
    ],
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label videos, train a student and write a report.

    Run it again to resume, or after you add videos.
    """
    from pseudotrack.configs.loading import load_recipe

    recipe = load_recipe(config, overrides or ())
    from pseudotrack import workflow  # slow to import, so a mistyped setting is answered first

    result = workflow.run(videos, out, recipe)
    parts = [dataset_summary(result["dataset"]), describe_training(result["student"])]
    show(result, "\n\n".join([*parts, f"Report: {result['report']}"]), as_json)

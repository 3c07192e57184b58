from typing import Annotated

import typer

from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption, VideosArgument, show
from pseudotrack.cli.summaries import dataset_summary, estimate_summary


def label(
    videos: VideosArgument,
    out: Annotated[str, typer.Option(metavar="DATASET", help="The dataset's folder or URL.")],
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try skipped videos again.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate the clips, size and time. Write nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Label videos with the teachers. Run it again to resume."""
    from pseudotrack.configs.loading import load_recipe
    from pseudotrack.pipeline import job

    recipe = load_recipe(config, overrides or ())
    result = job.label(videos, out, recipe, retry_failed=retry_failed, dry_run=dry_run)
    show(result, estimate_summary(result) if dry_run else dataset_summary(result), as_json)

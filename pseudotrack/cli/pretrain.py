"""`pseudotrack pretrain`."""

from typing import Annotated

import typer

from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption
from pseudotrack.cli.train import show_training


def pretrain(
    out: Annotated[str, typer.Option(metavar="RUN", help="The run's folder. The same call again resumes.")],
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a tracker from scratch on synthetic scenes or Kubric."""
    from pseudotrack.configs.loading import load_recipe

    recipe = load_recipe(config, overrides or ())
    from pseudotrack.student import jobs

    show_training(jobs.pretrain(out, recipe), as_json)

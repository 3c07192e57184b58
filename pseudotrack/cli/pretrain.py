"""`pseudotrack pretrain`."""

import pseudotrack
from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption
from pseudotrack.cli.train import RunOption, show_training


def pretrain(
    out: RunOption,
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a tracker from scratch on generated scenes or Kubric."""
    recipe = pseudotrack.load_recipe(config, overrides or ())
    show_training(pseudotrack.pretrain(out, recipe), as_json)

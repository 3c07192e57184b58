"""A job that release 0.2.0 began goes on with that release's defaults."""

import copy
from collections.abc import Mapping
from typing import Any

from pseudotrack.configs.recipe import Recipe

_DEFAULTS: dict[str, dict[str, Any]] = {
    "clips": {"height": 256, "width": 384, "per_video": 4},
    "queries": {"moving_share": 0.25},
    "student": {"steps": 300, "crop": [160, 160], "synthetic_share": 0.3},
}
_ADDED_SINCE = {"clips": "channel", "queries": "keyframes", "student": "freeze"}  # these tell the release


def as_begun(recipe: Recipe, stored: Mapping[str, Any]) -> Recipe:
    """`stored` holds the sections of the recipe with which a dataset or a run was begun."""
    recipe, today = copy.deepcopy(recipe), Recipe()
    for name, earlier in _DEFAULTS.items():
        if not isinstance(stored.get(name), Mapping) or _ADDED_SINCE[name] in stored[name]:
            continue
        section = getattr(recipe, name)
        for key, value in earlier.items():
            if stored[name].get(key) == value and getattr(section, key) == getattr(getattr(today, name), key):
                setattr(section, key, value)
    return recipe

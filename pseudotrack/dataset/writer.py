"""Starting a dataset or resuming it, and writing the files that are derived from its records."""

import json
from itertools import count
from typing import Any

from pseudotrack import storage
from pseudotrack.configs.labelling import Teacher
from pseudotrack.configs.loading import differences
from pseudotrack.configs.public import public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset import layout
from pseudotrack.dataset.card import write_card
from pseudotrack.dataset.index import read_index, save_index
from pseudotrack.dataset.plans import Plan
from pseudotrack.dataset.records import Records, read_summaries, save_summaries
from pseudotrack.dataset.status import tally
from pseudotrack.errors import UsageError

_NO_EFFECT_ON_LABELS = ("cluster", "student", "pretrain")
_IN_WORDS = {
    "weights_sha256": "weights",
    "members_sha256": "the weights or code inside",
    "code_sha256": "code",
}


def describe(recipe: dict[str, Any], teachers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {"format": layout.FORMAT, "recipe": recipe, "teachers": teachers}


def check_destination(url: str, description: dict[str, Any] | None = None) -> dict[str, Any] | None:
    """Refuse anything but an empty folder, or a dataset with the same settings. Returns what that says."""
    try:
        storage.require_empty(url)
        return None
    except UsageError:
        if not layout.holds_dataset(url):
            raise
    stored = layout.read_description(url)
    if description and (task := layout.task_of(stored)) != layout.task_of(description):
        raise UsageError(f"{storage.redact(url)} holds the results of `{task}`. Give a new folder.")
    if description and (changes := differences(_settings(stored), _settings(description))):
        raise UsageError(
            f"{storage.redact(url)} was made with other settings ({'; '.join(changes)}). "
            "Restore those settings, or use a new folder."
        )
    return stored


def create(url: str, description: dict[str, Any]) -> dict[str, Any]:
    """Claim the folder. Of two drivers that start at once with different recipes, one is refused."""
    if stored := check_destination(url, description):
        return stored
    storage.publish(storage.join(url, layout.DESCRIPTION), _json(description))
    return check_destination(url, description) or description


def pool_names(recipe: dict[str, Any]) -> list[str]:
    """Teachers that were named by their files may be left with one name once their folders are hidden."""
    names = [Teacher.parse(entry).name for entry in recipe["teachers"]["pool"]]
    return [f"{name} ({place + 1})" if names.count(name) > 1 else name for place, name in enumerate(names)]


def match_teachers(stored: dict[str, Any], description: dict[str, Any]) -> tuple[list[str], dict[int, str]]:
    """What the dataset calls each teacher of the pool and, by place, how each that it does not know differs.

    A teacher that has changed gets a new name, such as `tiny@2`: one name never stands for two things.
    """
    names, changes = [], {}
    pool = pool_names(stored["recipe"])
    for place, (first, teacher) in enumerate(zip(pool, description["teachers"].values(), strict=True)):
        for name in (f"{first}@{number}" if number > 1 else first for number in count(1)):
            if name not in stored["teachers"]:
                break
            changes[place] = _teacher_changes(stored["teachers"][name], teacher)
            if not changes[place]:
                del changes[place]
                break
        names.append(name)
    return names, changes


def replace_description(url: str, description: dict[str, Any]) -> None:
    storage.write_bytes(storage.join(url, layout.DESCRIPTION), _json(description))


def write_overview(url: str, plan: Plan, summaries: Records | None = None) -> dict[str, Any]:
    """Bring the index, the summaries and the card up to date. Returns the dataset's status."""
    description, summaries = layout.read_description(url), summaries or read_summaries(url)
    status = tally(description, plan, summaries)
    save_summaries(url, summaries)
    if layout.task_of(description) != "label":
        return status
    index = read_index(url, summaries)
    save_index(url, index)
    if status["clips"]:
        write_card(url, description, status, index)
    return status


def _json(description: dict[str, Any]) -> bytes:
    return json.dumps(description, indent=2).encode()


def _teacher_changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    # Release 0.2.0 recorded no code, so nothing speaks against that. Of a consensus it recorded too little.
    old = {"code_sha256": new.get("code_sha256"), **old}
    old["tracker"] = public_form(old["tracker"], hide_folders=True)
    return ", ".join(_IN_WORDS.get(key, key) for key in new if old.get(key) != new[key])


def _settings(description: dict[str, Any]) -> dict[str, Any]:
    """The part of a recipe on which labels depend. A setting that it is too old to have had its default."""
    recipe = public_form(description["recipe"], hide_folders=True)
    for section, default in public_form(Recipe()).items():
        recipe[section] = default | recipe.get(section, {}) if isinstance(default, dict) else recipe[section]
    pool = dict(zip(pool_names(recipe), map(_pool_entry, recipe["teachers"]["pool"]), strict=True))
    return {
        **{key: value for key, value in recipe.items() if key not in _NO_EFFECT_ON_LABELS},
        "shards": {"jpeg_quality": recipe["shards"]["jpeg_quality"]},
        "teachers": {**recipe["teachers"], "accept_changes": None, "pool": list(pool), **pool},
        **{key: value for key, value in description.items() if key not in ("format", "recipe", "teachers")},
    }


def _pool_entry(entry: Any) -> dict[str, Any]:
    """Weights count by their hash, not their place."""
    teacher = Teacher.parse(entry)
    options = sorted((key, value) for key, value in teacher.options.items() if key != "device")
    listed = ", ".join(f"{key}={value}" for key, value in options)
    return {"options": listed or "none", "share": teacher.share}

"""Starting a dataset or resuming it, and writing the files that are derived from its records."""

import json
from typing import Any

from pseudotrack import storage
from pseudotrack.configs.labelling import Teacher
from pseudotrack.configs.loading import differences
from pseudotrack.dataset import layout
from pseudotrack.dataset.card import write_card
from pseudotrack.dataset.index import read_index, save_index
from pseudotrack.dataset.plans import Plan
from pseudotrack.dataset.records import Records, read_summaries, save_summaries
from pseudotrack.dataset.status import tally
from pseudotrack.errors import UsageError

_NO_EFFECT_ON_LABELS = ("cluster", "student", "pretrain")


def describe(recipe: dict[str, Any], teachers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {"format": layout.FORMAT, "recipe": recipe, "teachers": teachers}


def check_destination(url: str, description: dict[str, Any] | None = None) -> None:
    """Refuse anything but an empty folder, or a dataset whose labels `description` would make too."""
    try:
        storage.require_empty(url)
        return
    except UsageError:
        if not layout.holds_dataset(url):
            raise
    stored = layout.read_description(url)
    if description and (changes := differences(_label_makers(stored), _label_makers(description))):
        raise UsageError(
            f"{storage.redact(url)} was labelled with other settings ({'; '.join(changes)}). "
            "Go back to those, or give a new folder."
        )


def create(url: str, description: dict[str, Any]) -> None:
    """Claim the folder. Of two drivers that start at once with different recipes, one is refused."""
    check_destination(url, description)
    if not storage.publish(storage.join(url, layout.DESCRIPTION), json.dumps(description, indent=2).encode()):
        check_destination(url, description)


def write_overview(url: str, plan: Plan, summaries: Records | None = None) -> dict[str, Any]:
    """Bring the index, the summaries and the card up to date. Returns the dataset's status."""
    description, summaries = layout.read_description(url), summaries or read_summaries(url)
    status = tally(description, plan, summaries)
    save_summaries(url, summaries)
    save_index(url, read_index(url, summaries))
    if status["clips"]:
        write_card(url, description, status)
    return status


def _label_makers(description: dict[str, Any]) -> dict[str, Any]:
    """The part of a description on which labels depend. Weights count by their hash, not their place."""
    recipe = {key: value for key, value in description["recipe"].items() if key not in _NO_EFFECT_ON_LABELS}
    pool = [_pool_entry(entry, description["teachers"]) for entry in recipe["teachers"]["pool"]]
    return {
        **recipe,
        "shards": {"jpeg_quality": recipe["shards"]["jpeg_quality"]},
        "teachers": {**recipe["teachers"], "pool": [name for name, _ in pool], **dict(pool)},
    }


def _pool_entry(entry: Any, teachers: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    teacher = Teacher.parse(entry)
    options = sorted((key, value) for key, value in teacher.options.items() if key != "device")
    stored = teachers[teacher.name]
    return teacher.name, {
        "tracker": stored["tracker"],
        "weights": stored["weights_sha256"],
        "options": ", ".join(f"{key}={value}" for key, value in options) or "none",
        "share": teacher.share,
    }

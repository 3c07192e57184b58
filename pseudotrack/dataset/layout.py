"""Where things are in a dataset's folder, and what `dataset.json` says."""

import json
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.tracks import TrackerInfo, VisibilityRule

FORMAT = 1

DESCRIPTION = "dataset.json"
CARD = "README.md"
INDEX = "index.parquet"
SUMMARIES = "summaries.json"
PLANS = "plans"
SHARDS = "shards"
RECORDS = "records"
DAMAGED = "damaged"


def shard_name(unit: int) -> str:
    return f"{SHARDS}/{unit:06d}.tar"


def record_name(unit: int) -> str:
    return f"{RECORDS}/{unit:06d}.json"


def numbered_files(url: str, folder: str, suffix: str) -> dict[int, str]:
    """The stamp of each `NUMBER.suffix` in one of the dataset's folders, in order."""
    entries = storage.listing(storage.join(url, folder))
    stems = {name: name.removesuffix(suffix) for name in entries if name.endswith(suffix)}
    return dict(
        sorted((int(stem), storage.stamp(entries[name])) for name, stem in stems.items() if stem.isdigit())
    )


def holds_dataset(url: str) -> bool:
    return storage.info(storage.join(url, DESCRIPTION)) is not None


def read_description(url: storage.Url) -> dict[str, Any]:
    shown = storage.redact(url)
    try:
        description = json.loads(storage.read_bytes(storage.join(url, DESCRIPTION)))
        version = int(description["format"])
    except (FileNotFoundError, NotADirectoryError):
        in_a_run = storage.info(storage.join(url, "dataset", DESCRIPTION))
        hint = f" Did you mean {shown.rstrip('/')}/dataset?" if in_a_run else ""
        raise UsageError(f"{shown} is not a dataset: it has no {DESCRIPTION}.{hint}") from None
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{shown} is not a dataset: its {DESCRIPTION} is not pseudotrack's.") from None
    if version > FORMAT:
        raise PseudotrackError(f"{shown} has format {version}, which needs a newer pseudotrack.")
    return description


def task_of(description: dict[str, Any]) -> str:
    """The command that made it: `label`, or `track`, whose folder has the same plans and records."""
    return description.get("task", "label")


def describe_teacher(tracker: str, info: TrackerInfo, weights_sha256: str | None) -> dict[str, Any]:
    return {"tracker": tracker, **info.stored(), "weights_sha256": weights_sha256}


def teacher_infos(description: dict[str, Any]) -> dict[str, TrackerInfo]:
    return {
        name: TrackerInfo(
            teacher["licence"],
            teacher["commercial_use"],
            teacher["tracks_backwards"],
            teacher["trusts_occluded"],
            VisibilityRule(**teacher["rule"]),
        )
        for name, teacher in description["teachers"].items()
    }

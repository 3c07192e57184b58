"""What `train` is given, checked before any work: the starting tracker, the settings and the datasets."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack import storage
from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.layout import SHARDS
from pseudotrack.dataset.reader import Dataset
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.student_file import StudentCard
from pseudotrack.student.data.sampler import chosen_clips
from pseudotrack.student.data.selection import parse_filter
from pseudotrack.student.data.synthetic import check_scenes
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.teachers.weights import file_sha256
from pseudotrack.tracks import TrackerInfo


def check_settings(settings: StudentSettings, datasets: int) -> None:
    if not datasets:
        raise UsageError("Give at least one dataset to train on.")
    if settings.dataset_weights and len(settings.dataset_weights) != datasets:
        raise UsageError(f"student.dataset_weights must hold one weight for each dataset: {datasets}.")
    if settings.crop and len(settings.crop) != 2:
        raise UsageError("student.crop must be [height, width], or null.")
    parse_filter(settings.filter)
    if settings.synthetic_share:
        check_scenes(settings, "student")
    if settings.annotations:
        read_benchmark(settings.annotations)


def load_start(settings: StudentSettings) -> tuple[TrackingNetwork, StudentCard, str]:
    """The network of `student.init`, its card, and the hash of its weights."""
    options = {**settings.options, "precision": "float32", "device": "cpu"}
    tracker = load_tracker(settings.init, options.pop("weights", settings.weights), **options)
    network = getattr(tracker, "network", None)
    if not isinstance(network, TrackingNetwork) or not network.trainable:
        raise UsageError(
            f"{storage.redact(settings.init)} cannot be a student. "
            "Set student.init to tiny, cotracker3_offline, cotracker3_online or a trained student's file."
        )
    if tracker.resolution == "native":
        raise UsageError(
            "A student needs a fixed resolution: set student.options.resolution to [height, width]."
        )
    card = StudentCard(tracker.resolution, tracker.info.licence, tracker.info.commercial_use)
    return network, card, file_sha256(tracker.weights_path)


def taught_by(card: StudentCard, teachers: Iterable[TrackerInfo]) -> StudentCard:
    """The start's licence, and that of every teacher that restricts what its labels may be used for."""
    restricted = sorted({teacher.licence for teacher in teachers if not teacher.commercial_use})
    licence = " AND ".join(dict.fromkeys(" AND ".join([card.licence, *restricted]).split(" AND ")))
    return replace(card, licence=licence, commercial_use=card.commercial_use and not restricted)


def usable_clips(dataset: Dataset, condition: str | None) -> pa.Table:
    """The clips that pass the filter. A cut or missing shard is refused now, an altered one on reading."""
    shown = storage.redact(dataset.url)
    if not len(dataset):
        raise UsageError(f"{shown} holds no clips yet.")
    clips = chosen_clips(dataset, condition)
    if not len(clips):
        raise UsageError(f"None of the {len(dataset)} clips of {shown} passes student.filter.")
    index = dataset.index
    ends = pa.table({"shard": index["shard"], "end": pc.add(index["offset"], index["size"])})
    files = storage.listing(storage.join(dataset.url, SHARDS))
    for row in ends.group_by("shard").aggregate([("end", "max")]).to_pylist():
        if files.get(row["shard"].rpartition("/")[2], {"size": 0})["size"] < row["end_max"]:
            raise PseudotrackError(
                f"The shard {shown}/{row['shard']} is cut or missing. Run `label` again to redo it."
            )
    return clips

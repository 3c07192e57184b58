"""What `train` is given, checked before any work: the starting tracker, the settings and the datasets."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import torch

from pseudotrack import storage
from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.layout import SHARDS
from pseudotrack.dataset.reader import Dataset
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.registry import BUILT_IN, named_architecture
from pseudotrack.networks.student_file import StudentCard
from pseudotrack.progress import say
from pseudotrack.seeds import generator
from pseudotrack.student.data.sampler import chosen_clips
from pseudotrack.student.data.selection import parse_filter
from pseudotrack.student.data.synthetic import check_scenes
from pseudotrack.teachers.base import checked_resolution
from pseudotrack.teachers.registry import load_tracker, resolve
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import fetch_weights, file_sha256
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


def load_start(settings: StudentSettings, seed: int) -> tuple[StudentNetwork, StudentCard, str]:
    """The network of `student.init`, its card, and the hash of its weights."""
    options = {**settings.options, "precision": "float32", "device": "cpu"}
    weights = options.pop("weights", settings.weights)
    tracker_class, student_file = resolve(settings.init)
    if not issubclass(tracker_class, StudentTracker):
        raise _not_a_student(settings.init)
    named = tracker_class.network_class
    if named and not named.spec.trainable:
        raise _not_a_student(settings.init)
    if options.get("resolution") == "native":
        raise UsageError(
            "A student needs a fixed resolution: set student.options.resolution to [height, width]."
        )
    if named and not (weights or student_file or tracker_class.official_weights):
        say(f"{settings.init} starts from random weights, since student.weights names none.")
        network, card = from_scratch(named, options.get("size"), seed)
        spec = named.spec
        size = checked_resolution(
            options.get("resolution", spec.resolution), spec.size_multiple, spec.min_side
        )
        card, digest = replace(card, resolution=size), "random"  # type: ignore[arg-type]
    else:
        tracker = load_tracker(settings.init, weights, **options)
        network, digest = tracker.network, file_sha256(tracker.weights_path)
        card = StudentCard(tracker.resolution, tracker.info.licence, tracker.info.commercial_use)
    if not network.spec.trainable:
        raise _not_a_student(settings.init)
    if settings.freeze_visibility:
        network.freeze_visibility()  # to refuse now a network that cannot
    return network, card, digest


def from_scratch(
    network_class: type[StudentNetwork], size: str | None, seed: int
) -> tuple[StudentNetwork, StudentCard]:
    if not network_class.spec.trainable:
        raise _not_a_student(network_class.architecture)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(generator(seed, "weights").integers(1 << 62)))
        network = network_class.build(network_class.named_size(size))
        network.initialise(fetch_weights)
    spec = network.spec
    if network.architecture in BUILT_IN:  # the licence in their spec is that of the official weights
        return network, StudentCard(spec.resolution, "Apache-2.0", commercial_use=True)
    return network, StudentCard(spec.resolution, spec.licence, spec.commercial_use)


def _not_a_student(name: str) -> UsageError:
    names = [name for name in BUILT_IN if named_architecture(name).spec.trainable]
    return UsageError(
        f"{storage.redact(name)} cannot be a student. Use {', '.join(names)}, a trained student's file, "
        "or module:Class for a subclass of pseudotrack.StudentNetwork."
    )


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

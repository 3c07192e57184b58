"""The network that a run starts from, and the licence of what it becomes."""

from collections.abc import Iterable
from dataclasses import replace

import torch

from pseudotrack import storage
from pseudotrack.configs.student import StudentSettings
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.registry import BUILT_IN, named_architecture
from pseudotrack.networks.student_file import StudentCard
from pseudotrack.progress import say
from pseudotrack.seeds import generator
from pseudotrack.teachers.base import checked_resolution
from pseudotrack.teachers.registry import load_tracker, resolve
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import fetch_weights, file_sha256
from pseudotrack.tracks import TrackerInfo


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
    freeze_for_fine_tuning(network, settings)  # to refuse now what cannot be frozen
    return network, card, digest


def freeze_for_fine_tuning(network: StudentNetwork, settings: StudentSettings) -> None:
    if settings.freeze_visibility:
        network.freeze_visibility()
    # A network's own choice may include all that its visibility could learn from.
    learns_visibility = settings.hold_visibility or not settings.freeze_visibility
    usual = () if learns_visibility else network.spec.frozen_parts
    freeze_parts(network, usual if settings.freeze is None else settings.freeze, "student")


def freeze_parts(network: StudentNetwork, names: Iterable[str], section: str) -> None:
    parts = dict(network.named_modules())
    for name in names:
        if not name or name not in parts:
            known = ", ".join(dict(network.named_children()))
            raise UsageError(f"{section}.freeze: {network.architecture} has no part {name!r}, but {known}.")
        parts[name].requires_grad_(False)
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise UsageError(f"{section}.freeze leaves nothing of {network.architecture} to train.")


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


def users_class(network_class: type[StudentNetwork]) -> type[StudentNetwork] | None:
    return None if network_class.architecture in BUILT_IN else network_class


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

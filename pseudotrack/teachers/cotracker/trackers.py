"""Each tracker's weights and options."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.cotracker.config import TRAINING_SIZE
from pseudotrack.networks.cotracker.cotracker2 import CoTracker2 as CoTracker2Network
from pseudotrack.networks.cotracker.official import from_official, official_architecture
from pseudotrack.networks.cotracker.sizes import named_size
from pseudotrack.networks.student_file import StudentCard, is_student_file, load_student
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_resolution
from pseudotrack.teachers.cotracker.protocols import PROTOCOLS
from pseudotrack.teachers.cotracker.running import LEAST_SIDE, SIDE_MULTIPLE, NetworkTracker
from pseudotrack.teachers.neural import checked_choice, checked_count, checked_switch
from pseudotrack.teachers.weights import OfficialWeights

_OFFICIAL_CARD = StudentCard(TRAINING_SIZE, "CC-BY-NC-4.0", commercial_use=False)


class TrainedStudent(NetworkTracker):
    """A file that `train` or `pretrain` wrote, or an official one. Subclasses insist on an architecture."""

    architecture: str | None = None

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int | None = None,
        resolution: Resolution | None = None,
        support_points: bool | None = None,
        size: str | None = None,
        protocol: str = "wrapper",
        reversed_pass: bool | None = None,
        compile: bool = False,
    ) -> None:
        """`protocol` sets the visibility rule, and the defaults of the other options."""
        switches = {"support_points": support_points, "reversed_pass": reversed_pass}
        changes: dict = {name: checked_switch(name, on) for name, on in switches.items() if on is not None}
        if iterations is not None:
            changes["iterations"] = checked_count("iterations", iterations)
        if resolution is not None:
            resolution = checked_resolution(resolution, SIDE_MULTIPLE, LEAST_SIDE)
        if self.architecture:
            named_size(self.architecture, size)
            checked_choice("protocol", protocol, PROTOCOLS[self.architecture])
        super().__init__(weights, device, precision, compile)
        network, card = self._load(size)
        protocols = PROTOCOLS[network.architecture]
        self._adopt(
            network,
            card,
            replace(protocols[checked_choice("protocol", protocol, protocols)], **changes),
            resolution,
        )

    @cached_property
    def engine(self) -> TrackingNetwork:  # type: ignore[override]
        engine = self._frozen(copy.deepcopy(self.network))
        if isinstance(engine, CoTracker2Network):
            engine.refines_waiting = False
        return engine

    def _load(self, size: str | None) -> tuple[TrackingNetwork, StudentCard]:
        path = self.weights_path
        if self.architecture != "tiny" and not is_student_file(path):
            tensors = read_tensors(path)
            architecture = self.architecture or official_architecture(tensors)
            if architecture is None:
                raise UsageError(
                    f"{path} is not a student that pseudotrack trained, and its tensors do not tell which "
                    "tracker it is for. Name the tracker, and give this file as its `weights`."
                )
            return from_official(architecture, tensors, size), _OFFICIAL_CARD
        network, card = load_student(path)
        if self.architecture not in (None, network.architecture):
            raise UsageError(
                f"{path} holds a {network.architecture} student, not weights for {self.architecture}."
            )
        return network, card


class CoTracker3Offline(TrainedStudent):
    architecture = "cotracker3_offline"
    official_weights = OfficialWeights("hf://facebook/cotracker3/scaled_offline.pth")


class CoTracker3Online(TrainedStudent):
    architecture = "cotracker3_online"
    official_weights = OfficialWeights("hf://facebook/cotracker3/scaled_online.pth")


class CoTracker2(TrainedStudent):
    architecture = "cotracker2"
    official_weights = OfficialWeights("hf://facebook/cotracker/cotracker2v1.pth")


class Tiny(TrainedStudent):
    architecture = "tiny"
    official_weights = OfficialWeights(
        str(Path(__file__).parents[2] / "networks" / "tiny" / "tiny.safetensors")
    )


class _LiveStudent(NetworkTracker):
    def __init__(self, network: TrackingNetwork, card: StudentCard) -> None:
        self.engine, self.device = network, next(network.parameters()).device
        self._adopt(network, card, PROTOCOLS[network.architecture]["wrapper"], None)


def student_tracker(network: TrackingNetwork, card: StudentCard) -> NetworkTracker:
    """A tracker over a network that is being trained, which it neither copies nor changes."""
    return _LiveStudent(network, card)

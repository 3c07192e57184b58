"""TAPNext's released checkpoints as a tracker."""

from dataclasses import replace

from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.student_file import StudentCard, is_student_file
from pseudotrack.networks.tapnext.checkpoint import is_jax_file
from pseudotrack.networks.tapnext.model import TapNextNetwork
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import OfficialWeights

_TRAINED_AT_512 = "tapnextpp_512"  # no tensor tells, so the file's name must


class TapNext(StudentTracker):
    network_class = TapNextNetwork
    official_weights = OfficialWeights("https://storage.googleapis.com/dm-tapnet/tapnextpp/tapnextpp_ckpt.pt")

    def _load(self, size: str | None) -> tuple[StudentNetwork, StudentCard]:
        if is_jax_file(self.weights_path):
            return TapNextNetwork.from_jax(self.weights_path, size), StudentCard.of(TapNextNetwork.spec)
        network, card = super()._load(size)
        is_large = _TRAINED_AT_512 in self.weights_path.name and not is_student_file(self.weights_path)
        return network, replace(card, resolution=(512, 512)) if is_large else card

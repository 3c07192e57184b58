"""The networks whose weights come with the package."""

from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.checkpoints import load_strictly, read_tensors
from pseudotrack.networks.student_file import StudentCard, is_student_file
from pseudotrack.networks.tiny.network import SMALL_WEIGHTS, TINY_WEIGHTS, SmallNetwork, TinyNetwork
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import OfficialWeights, fetch_weights


class Tiny(StudentTracker):
    network_class = TinyNetwork
    official_weights = OfficialWeights(str(TINY_WEIGHTS))


class Small(StudentTracker):
    """The bundled file has only our own part. The backbone is downloaded, and a student's file has both."""

    network_class = SmallNetwork
    official_weights = OfficialWeights(str(SMALL_WEIGHTS))

    def _load(self, size: str | None) -> tuple[StudentNetwork, StudentCard]:
        if is_student_file(self.weights_path):
            return super()._load(size)
        network = SmallNetwork.build(SmallNetwork.named_size(size))
        network.initialise(lambda url: fetch_weights(None, OfficialWeights(url)))
        backbone = {
            name: tensor for name, tensor in network.state_dict().items() if name.startswith("backbone.")
        }
        load_strictly(network, backbone | read_tensors(self.weights_path))
        return network, StudentCard(
            network.spec.resolution, network.spec.licence, network.spec.commercial_use
        )

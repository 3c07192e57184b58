"""The networks whose weights come with the package."""

from pathlib import Path

from pseudotrack.networks.tiny.network import TinyNetwork
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import OfficialWeights

_FOLDER = Path(__file__).parents[1] / "networks" / "tiny"


class Tiny(StudentTracker):
    network_class = TinyNetwork
    official_weights = OfficialWeights(str(_FOLDER / "tiny.safetensors"))

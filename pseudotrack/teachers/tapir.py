"""TAPIR and BootsTAPIR as trackers. They answer for all frames at once and need no support points."""

from pseudotrack.configs.fields import checked_positive
from pseudotrack.networks.tapir.model import BootsTapirNetwork, TapirNetwork
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import OfficialWeights

_OFFICIAL_FOLDER = "https://storage.googleapis.com/dm-tapnet"


class Tapir(StudentTracker):
    network: TapirNetwork
    network_class = TapirNetwork
    official_weights = OfficialWeights(f"{_OFFICIAL_FOLDER}/tapir_checkpoint_panning.pt")

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int | None = None,
        resolution: Resolution | None = None,
        softmax_temperature: float | None = None,
        size: str | None = None,
        compile: bool = False,
    ) -> None:
        """The first pass always runs at 256 x 256. A larger `resolution` adds passes up to that size.

        `softmax_temperature` multiplies the first estimate's heat map. BootsTAPIR was trained with 10,
        and its PyTorch demo runs with 20.
        """
        if softmax_temperature is not None:
            softmax_temperature = checked_positive("softmax_temperature", softmax_temperature)
        super().__init__(weights, device, precision, iterations, resolution, size=size, compile=compile)
        if softmax_temperature:
            self.network.set_softmax_factor(softmax_temperature)


class BootsTapir(Tapir):
    network_class = BootsTapirNetwork
    official_weights = OfficialWeights(f"{_OFFICIAL_FOLDER}/bootstap/bootstapir_checkpoint_v2.pt")

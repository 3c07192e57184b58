"""TAPNext's released checkpoints as a tracker."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import StudentNetwork, StudentSpec
from pseudotrack.networks.student_file import StudentCard
from pseudotrack.networks.tapnext.checkpoint import is_jax_file
from pseudotrack.networks.tapnext.model import TapNextNetwork
from pseudotrack.teachers.base import Resolution
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import OfficialWeights
from pseudotrack.tracks import Tracks

_TRAINED_AT_512 = "tapnextpp_512"  # no tensor tells, so the file's name must
_MAX_JAX_FRAMES = 150


class TapNext(StudentTracker):
    """The older checkpoints are the JAX files. They fail on long clips, and never learnt hidden positions."""

    network_class = TapNextNetwork
    official_weights = OfficialWeights("https://storage.googleapis.com/dm-tapnet/tapnextpp/tapnextpp_ckpt.pt")

    def stream(self, frames: Iterable[np.ndarray], queries: np.ndarray) -> Iterator[Tracks]:
        count = 0
        for piece in super().stream(frames, queries):
            count += len(piece.xy)
            if self.info.max_frames and count > self.info.max_frames:
                raise UsageError(
                    f"{self.weights_path.name} loses its points after {self.info.max_frames} frames. "
                    "Use `track`, which works in windows, or the default weights, TAPNext++."
                )
            yield piece

    def _load(self, size: str | None) -> tuple[StudentNetwork, StudentCard]:
        if is_jax_file(self.weights_path):
            spec = TapNextNetwork.spec
            return TapNextNetwork.from_jax(self.weights_path, size), StudentCard(
                spec.resolution, spec.licence, True
            )
        network, card = super()._load(size)
        return network, replace(
            card, resolution=(512, 512)
        ) if _TRAINED_AT_512 in self.weights_path.name else card

    def _adopt(
        self, network: StudentNetwork, card: StudentCard, spec: StudentSpec, resolution: Resolution | None
    ) -> None:
        super()._adopt(network, card, spec, resolution)
        if is_jax_file(self.weights_path):
            self.info = replace(self.info, trusts_occluded=False, max_frames=_MAX_JAX_FRAMES, causal=False)

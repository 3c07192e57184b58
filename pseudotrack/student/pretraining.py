"""Supervised training on clips whose tracks are exact: generated scenes, or Kubric."""

from dataclasses import replace
from functools import partial
from typing import Any

from pseudotrack.configs.student import PretrainSettings
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.registry import named_architecture
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.seeds import generator
from pseudotrack.student import validation
from pseudotrack.student.data.kubric import Kubric
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.synthetic import as_example, check_scenes, generated_example, reused
from pseudotrack.student.data.transforms import clip_length
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.start import freeze_parts, from_scratch, users_class
from pseudotrack.student.trainer import Task
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.teachers.weights import fetch_weights


class Pretraining:
    def __init__(self, settings: PretrainSettings, seed: int) -> None:
        self.settings, self._seed = settings, seed
        self._kubric = Kubric(settings.kubric) if settings.kubric else None
        check_scenes(settings, "pretrain")

    def start(self) -> tuple[StudentNetwork, StudentCard]:
        settings = self.settings
        network_class = named_architecture(settings.network)
        self.network_class = users_class(network_class)
        if settings.init:
            network, card = load_student(fetch_weights(settings.init), self.network_class)
            network_class, self.network_class = type(network), users_class(type(network))
        spec = network_class.spec
        sides = (settings.height, settings.width, *settings.resolution)
        if len(sides) != 4 or any(side % spec.size_multiple or side < spec.min_side for side in sides):
            raise UsageError(
                "pretrain.resolution is [height, width]. These, pretrain.height and pretrain.width "
                f"must be multiples of {spec.size_multiple}, and at least {spec.min_side}."
            )
        if not settings.init:
            network, card = from_scratch(network_class, settings.size, self._seed)
        freeze_parts(network, settings.freeze, "pretrain")
        height, width = sides[:2] if spec.whole_frames else sides[2:]
        return network, replace(card, resolution=(height, width))

    def task(self, folder: RunFolder, network: StudentNetwork, card: StudentCard) -> Task:
        settings = self.settings
        freeze_parts(network, settings.freeze, "pretrain")
        fresh = partial(self._example, causal=network.spec.causal)

        def validate(tracker: Tracker, step: int) -> dict[str, Any]:
            return validation.on_scenes(tracker, settings.clips_per_validation, card.resolution)

        return Task(
            network, card, reused(fresh, settings.scene_uses, self._seed, network.spec.causal), validate
        )

    def _example(self, number: int, causal: bool) -> Example:
        settings, rng = self.settings, generator(self._seed, "scene", number)
        size = settings.height, settings.width
        if self._kubric:
            frames = clip_length(rng, settings)
            return as_example(self._kubric.scene(rng, frames, size, settings.points, skip_frames=not causal))
        return generated_example(rng, settings, size)

"""Supervised training on clips whose tracks are exact: generated scenes, or Kubric."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from pseudotrack.configs.student import PretrainSettings
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.cotracker.sizes import build_network
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.seeds import generator
from pseudotrack.student import validation
from pseudotrack.student.data.kubric import Kubric
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.synthetic import as_example, check_scenes, generated_example, reused
from pseudotrack.student.data.views import clip_length
from pseudotrack.student.loop import Task
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.teachers.weights import fetch_weights


class Pretraining:
    def __init__(self, settings: PretrainSettings, seed: int) -> None:
        sides = (settings.height, settings.width, *settings.resolution)
        if len(sides) != 4 or any(side % 4 for side in sides):
            raise UsageError(
                "pretrain.resolution is [height, width]. These, pretrain.height and pretrain.width "
                "must be multiples of 4."
            )
        self.settings, self._seed = settings, seed
        self._kubric = Kubric(settings.kubric) if settings.kubric else None
        check_scenes(settings, "pretrain")

    def start(self) -> tuple[TrackingNetwork, StudentCard]:
        settings = self.settings
        height, width = settings.resolution
        if settings.init:
            network, card = load_student(fetch_weights(settings.init))
            return network, replace(card, resolution=(height, width))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(generator(self._seed, "weights").integers(1 << 62)))
            network = build_network(settings.network, settings.size)
        return network, StudentCard((height, width), "Apache-2.0", commercial_use=True)

    def task(self, folder: RunFolder, network: TrackingNetwork, card: StudentCard) -> Task:
        settings = self.settings
        fresh = partial(self._example, causal=network.causal)

        def validate(tracker: Tracker, step: int) -> dict[str, Any]:
            return validation.on_scenes(tracker, settings.clips_per_validation, card.resolution)

        return Task(network, card, reused(fresh, settings.scene_uses, self._seed, network.causal), validate)

    def _example(self, number: int, causal: bool) -> Example:
        settings, rng = self.settings, generator(self._seed, "scene", number)
        size = settings.height, settings.width
        if self._kubric:
            frames = clip_length(rng, settings)
            return as_example(self._kubric.scene(rng, frames, size, settings.points, skip_frames=not causal))
        return generated_example(rng, settings, size)

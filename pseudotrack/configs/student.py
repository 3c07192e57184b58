"""How the student is trained."""

from dataclasses import dataclass

from pseudotrack.configs.fields import setting


@dataclass
class StudentSettings:
    init: str = setting("tiny", "The tracker to start from: a name, or a weights file.")
    steps: int = setting(500, "Optimiser steps.", least=1)
    workers: int = setting(1, "Training processes. Several run as DDP under Ray Train.", least=1)


@dataclass
class PretrainSettings:
    network: str = setting("tiny", "The architecture to train from scratch.")

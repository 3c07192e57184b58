"""What one worker does with a job, whoever launched it."""

from typing import Protocol

import torch

from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.student.distributed import Ranks
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.summary import conclude
from pseudotrack.student.trainer import Task, Trainer, Watcher
from pseudotrack.teachers.weights import fetch_weights


class Job(Protocol):
    """A small, picklable description of a run, from which each worker builds its own `Task`."""

    @property
    def settings(self) -> TrainingSettings: ...

    @property
    def network_class(self) -> type[StudentNetwork] | None:
        """A user's class, which a student's file may not import by itself."""

    def task(self, folder: RunFolder, network: StudentNetwork, card: StudentCard) -> Task: ...


def work(job: Job, folder: RunFolder, ranks: Ranks, watcher: Watcher) -> None:
    """Train until done or told to stop. The starting weights come from the run folder, which all can see."""
    if folder.read_json("run.json") is None:
        raise UsageError(f"Worker {ranks.rank} cannot see {folder}. Use a shared filesystem or a bucket.")
    network, card = load_student(fetch_weights(folder.snapshot(0)), job.network_class)
    task = job.task(folder, network, card)
    try:
        history = Trainer(task, job.settings, folder, ranks).run(watcher)
    except torch.OutOfMemoryError:
        raise PseudotrackError(
            "The GPU ran out of memory. Resume with activation_checkpointing=true, or start a new run "
            "with a smaller batch_size (and more accumulation), or fewer frames or points."
        ) from None
    if ranks.rank == 0 and history.step == job.settings.steps and history.validated:
        conclude(history, folder, task)

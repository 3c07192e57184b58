"""What one worker does with a job, whoever launched it."""

from typing import Protocol

import torch

from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.student.loop import Loop, Task, Watcher
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.summary import conclude
from pseudotrack.student.team import Team
from pseudotrack.teachers.weights import fetch_weights


class Job(Protocol):
    """A small, picklable description of a run, from which each worker builds its own `Task`."""

    @property
    def settings(self) -> TrainingSettings: ...

    @property
    def network_class(self) -> type[StudentNetwork]: ...

    def task(self, folder: RunFolder, network: StudentNetwork, card: StudentCard) -> Task: ...


def work(job: Job, folder: RunFolder, team: Team, watcher: Watcher) -> None:
    """Train until done or told to stop. The starting weights come from the run folder, which all can see."""
    if folder.read_json("run.json") is None:
        raise UsageError(f"Worker {team.rank} cannot see {folder}. Use a shared filesystem or a bucket.")
    network, card = load_student(fetch_weights(folder.snapshot(0)), job.network_class)
    task = job.task(folder, network, card)
    try:
        history = Loop(task, job.settings, folder, team).run(watcher)
    except torch.OutOfMemoryError:
        raise PseudotrackError(
            "The GPU ran out of memory. Resume with activation_checkpointing=true, or start a new run "
            "with a smaller batch_size (and more accumulation), or fewer frames or points."
        ) from None
    if team.leads and history.step == job.settings.steps and history.validated:
        conclude(history, folder, task)

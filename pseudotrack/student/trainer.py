"""The one training loop, for pretraining and fine-tuning, on one worker or many."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import PseudotrackError
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.prediction import Batch
from pseudotrack.networks.student_file import StudentCard, student_bytes
from pseudotrack.progress import timing
from pseudotrack.student.data.loader import Example, prefetch
from pseudotrack.student.distributed import Ranks
from pseudotrack.student.learner import Learner
from pseudotrack.student.monitor import Board
from pseudotrack.student.run_folder import Checkpoint, RunFolder
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.teachers.student import LiveStudent
from pseudotrack.tracks import Tracks

STAGES = ("waiting for data", "forward and backward", "validation", "checkpoints")

# Told each step's number and loss; answers whether the run should save and stop.
Watcher = Callable[[int, float], bool]

_MAX_SKIPPED_IN_A_ROW = 25  # float16 skips a few while it finds its loss scale


@dataclass(frozen=True)
class Task:
    """What to learn. `example` depends on the sample's number alone."""

    network: StudentNetwork
    card: StudentCard
    example: Callable[[int], Example]
    validate: Callable[[Tracker, int], dict[str, Any]]  # the metrics at a step, by kind of evidence
    hold_visibility: float = 0.0
    # Called after the last step with all the validations, which it may revise.
    finish: Callable[[list[dict[str, Any]]], None] = lambda _: None


@dataclass
class History:
    """How far a run has come. Saved with the weights, so it is also the place in the data."""

    step: int = 0
    samples: int = 0
    skipped_steps: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    validations: list[dict[str, Any]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))

    @property
    def validated(self) -> bool:
        return bool(self.validations) and self.validations[-1]["step"] == self.step


class _Stopped(Exception):
    """Abandons a validation, which the resumed run makes afresh."""


class _Interruptible:
    """A tracker that looks for a request to stop before each clip, since a validation may take minutes."""

    def __init__(self, tracker: Tracker, asked_to_stop: Callable[[], bool]) -> None:
        self.info, self._tracker, self._asked_to_stop = tracker.info, tracker, asked_to_stop

    def track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        if self._asked_to_stop():
            raise _Stopped
        return self._tracker.track(frames, queries)


class Trainer:
    """Trains from the folder's checkpoint, if it has one, to the last step or until the watcher says stop."""

    def __init__(self, task: Task, settings: TrainingSettings, folder: RunFolder, ranks: Ranks) -> None:
        self._task, self._settings, self._folder, self._ranks = task, settings, folder, ranks
        self._learner = Learner(task.network, settings, ranks, task.hold_visibility)
        self._history = History()
        self._checkpoint = Checkpoint(folder)
        if state := self._checkpoint.load():
            self._learner.load_state_dict(state)
            self._history = History(**json.loads(state["history"]))
        self._board = Board(f"{folder.url}/tensorboard", self._history.step + 1) if ranks.rank == 0 else None

    def run(self, watcher: Watcher) -> History:
        history, settings, ranks = self._history, self._settings, self._ranks
        numbers = ranks.sample_numbers(history.samples, settings.steps - history.step, settings)
        feed = prefetch(self._task.example, numbers, settings.loader_threads, ranks.device.type == "cuda")
        with closing(feed), torch.random.fork_rng(devices=[]), ExitStack() as stack:
            stack.callback(self._checkpoint.wait)
            if self._board:
                stack.callback(self._board.close)
            saved = time.monotonic()
            while True:
                asked_to_stop = partial(
                    watcher, history.step, history.losses[-1] if history.step else math.nan
                )
                if ranks.rank == 0 and history.step in settings.validation_steps and not history.validated:
                    with suppress(_Stopped):
                        self._validate(asked_to_stop)
                done = ranks.any(asked_to_stop()) or history.step == settings.steps
                if done or time.monotonic() - saved >= settings.checkpoint_seconds:
                    self._save()
                    saved = time.monotonic()
                if done:
                    return history
                self._step(feed)
                self._checkpoint.raise_failure()

    def _step(self, feed: Iterator[list[Batch]]) -> None:
        history, settings = self._history, self._settings
        torch.manual_seed(history.samples + self._ranks.rank)  # so that dropout repeats after a restart
        shares = []
        for remaining in reversed(range(settings.accumulation)):
            with timing(history.seconds, "waiting for data"):
                batches = next(feed)
            with timing(history.seconds, "forward and backward"):
                shares.append(self._learner.accumulate(batches, last=not remaining))
        with timing(history.seconds, "forward and backward"):
            norm = self._learner.update(history.step)
            terms = self._ranks.mean(
                torch.stack([torch.stack(list(each.values())) for each in shares]).sum(0)
            )
        rate = self._learner.learning_rate(history.step)
        history.step += 1
        history.samples += settings.batch_size * settings.accumulation * self._ranks.world_size
        history.losses.append(sum(terms))
        if not math.isfinite(norm):
            self._note_skipped_step()
        self._log("loss", {"total": sum(terms), **dict(zip(shares[0], terms, strict=True))})
        self._log("optimiser", {"learning_rate": rate, "gradient_norm": norm})

    def _note_skipped_step(self) -> None:
        step, skipped = self._history.step, self._history.skipped_steps
        skipped.append(step)
        limit = min(_MAX_SKIPPED_IN_A_ROW, self._settings.steps)
        if skipped[-limit:] == list(range(step - limit + 1, step + 1)):
            raise PseudotrackError(
                f"The gradient was not finite in {limit} steps in a row, up to step {step}. "
                "Start a new run with a lower learning_rate, or with precision=float32."
            )

    def _validate(self, asked_to_stop: Callable[[], bool]) -> None:
        history, network, card = self._history, self._task.network, self._task.card
        with timing(history.seconds, "validation"):
            if history.step:
                self._folder.write_weights(self._folder.snapshot(history.step), student_bytes(network, card))
            tracker = _Interruptible(LiveStudent(network.eval(), card), asked_to_stop)
            scores = self._task.validate(tracker, history.step)
            network.train()
        history.validations.append({"step": history.step, **scores})
        for kind, metrics in scores.items():
            self._log(kind, metrics)

    def _log(self, group: str, values: dict[str, Any]) -> None:
        if self._board:
            self._board.add(self._history.step, group, values)

    def _save(self) -> None:
        if self._board:  # which rank 0 alone has
            with timing(self._history.seconds, "checkpoints"):
                history = json.dumps(vars(self._history))
                self._checkpoint.save({**self._learner.state_dict(), "history": history})
                self._board.upload()

"""Which stored clip each sample number stands for: the same for every worker, and after every restart."""

import bisect
import hashlib
import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack import storage
from pseudotrack.dataset.reader import Dataset, open_dataset
from pseudotrack.dataset.status import dataset_status
from pseudotrack.errors import UsageError
from pseudotrack.seeds import generator
from pseudotrack.student.data.filter import select
from pseudotrack.student.data.held_out import Split, without
from pseudotrack.student.run_folder import RunFolder


def interleave(number: int, weights: Sequence[float]) -> tuple[int, int]:
    """Deal the numbers out evenly by weight. Returns whose turn `number` is, and how many they had before."""
    for source, weight in enumerate(weights[:-1]):
        share = weight / sum(weights[source:])
        before = math.floor(number * share)
        if math.floor((number + 1) * share) > before:
            return source, before
        number -= before
    return len(weights) - 1, number


def chosen_clips(dataset: Dataset, condition: str | None, held_out: Split | None = None) -> pa.Table:
    """Key, shard, video, times and `row` in the dataset, of the clips that pass the filter, sorted by key."""
    index = dataset.index.append_column("row", pa.array(np.arange(len(dataset))))
    columns = ("key", "shard", "source", "episode", "start", "end", "row")
    clips = select(index, condition).select([name for name in columns if name in index.column_names])
    return (without(clips, held_out) if held_out else clips).sort_by("key")


class Epochs:
    """Endless shuffled epochs of one dataset, which may still be growing.

    Whoever first reaches an epoch notes in the run folder which new shards it takes in, and all others follow
    that note. The first epoch that finds the dataset complete is the last to need one.
    """

    def __init__(
        self,
        url: str,
        name: str,
        folder: RunFolder,
        seed: int,
        condition: str | None,
        held_out: Split | None,
    ) -> None:
        self._url, self._name, self._folder, self._seed = url, name, folder, seed
        self._condition, self._held_out = condition, held_out
        self._notes: list[dict[str, Any]] = []
        self._starts = [0]  # the first visit of each noted epoch, and of the one after them
        self._lock = threading.Lock()
        self._shuffled = lru_cache(4)(self._shuffle)
        self._open()
        self._add_epoch()

    @property
    def first_size(self) -> int:
        return self._starts[1]

    def clip(self, visit: int) -> tuple[Dataset, int]:
        """The dataset and row of the clip for the given visit, counted from 0 over all epochs."""
        with self._lock:
            while visit >= self._starts[-1] and not self._notes[-1]["complete"]:
                self._add_epoch()
            noted = min(bisect.bisect(self._starts, visit), len(self._notes)) - 1
            later, place = divmod(visit - self._starts[noted], self._notes[noted]["clips"])
            dataset, rows = self._shuffled(noted + later)
        return dataset, int(rows[place])

    def _open(self) -> None:
        self.dataset = open_dataset(self._url)
        self._clips = chosen_clips(self.dataset, self._condition, self._held_out)

    def _add_epoch(self) -> None:
        name = f"passes/{self._name}-{len(self._notes):06d}.json"
        note = self._folder.read_json(name) or self._folder.agree_on(name, self._propose())
        self._notes.append(note)
        self._starts.append(self._starts[-1] + note["clips"])

    def _propose(self) -> dict[str, Any]:
        complete = dataset_status(self._url)["complete"]  # asked first, so that no last shard is missed
        self._open()
        known = self._shards(len(self._notes))
        if self._notes:
            self._clips_of(len(self._notes) - 1)
        new = set(self._clips["shard"].unique().to_pylist()) - set(known)
        return {"shards": sorted(new), "complete": complete, **contents(self._clips)}

    def _shards(self, epochs: int) -> list[str]:
        return [shard for note in self._notes[:epochs] for shard in note["shards"]]

    def _clips_of(self, noted: int) -> pa.Table:
        """The clips of a noted epoch. Whoever noted it may have seen shards that this snapshot lacks."""
        for reopen in (False, True):
            if reopen:
                self._open()
            clips = self._clips.filter(pc.field("shard").isin(self._shards(noted + 1)))
            if contents(clips).items() <= self._notes[noted].items():
                return clips
        raise UsageError(
            f"{storage.redact(self._url)} no longer holds the clips that {self._folder} was training on. "
            "Run `verify` and `label` to restore them, or give a new folder for the run."
        )

    def _shuffle(self, number: int) -> tuple[Dataset, np.ndarray]:
        rows = self._clips_of(min(number, len(self._notes) - 1))["row"].to_numpy()
        return self.dataset, generator(self._seed, "pass", self._name, number).permutation(rows)


def contents(clips: pa.Table) -> dict[str, Any]:
    """What the note of an epoch says of its clips."""
    keys = "\n".join(clips["key"].to_pylist())
    return {"clips": len(clips), "keys": hashlib.sha256(keys.encode()).hexdigest()}

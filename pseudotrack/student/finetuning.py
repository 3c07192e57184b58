"""Fine-tuning on stored pseudo-labels: the examples and the validation that each worker builds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.reader import Dataset
from pseudotrack.dataset.sample import Sample
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.progress import say
from pseudotrack.seeds import generator
from pseudotrack.student import validation
from pseudotrack.student.data.held_out import Split, held_from, holds_any
from pseudotrack.student.data.labels import Fusions, LabelSource
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.matching_views import MATCHED_FRAMES, matching_view
from pseudotrack.student.data.sampler import Epochs, interleave
from pseudotrack.student.data.synthetic import generated_example
from pseudotrack.student.data.transforms import Viewer
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.start import freeze_for_fine_tuning
from pseudotrack.student.trainer import Task
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.teachers.student import LiveStudent
from pseudotrack.teachers.weights import fetch_weights
from pseudotrack.tracks import Size

_SYNTHETIC_SHARE = 0.3
_ROUND, _MAX_USES = 8, 4  # so many clips take turns, until each has been used so often


@dataclass(frozen=True)
class FineTuning:
    settings: StudentSettings
    seed: int
    network_class: type[StudentNetwork] | None
    datasets: list[str]
    split: Split  # what `held_out.split` returned when the run began
    marked: tuple[str, ...] = ()  # the signatures and names of videos whose keyframes are learnt

    def task(self, folder: RunFolder, network: StudentNetwork, card: StudentCard) -> Task:
        freeze_for_fine_tuning(network, self.settings)
        examples = Examples(self, folder, card.resolution, network)

        def validate(tracker: Tracker, step: int) -> dict[str, Any]:
            labels = examples.fusions.of if holds_any(self.split) else None
            found = validation.on_clips(
                tracker, self._validation_clips(examples.datasets), labels, folder.examples(step)
            )
            found |= validation.on_scenes(tracker, self.settings.clips_per_validation, card.resolution)
            if self.settings.annotations:
                found["annotations"] = validation.on_annotations(
                    tracker, self.settings.annotations, self.marked
                )
            return found

        def finish(validations: list[dict[str, Any]]) -> None:
            # Snapshots are ranked only by scores on the same annotations.
            annotations, device = self.settings.annotations, next(network.parameters()).device
            while annotations and len({each["annotations"].get("sha256") for each in validations}) > 1:
                say("The annotations have changed during the run, so every snapshot is scored again.")
                for each in validations:
                    kept, _ = load_student(fetch_weights(folder.snapshot(each["step"])), self.network_class)
                    tracker = LiveStudent(kept.to(device).eval(), card)
                    each["annotations"] = validation.on_annotations(tracker, annotations, self.marked)
            examples.fusions.clear()

        return Task(network, card, examples, validate, self.settings.hold_visibility, finish)

    def _validation_clips(self, datasets: list[Dataset]) -> Iterator[Sample]:
        for number, dataset in enumerate(datasets):
            if keys := [key for owner, key in self.split["clips"] if owner == number]:
                rows = pc.indices_nonzero(pc.is_in(dataset.index["key"], pa.array(keys)))
                yield from map(dataset.read, rows.to_pylist())


class Examples:
    """The example for each sample number: a generated scene, or a view of a clip from one of the datasets."""

    def __init__(self, job: FineTuning, folder: RunFolder, resolution: Size, network: StudentNetwork) -> None:
        self._matches, settings = network.only_matches, job.settings
        if self._matches:
            settings = replace(settings, frames=min(settings.frames, MATCHED_FRAMES))
        self._settings = settings
        # Exact labels keep a network from forgetting occlusion, of which matching knows nothing.
        usual_share = 0 if self._matches else _SYNTHETIC_SHARE
        self._synthetic = usual_share if settings.synthetic_share is None else settings.synthetic_share
        self._seed, self._split, self._resolution = job.seed, job.split, resolution
        self._viewer = Viewer(settings, network.spec)
        self._epochs = [
            Epochs(url, str(number), folder, job.seed, settings.filter, job.split)
            for number, url in enumerate(job.datasets)
        ]
        samples = settings.steps * settings.batch_size * settings.accumulation * settings.workers
        visits = samples * (1 - self._synthetic) / sum(each.first_size for each in self._epochs)
        self.fusions = Fusions(folder.fused if visits > 1 else None)
        # Reading a clip costs as much as a step that only matches, so several such steps share one reading.
        self._uses = min(max(int(visits), 1), _MAX_USES)
        self._shared_reading = lru_cache(2 * _ROUND if self._uses > 1 else 0)(self._read)
        self._labels = [LabelSource(each.dataset.teachers, settings, self.fusions) for each in self._epochs]
        self._weights = settings.dataset_weights or [each.first_size for each in self._epochs]

    @property
    def datasets(self) -> list[Dataset]:
        return [each.dataset for each in self._epochs]

    def __call__(self, number: int) -> Example:
        settings, rng = self._settings, generator(self._seed, "sample", number)
        is_stored, turn = interleave(number, [self._synthetic, 1 - self._synthetic])
        if not is_stored:
            return generated_example(rng, settings, self._viewer.window(self._resolution))
        if not self._matches:
            return self._viewer.view(*self._read(turn, rng), rng)
        round_number, place = divmod(turn, _ROUND)
        clip, size = self._shared_reading(round_number // self._uses * _ROUND + place)
        return matching_view(clip, size, self._viewer.window(size), settings, rng)

    def _read(self, turn: int, rng: np.random.Generator | None = None) -> tuple[Example, Size]:
        which, visit = interleave(turn, self._weights)
        dataset, row = self._epochs[which].clip(visit)
        sample = dataset.read(row)
        clip = self._labels[which].labelled(sample, rng or generator(self._seed, "visit", turn))
        clip.weight[sample.timestamps >= held_from(sample, self._split)] = 0
        return clip, self._size(sample)

    def _size(self, sample: Sample) -> Size:
        """The clip's size if the frame that it was cut from is brought to the student's resolution."""
        if self._viewer.spec.whole_frames:
            return self._resolution
        height, width = sample.frames.shape[1:3]
        whole = sample.placement.resized_size
        if not self._settings.rescale:
            return height, width
        return round(height * self._resolution[0] / whole[0]), round(width * self._resolution[1] / whole[1])

"""Fine-tuning on stored pseudo-labels: the examples and the validation that each worker builds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.reader import Dataset
from pseudotrack.dataset.sample import Sample
from pseudotrack.networks.base import StudentNetwork, StudentSpec
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.progress import say
from pseudotrack.seeds import generator
from pseudotrack.student import validation
from pseudotrack.student.data.held_out import held_marks
from pseudotrack.student.data.labels import Fusions, LabelSource
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.sampler import Epochs, interleave
from pseudotrack.student.data.synthetic import generated_example
from pseudotrack.student.data.transforms import Viewer
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.trainer import Task
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.teachers.student import LiveStudent
from pseudotrack.teachers.weights import fetch_weights
from pseudotrack.tracks import Size


@dataclass(frozen=True)
class FineTuning:
    settings: StudentSettings
    seed: int
    network_class: type[StudentNetwork] | None
    datasets: list[str]
    split: Mapping[str, Any]  # what `held_out.split` returned when the run began
    marked: tuple[str, ...] = ()  # the signatures and names of videos whose keyframes are learnt

    def task(self, folder: RunFolder, network: StudentNetwork, card: StudentCard) -> Task:
        if self.settings.freeze_visibility:
            network.freeze_visibility()
        examples = Examples(self, folder, card.resolution, network.spec)

        def validate(tracker: Tracker, step: int) -> dict[str, Any]:
            held_out = bool(self.split["sources"])
            found = validation.on_clips(
                tracker, self._validation_clips(examples.datasets), held_out, folder.examples(step)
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

    def __init__(self, job: FineTuning, folder: RunFolder, resolution: Size, spec: StudentSpec) -> None:
        settings = self._settings = job.settings
        self._seed, self._resolution = job.seed, resolution
        self._viewer = Viewer(settings, spec)
        self._epochs = [
            Epochs(url, str(number), folder, job.seed, settings.filter, held_marks(job.split))
            for number, url in enumerate(job.datasets)
        ]
        samples = settings.steps * settings.batch_size * settings.accumulation * settings.workers
        revisits = samples * (1 - settings.synthetic_share) > sum(each.first_size for each in self._epochs)
        self.fusions = Fusions(folder.fused if revisits else None)
        self._labels = [LabelSource(each.dataset.teachers, settings, self.fusions) for each in self._epochs]
        self._weights = settings.dataset_weights or [each.first_size for each in self._epochs]

    @property
    def datasets(self) -> list[Dataset]:
        return [each.dataset for each in self._epochs]

    def __call__(self, number: int) -> Example:
        settings, rng = self._settings, generator(self._seed, "sample", number)
        is_stored, turn = interleave(number, [settings.synthetic_share, 1 - settings.synthetic_share])
        if not is_stored:
            return generated_example(rng, settings, self._viewer.window(self._resolution))
        which, visit = interleave(turn, self._weights)
        dataset, row = self._epochs[which].clip(visit)
        sample = dataset.read(row)
        return self._viewer.view(self._labels[which].labelled(sample, rng), self._size(sample), rng)

    def _size(self, sample: Sample) -> Size:
        """The clip's size if the frame that it was cut from is brought to the student's resolution."""
        if self._viewer.spec.whole_frames:
            return self._resolution
        height, width = sample.frames.shape[1:3]
        whole = sample.placement.resized_size
        if not self._settings.rescale:
            return height, width
        return round(height * self._resolution[0] / whole[0]), round(width * self._resolution[1] / whole[1])

"""From the evidence stored with a clip to the labels that the student learns on one visit."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pseudotrack import storage
from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.sample import Sample
from pseudotrack.student.data.loader import Example
from pseudotrack.teachers.consensus.fusion import fuse
from pseudotrack.tracks import TrackerInfo, Tracks


@dataclass(frozen=True)
class Fusions:
    """Fusing a clip costs more than all else in a visit, so workers and restarts share it through files."""

    folder: str | None = None  # None if no clip is visited twice

    def of(self, sample: Sample) -> Tracks:
        if not self.folder:
            return _fused(sample)
        digest = hashlib.sha256(sample.key.encode())
        for tracks in sample.labels.values():  # two datasets may label the same clip
            digest.update(tracks.xy.tobytes() + tracks.visibility.tobytes())
        url = storage.join(self.folder, f"{digest.hexdigest()[:32]}.npz")
        with suppress(FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError):
            return Tracks(**np.load(io.BytesIO(storage.read_bytes(url))))
        tracks = _fused(sample)
        arrays = {name: array for name, array in vars(tracks).items() if array is not None}
        np.savez(file := io.BytesIO(), **arrays)
        storage.write_bytes(url, file.getvalue())
        return tracks

    def clear(self) -> None:
        if self.folder and storage.info(self.folder):
            filesystem, path = storage.filesystem(self.folder)
            with suppress(OSError):  # another worker's loader may still be writing
                filesystem.rm(path, recursive=True)


def _fused(sample: Sample) -> Tracks:
    """Not `sample.fused`: under Python 3.11 a cached property lets only one thread compute at a time."""
    return fuse(sample.frames, sample.queries, sample.labels, sample.cycle_errors)


class LabelSource:
    """Turns one dataset's samples into whole labelled clips, in the way that `student.labels` names."""

    def __init__(
        self, teachers: Mapping[str, TrackerInfo], settings: StudentSettings, fusions: Fusions
    ) -> None:
        self._teachers, self._settings, self._fusions = teachers, settings, fusions

    def labelled(self, sample: Sample, rng: np.random.Generator) -> Example:
        settings, names = self._settings, sorted(sample.labels)
        drawn = names[rng.integers(len(names))]  # also when fusing, so that label sources see the same views
        fused = settings.labels == "fused"
        tracks = self._fusions.of(sample) if fused else sample.labels[drawn]
        answered = tracks.valid & np.isfinite(tracks.xy).all(-1)
        weight = answered.astype(np.float32)
        if settings.labels != "random":
            weight[tracks.visible & ~(tracks.visibility * tracks.confidence >= settings.min_confidence)] = 0
        if fused:
            weight *= np.where(tracks.visible, np.nan_to_num(tracks.confidence), 1)
        example = Example(
            sample.frames,
            sample.queries,
            np.where(answered[..., None], tracks.xy, 0),
            tracks.visible & answered,
            weight,
            located=tracks.visible | (not fused and self._teachers[drawn].trusts_occluded),
            teaches_visibility=not settings.freeze_visibility,
        )
        return (
            example
            if sample.keyframes is None
            else _with_keyframes(example, sample, settings.keyframe_weight)
        )


def _with_keyframes(example: Example, sample: Sample, factor: float) -> Example:
    """A marked point's track counts by whether the teachers reach its keyframes, however hard it looks."""
    assert sample.keyframes is not None and sample.hidden is not None
    marked, answers = sample.marked, list(sample.labels.values())
    own = marked.any(axis=0)
    sure = np.mean([each.confidence * each.visible for each in answers], axis=0)
    visible = np.where(own, (example.visible | (sure > 0.5) | marked) & ~sample.hidden, example.visible)
    return replace(
        example,
        xy=np.where(marked[..., None], sample.keyframes, example.xy),
        visible=visible,
        weight=np.where(own, factor * np.where(visible, sure, sample.hidden), example.weight).astype(
            np.float32
        ),
        located=np.where(own, visible, example.located),
        marked=marked,
    )

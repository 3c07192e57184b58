"""From the evidence stored with a clip to the labels that the student learns on one visit."""

from collections.abc import Mapping

import numpy as np

from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.sample import Sample
from pseudotrack.student.data.loader import Example
from pseudotrack.teachers.consensus.fusion import fuse
from pseudotrack.tracks import TrackerInfo, Tracks

_KEPT_FUSIONS = 512  # clips; a small dataset is visited many times, and a fusion costs more than the rest


class LabelSource:
    """Turns one dataset's samples into whole labelled clips, in the way that `student.labels` names."""

    def __init__(self, teachers: Mapping[str, TrackerInfo], settings: StudentSettings) -> None:
        self._teachers, self._settings = teachers, settings
        self._fusions: dict[str, Tracks] = {}

    def labelled(self, sample: Sample, rng: np.random.Generator) -> Example:
        settings, names = self._settings, sorted(sample.labels)
        drawn = names[rng.integers(len(names))]  # also when fusing, so that label sources see the same views
        fused = settings.labels == "fused"
        tracks = self._fusion(sample) if fused else sample.labels[drawn]
        answered = tracks.valid & np.isfinite(tracks.xy).all(-1)
        weight = answered.astype(np.float32)
        if settings.labels != "random":
            weight[tracks.visible & ~(tracks.visibility * tracks.confidence >= settings.min_confidence)] = 0
        if fused:
            weight *= np.where(tracks.visible, np.nan_to_num(tracks.confidence), 1)
        return Example(
            sample.frames,
            sample.queries,
            np.where(answered[..., None], tracks.xy, 0),
            tracks.visible & answered,
            weight,
            located=tracks.visible | (not fused and self._teachers[drawn].trusts_occluded),
            teaches_visibility=not settings.freeze_visibility,
        )

    def _fusion(self, sample: Sample) -> Tracks:
        tracks = self._fusions.get(sample.key) or fuse(
            sample.frames, sample.queries, sample.labels, sample.cycle_errors
        )
        if len(self._fusions) < _KEPT_FUSIONS:
            self._fusions[sample.key] = tracks
        return tracks

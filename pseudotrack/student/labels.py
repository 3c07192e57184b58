"""From the evidence stored with a clip to the labels that the student learns on one visit."""

from collections.abc import Mapping

import numpy as np

from pseudotrack.configs.student import StudentSettings
from pseudotrack.dataset.sample import Sample
from pseudotrack.student.batches import Example
from pseudotrack.tracks import TrackerInfo


def labelled(
    sample: Sample, teachers: Mapping[str, TrackerInfo], settings: StudentSettings, rng: np.random.Generator
) -> Example:
    """The whole stored clip, labelled by one of its teachers or by their fusion."""
    names = sorted(sample.labels)
    drawn = names[rng.integers(len(names))]  # also when fusing, so that label sources see the same views
    if settings.labels == "fused":
        from pseudotrack.teachers.consensus import fuse

        tracks, trusts_occluded = (
            fuse(sample.frames, sample.queries, sample.labels, sample.cycle_errors),
            False,
        )
    else:
        tracks, trusts_occluded = sample.labels[drawn], teachers[drawn].trusts_occluded
    answered = tracks.valid & np.isfinite(tracks.xy).all(-1)
    weight = answered.astype(np.float32)
    if settings.labels != "random":
        weight[tracks.visible & ~(tracks.visibility * tracks.confidence >= settings.min_confidence)] = 0
    if settings.labels == "fused":
        weight *= np.where(tracks.visible, np.nan_to_num(tracks.confidence), 1)
    return Example(
        sample.frames,
        sample.queries,
        np.where(answered[..., None], tracks.xy, 0),
        tracks.visible & answered,
        weight,
        located=tracks.visible | trusts_occluded,
        teaches_visibility=not settings.freeze_visibility,
    )

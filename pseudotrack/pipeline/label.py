"""Labelling one video: cut its clips, ask their teachers, encode. It can be debugged without Ray."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pseudotrack import storage
from pseudotrack.configs.earlier import as_begun
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.keys import clip_identity
from pseudotrack.dataset.plans import Plan
from pseudotrack.dataset.quality import lasting_agreement
from pseudotrack.dataset.sample import Sample
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.pipeline.identity import Identity, identify, unchanged
from pseudotrack.pipeline.inference import Teachers, checked_tracks
from pseudotrack.pipeline.keyframes import through_keyframes, with_keyframes
from pseudotrack.pipeline.naming import with_short_names
from pseudotrack.pipeline.prepare import Prepared, prepare_video
from pseudotrack.pipeline.source import Catalog, Source
from pseudotrack.pipeline.task import Reader, Task
from pseudotrack.progress import timing
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.teachers.pool import draw_teachers
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.tracks import Tracks

_NOT_FOOTAGE = "not footage"
_MIN_AGREEMENT = 1 / 3


@dataclass(frozen=True)
class Labelling(Task):
    def find(self, videos: list[storage.Url]) -> Catalog:
        return with_keyframes(super().find(videos), self.recipe)

    def fitted(self, inputs: Catalog, stored: dict[str, Any] | None) -> Self:
        if not stored:
            return self
        begun = {name: stored["recipe"][name] for name in ("clips", "queries")}
        return replace(self, recipe=as_begun(self.recipe, begun))

    def named(self, inputs: Catalog, plan: Plan) -> Catalog:
        return with_short_names(inputs, plan)

    def process(self, source: Source, read: Reader, teachers: Teachers) -> UnitContent:
        recipe, settings = self.recipe, self.recipe.teachers
        prepared, identity = read(_prepare, source, recipe)
        pool, seconds = settings.parsed_pool(), defaultdict(float, prepared.seconds)
        asked = [
            {
                name: teachers.submit(name, _labels, sample, settings.cycle_error)
                for name in draw_teachers(pool, settings.drawn, recipe.seed, clip_identity(sample.key))
            }
            for sample in prepared.samples
        ]
        clips = []
        for sample, futures in zip(prepared.samples, asked, strict=True):
            labels, errors = {}, {}
            for name, future in futures.items():
                stored = self.stored_names.get(name, name)
                (labels[stored], errors[stored]), spent = future.result()
                seconds[f"track {stored}"] += spent
            labelled = replace(sample, labels=labels, cycle_errors=errors if settings.cycle_error else {})
            # Numbered pictures need not follow on, and a fixed camera hides that from curation.
            is_in_doubt = recipe.clips.curate and source.version.is_sequence and sample.keyframes is None
            if is_in_doubt and lasting_agreement(labelled) < _MIN_AGREEMENT:
                prepared.drops[_NOT_FOOTAGE] += 1
                continue
            with timing(seconds, "encode"):
                clips.append(encode_sample(labelled, recipe, source.name))
        if not clips:
            why = "the teachers agree on almost nothing; clips.curate=false takes these pictures anyway"
            raise VideoFailed(f"{_NOT_FOOTAGE}: {why}", suspect=False)
        fingerprints: dict[str, str | None] = {source.name: str(identity)}
        return UnitContent(0, clips, {}, dict(prepared.drops), fingerprints, dict(seconds))


def _prepare(source: Source, recipe: Recipe) -> tuple[Prepared, Identity]:
    with unchanged(source) as snapshot:
        prepared = prepare_video(source, recipe)
        with timing(prepared.seconds, "hash"):
            return prepared, identify(source, snapshot, recipe.clips)


def _labels(teacher: Tracker, sample: Sample, track_back: bool) -> tuple[Tracks, np.ndarray | None]:
    frames, queries, geometry = sample.frames, sample.queries, sample.geometry
    tracks = through_keyframes(teacher, sample, checked_tracks(teacher, frames, queries, geometry))
    return tracks, cycle_error(teacher, frames, queries, tracks, geometry) if track_back else None

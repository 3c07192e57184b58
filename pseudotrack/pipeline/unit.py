"""Labelling one unit. Plain Python: it runs, and can be debugged, without Ray."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.sample import Sample
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.errors import BadVideo, StorageError
from pseudotrack.pipeline.catalog import Source
from pseudotrack.pipeline.changes import fingerprint
from pseudotrack.pipeline.clips.keys import clip_identity
from pseudotrack.pipeline.plan import WITHDRAWN, Unit
from pseudotrack.pipeline.prepare import Prepared, prepare_video
from pseudotrack.pipeline.tracking import ask
from pseudotrack.progress import timing
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.teachers.pool import draw_teachers
from pseudotrack.teachers.protocol import Tracker


@dataclass(frozen=True)
class Failure:
    """Why a video gave no clip. A `suspect` cause may lie with the job rather than with the video."""

    reason: str
    suspect: bool = True


@dataclass
class Outcome:
    content: UnitContent
    suspect: list[str] = field(default_factory=list)  # the reasons of its suspect failures


class TeacherFailed(Exception):
    pass


def try_prepare(source: Source, recipe: Recipe) -> Prepared | Failure:
    try:
        return prepare_video(source, recipe)
    except BadVideo as error:
        return Failure(str(error), suspect=_out_of_reach(source))
    except StorageError:
        raise
    except Exception as error:
        return Failure(f"preparing it failed: {_described(error)}")


def label_unit(
    unit: Unit,
    prepared: Iterable[Prepared | Failure],
    teachers: Mapping[str, Tracker],
    recipe: Recipe,
    turn: Callable[[], AbstractContextManager] = nullcontext,
) -> Outcome:
    """Label the unit's videos, which `prepared` yields in order. Teachers are only used inside a `turn`."""
    drops: Counter[str] = Counter()
    seconds: dict[str, float] = defaultdict(float)
    outcome = Outcome(
        UnitContent(unit.number, [], dict.fromkeys(unit.withdrawn, WITHDRAWN), drops, {}, seconds)
    )
    for source, video in zip(unit.sources, prepared, strict=True):
        if isinstance(video, Prepared):
            drops.update(video.drops)
            for stage, spent in video.seconds.items():
                seconds[stage] += spent
            try:
                samples = [_label_clip(sample, teachers, recipe, turn, seconds) for sample in video.samples]
            except TeacherFailed as error:
                video = Failure(str(error))
        if isinstance(video, Failure):
            outcome.content.skipped[source.name] = reason = storage.redact(video.reason)
            outcome.suspect += [reason] * (video.suspect and source.name not in unit.retried)
            continue
        outcome.content.fingerprints[source.name] = fingerprint(source)
        with timing(seconds, "encode"):
            outcome.content.clips += [encode_sample(sample, recipe) for sample in samples]
    return outcome


def _label_clip(
    sample: Sample,
    teachers: Mapping[str, Tracker],
    recipe: Recipe,
    turn: Callable[[], AbstractContextManager],
    seconds: dict[str, float],
) -> Sample:
    settings = recipe.teachers
    labels, cycle_errors = {}, {}
    for name in draw_teachers(settings.parsed_pool(), settings.drawn, recipe.seed, clip_identity(sample.key)):
        try:
            with turn(), timing(seconds, f"track {name}"):
                labels[name] = ask(teachers[name], sample)
                if settings.cycle_error:
                    cycle_errors[name] = cycle_error(
                        teachers[name], sample.frames, sample.queries, labels[name], sample.geometry
                    )
        except Exception as error:
            raise TeacherFailed(f"the teacher {name} failed: {_described(error)}") from error
    return replace(sample, labels=labels, cycle_errors=cycle_errors)


def _out_of_reach(source: Source) -> bool:
    """A lost mount or expired credentials take every video away at once, and are no fault of this one."""
    try:
        return storage.info(source.url) is None and bool(source.version)  # with a version, it was there
    except PermissionError:
        return True


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(storage.redact(str(error)).split())[:300]}"

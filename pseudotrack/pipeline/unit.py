"""Labelling a video, and gathering a unit. Plain Python: it runs, and can be debugged, without Ray."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.sample import Sample
from pseudotrack.dataset.shard import EncodedClip, UnitContent
from pseudotrack.errors import BadVideo, StorageError
from pseudotrack.pipeline.changes import fingerprint
from pseudotrack.pipeline.clips.keys import clip_identity
from pseudotrack.pipeline.deadline import deadline
from pseudotrack.pipeline.plan import WITHDRAWN, Unit
from pseudotrack.pipeline.prepare import Prepared, prepare_video
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.tracking import Answer, TeacherFailed
from pseudotrack.progress import timing
from pseudotrack.teachers.pool import draw_teachers


@dataclass(frozen=True)
class Failure:
    """Why a video gave no clip. A `suspect` cause may lie with the job rather than with the video."""

    reason: str
    suspect: bool = True


@dataclass(frozen=True)
class Labelled:
    """All that one video adds to its unit."""

    clips: list[EncodedClip]
    drops: dict[str, int]
    seconds: dict[str, float]
    fingerprint: str | None


@dataclass(frozen=True)
class Outcome:
    content: UnitContent
    suspect: list[str]  # the reasons of its suspect failures


def try_prepare(source: Source, recipe: Recipe) -> Prepared | Failure:
    try:
        return prepare_video(source, recipe)
    except BadVideo as error:
        return Failure(str(error), suspect=_out_of_reach(source))
    except StorageError:
        raise
    except Exception as error:
        return Failure(f"preparing it failed: {_described(error)}")


def prepare_in_time(source: Source, recipe: Recipe) -> Prepared | Failure:
    """For a process that may be lost: it ends if the video hangs the decoder."""
    with deadline(recipe.cluster.video_deadline):
        return try_prepare(source, recipe)


def label_video(
    source: Source,
    prepared: Prepared | Failure,
    recipe: Recipe,
    ask: Callable[[str, Sample], Answer],
    map_in_order: Callable[..., Iterable[Answer]] = map,
) -> Labelled | Failure:
    """Ask each clip's teachers by name, and encode it. An executor's `map` asks on its threads."""
    if isinstance(prepared, Failure):
        return prepared
    pool, count, samples = recipe.teachers.parsed_pool(), recipe.teachers.drawn, prepared.samples
    drawn = {each.key: draw_teachers(pool, count, recipe.seed, clip_identity(each.key)) for each in samples}
    # Teacher by teacher, so that the first can work while the next is still loading.
    questions = [
        (teacher.name, each) for teacher in pool for each in samples if teacher.name in drawn[each.key]
    ]
    answers: dict[str, dict[str, Answer]] = {sample.key: {} for sample in samples}
    seconds = defaultdict(float, prepared.seconds)
    try:
        replies = map_in_order(ask, *zip(*questions, strict=True))
        for (name, sample), answer in zip(questions, replies, strict=True):
            answers[sample.key][name] = answer
            seconds[f"track {name}"] += answer.seconds
    except TeacherFailed as failure:
        return Failure(f"the teacher {failure} failed: {_described(failure.__cause__)}")
    with timing(seconds, "encode"):
        clips = [encode_sample(_with_labels(sample, answers[sample.key]), recipe) for sample in samples]
    return Labelled(clips, prepared.drops, seconds, fingerprint(source))


def outcome_of(unit: Unit, videos: Iterable[Labelled | Failure]) -> Outcome:
    """Gather what became of the unit's videos, which come in its order."""
    drops: Counter[str] = Counter()
    seconds: Counter[str] = Counter()
    content, suspect = UnitContent(unit.number, skipped=dict.fromkeys(unit.withdrawn, WITHDRAWN)), []
    for source, video in zip(unit.sources, videos, strict=True):
        if isinstance(video, Failure):
            content.skipped[source.name] = reason = storage.redact(video.reason)
            if video.suspect and source.name not in unit.retried:
                suspect.append(reason)
        else:
            content.clips += video.clips
            content.fingerprints[source.name] = video.fingerprint
            drops.update(video.drops)
            seconds.update(video.seconds)
    return Outcome(replace(content, drops=dict(drops), seconds=dict(seconds)), suspect)


def _with_labels(sample: Sample, answers: dict[str, Answer]) -> Sample:
    labels = {name: answer.tracks for name, answer in answers.items()}
    errors = {name: answer.cycle_error for name, answer in answers.items() if answer.cycle_error is not None}
    return replace(sample, labels=labels, cycle_errors=errors)


def _out_of_reach(source: Source) -> bool:
    """A lost mount or a changed permission takes every video away at once, and is no fault of this one."""
    try:
        return storage.info(source.url) is None and bool(source.version)  # with a version, it was there
    except PermissionError:
        return True


def _described(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {' '.join(storage.redact(str(error)).split())[:300]}"

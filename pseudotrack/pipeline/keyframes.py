"""`queries.keyframes` in a labelling job: whose marks they are, and the tracks through them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.sample import Sample
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.readers import marks_for, read_marks
from pseudotrack.evaluation.tools.locating import stem
from pseudotrack.geometry import Geometry
from pseudotrack.media.video import NoFrames
from pseudotrack.pipeline.inference import checked_tracks
from pseudotrack.pipeline.source import Catalog, Source
from pseudotrack.progress import counted, say
from pseudotrack.teachers.follower import Follower
from pseudotrack.teachers.keyframes import propagation
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.tracks import Tracks


def with_keyframes(inputs: Catalog, recipe: Recipe) -> Catalog:
    """Gives each marked video its marks, checked and in its pixels. Other marks make a new version of it."""
    if not recipe.queries.keyframes:
        return inputs
    url, sources = recipe.queries.keyframes, list(inputs.sources)
    for place, own in match_marks(sources, read_marks(url), url).items():
        if fitted := _fitted(own, sources[place], recipe):
            sources[place] = sources[place].with_marks(fitted)
    return replace(inputs, sources=sources)


def match_marks(sources: list[Source], marked: list[Marks], url: storage.Url) -> dict[int, Marks]:
    """Each marked video's marks, by its place among the sources. `marked` was read from `url`."""
    by_stem, owners, matched = defaultdict(list), dict[int, Source](), {}
    for marks in marked:
        by_stem[stem(marks.video or marks.name)].append(marks)
    for place, source in enumerate(sources):
        is_whole_file = source.size is None and source.span is None
        own = marks_for(source.url, by_stem.get(stem(source.url), [])) if is_whole_file else None
        if own is None or not own.visible.any():
            continue
        if (other := owners.setdefault(id(own), source)) is not source and not own.video:
            raise own.file.error(f"it may be for {other.name} or {source.name}. Put it beside its video")
        matched[place] = own
    shown = storage.redact(url)
    if not owners:
        names = ", ".join(marks.name for marks in marked[:5])
        raise UsageError(f"The marks in {shown} are for none of these videos, but for {names}.")
    if unused := len(marked) - len(owners):
        say(f"{shown} also has marks for {counted(unused, 'other video')}, which are not used.")
    return matched


def through_keyframes(teacher: Tracker, sample: Sample, tracks: Tracks) -> Tracks:
    """The teacher's `tracks` of the sample, with those of the marked points passing through their marks."""
    if sample.keyframes is None or sample.hidden is None:
        return tracks
    points = np.flatnonzero(sample.marked.any(axis=0))
    count, height, width, _ = sample.frames.shape
    geometry = None if sample.geometry is None else sample.geometry.__getitem__
    follower = _CheckedFollower(teacher, sample.frames, (height, width), (height, width), count, geometry)
    found = propagation.through_keyframes(follower, sample.keyframes[:, points], sample.hidden[:, points])
    arrays = {name: array.copy() for name, array in vars(tracks).items() if array is not None}
    for name in ("xy", "visibility", "confidence", "visible", "valid"):
        arrays[name][:, points] = getattr(found, name)
    if "xyz" in arrays:  # which was read under the tracks that have just been replaced
        arrays["xyz"][:, points] = np.nan
    return Tracks(**arrays)


class _CheckedFollower(Follower):
    def _track(self, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None) -> Tracks:
        return checked_tracks(self.tracker, frames, queries, geometry)


def _fitted(marks: Marks, source: Source, recipe: Recipe) -> Marks | None:
    """None if the video is bad, which the job will find and list."""
    try:
        with source.open(recipe.clips) as video:
            fitted, last = marks.fitted(video), int(marks.frame.max())
            video.sliced(last, last + 1)
    except NoFrames:
        raise marks.past_the_end(source.name) from None
    except BadVideo:
        return None
    return fitted

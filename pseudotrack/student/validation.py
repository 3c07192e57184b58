"""The kinds of evidence on which a network is scored while it trains. Shares are in percent."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.dataset.sample import Sample
from pseudotrack.evaluation import metrics
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.comparison import COMPARED, MIN_VIDEOS
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import Outcome, evaluate, left_out, outcome_figures
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.tracks import Size, Tracks, rescale

Metrics = dict[str, float]

_SCENE_FRAMES, _POINTS = 12, 64
_EXAMPLES = 3
_RETURNED_WITHIN = 4  # pixels of the clip


def scores(tracker: Tracker, videos: Iterable[AnnotatedVideo]) -> dict[str, Any]:
    """The TAP-Vid metrics, and under `videos` the same for each video."""
    return evaluate({"student": tracker}, videos)["trackers"]["student"]


def on_annotations(tracker: Tracker, url: str, trained_on: Collection[str] = ()) -> dict[str, Any]:
    """The scores, and under `sha256` a hash of the very videos and tracks that gave them.

    The videos that are `trained_on`, by signature or name, are left out.
    """
    digest = hashlib.sha256()

    def hashed() -> Iterator[AnnotatedVideo]:
        for video in read_benchmark(url).without(trained_on):
            for part in vars(video).values():
                digest.update(
                    np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else ascii(part).encode()
                )
            yield video

    result = evaluate({"student": tracker}, hashed())
    parts = result["left_out"].get("student")
    return result["trackers"]["student"] | {"sha256": digest.hexdigest(), "left_out": parts}


def on_scenes(tracker: Tracker, count: int, size: Size) -> dict[str, Any]:
    """Scores on generated scenes: the same ones for every run, and none that a run trains on."""
    scenes = (
        generate_scene(generator(0, "validation", n), _SCENE_FRAMES, size, _POINTS) for n in range(count)
    )
    videos = (
        AnnotatedVideo(f"scene {n}", each.frames, each.xy, each.visible) for n, each in enumerate(scenes)
    )
    return {"synthetic": scores(tracker, videos)} if count else {}


def on_clips(
    tracker: Tracker,
    samples: Iterable[Sample],
    labels: Callable[[Sample], Tracks] | None,
    examples_url: str,
) -> dict[str, Any]:
    """The cycle error and, if the clips were held out, the agreement with their fused `labels`.

    The tracks of the first few clips go to `examples_url`, so that a report need not run the network.
    """
    examples: dict[str, Any] = {}
    # Clips of one video are not independent evidence, so each video counts once.
    cycles: dict[str, list[Metrics]] = defaultdict(list)
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    for number, sample in enumerate(samples):
        points = generator(0, "validation", sample.key).permutation(len(sample.queries))[:_POINTS]
        queries = sample.queries[points]
        tracks = tracker.track(sample.frames, queries)
        if number < _EXAMPLES:
            arrays = {
                "queries": queries,
                "xy": tracks.xy,
                "visible": tracks.visible,
                "confidence": tracks.confidence,
            }
            examples |= {f"{sample.key}.{name}": array for name, array in arrays.items()}
        errors = cycle_error(tracker, sample.frames, queries, tracks)
        measured = errors[np.isfinite(errors)]
        # The share is of all points, so that calling the hard ones hidden does not raise it.
        returned = 100 * np.sum(measured < _RETURNED_WITHIN) / len(errors)
        median = np.median(measured) if len(measured) else np.nan
        cycles[sample.source].append({"returned": returned, "median_error": median})
        if labels:
            size = sample.frames.shape[1:3]
            outcomes[sample.source].append(_beside(tracks, labels(sample)[:, points], queries, size))
    if examples:
        np.savez(file := io.BytesIO(), **examples)
        storage.write_bytes(examples_url, file.getvalue())
    found = {"pseudo_labels": _agreement(outcomes)} if outcomes else {}
    if videos := {name: _mean(clips) for name, clips in cycles.items()}:
        found["cycle"] = {**_mean(list(videos.values())), "videos": videos}
    return found


def _beside(tracks: Tracks, labels: Tracks, queries: np.ndarray, size: Size) -> Outcome:
    scored = labels.valid & tracks.valid & (np.arange(len(tracks.xy))[:, None] != queries[:, 0])
    theirs, ours = (rescale(each.xy, size, metrics.SCORING_SIZE) for each in (labels, tracks))
    return Outcome(theirs, labels.visible, ours, tracks.visible, scored)


def _agreement(outcomes: Mapping[str, list[Outcome]]) -> dict[str, Any]:
    """In the form of `on_annotations`. A video's clips are joined, and may differ in their shapes."""
    videos, parts = {}, {}
    for name, clips in outcomes.items():
        flat = ([part.reshape(1, -1, *part.shape[2:]) for part in clip] for clip in clips)
        joined = Outcome(*(np.concatenate(part, 1) for part in zip(*flat, strict=True)))
        figures = outcome_figures(joined)
        videos[name] = {figure: figures[figure] for figure in COMPARED}
        if len(outcomes) < MIN_VIDEOS:
            points = np.concatenate([np.indices(clip.scored.shape)[1].ravel() for clip in clips])
            parts[name] = left_out(joined, points)
    return {**_mean(list(videos.values())), "videos": videos, "left_out": parts}


def _mean(rows: list[Metrics]) -> Metrics:
    defined = {name: [float(row[name]) for row in rows if np.isfinite(row[name])] for name in rows[0]}
    return {name: sum(values) / len(values) if values else np.nan for name, values in defined.items()}

"""The kinds of evidence on which a network is scored while it trains. Shares are in percent."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.dataset.sample import Sample
from pseudotrack.evaluation import metrics
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import evaluate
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
    left_out = result["left_out"].get("student")
    return result["trackers"]["student"] | {"sha256": digest.hexdigest(), "left_out": left_out}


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
    tracker: Tracker, samples: Iterable[Sample], held_out: bool, examples_url: str
) -> dict[str, Any]:
    """The cycle error and, if the clips were `held_out`, the agreement with their teachers.

    The tracks of the first few clips go to `examples_url`, so that a report need not run the network.
    """
    examples: dict[str, Any] = {}
    found: dict[str, dict[str, list[Metrics]]] = defaultdict(lambda: defaultdict(list))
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
        found["cycle"][sample.source].append({"returned": returned, "median_error": median})
        for labels in sample.labels.values() if held_out else ():
            agreement = _agreement(tracks, labels[:, points], queries, sample.frames.shape[1:3])
            found["pseudo_labels"][sample.source].append(agreement)
    if examples:
        np.savez(file := io.BytesIO(), **examples)
        storage.write_bytes(examples_url, file.getvalue())
    # Clips of one video are not independent evidence, so each video counts once.
    by_video = {
        kind: {name: _mean(clips) for name, clips in videos.items()} for kind, videos in found.items()
    }
    return {kind: {**_mean(list(videos.values())), "videos": videos} for kind, videos in by_video.items()}


def _agreement(tracks: Tracks, labels: Tracks, queries: np.ndarray, size: Size) -> Metrics:
    scored = labels.valid & tracks.valid & (np.arange(len(tracks.xy))[:, None] != queries[:, 0])
    theirs, ours = (rescale(each.xy, size, metrics.SCORING_SIZE) for each in (labels, tracks))
    found = metrics.tapvid_metrics(theirs, labels.visible, ours, tracks.visible, scored)
    names = {"aj": "average_jaccard", "delta_avg": "average_pts_within_thresh", "oa": "occlusion_accuracy"}
    return {name: 100 * found[official] for name, official in names.items()}


def _mean(rows: list[Metrics]) -> Metrics:
    defined = {name: [float(row[name]) for row in rows if np.isfinite(row[name])] for name in rows[0]}
    return {name: sum(values) / len(values) if values else np.nan for name, values in defined.items()}

"""Running trackers on annotated video, and scoring what they return."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.evaluation import metrics
from pseudotrack.evaluation.annotated import AnnotatedVideo, Recording, opened
from pseudotrack.evaluation.comparison import COMPARED, MIN_VIDEOS, VideoScores, against_the_first
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.geometry import Geometry
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.progress import progress
from pseudotrack.storage import Url
from pseudotrack.teachers import reverse
from pseudotrack.teachers.follower import Follower, decoded_size, window_length
from pseudotrack.teachers.protocol import Tracker, declared_info
from pseudotrack.tracks import Tracks, rescale

_RIGHT_WITHIN = 4  # pixels at the scoring size
_MAX_GROUPS = 30  # of tracks, over which a video's interval is taken


class Outcome(NamedTuple):
    """A tracker's answers to a video's queries beside the truth, each (T, Q, ...) at the scoring size."""

    true_xy: np.ndarray
    true_visible: np.ndarray
    xy: np.ndarray
    visible: np.ndarray
    scored: np.ndarray


def evaluate(
    trackers: Mapping[str, Tracker],
    data: Url | Iterable[AnnotatedVideo],
    mode: str = "first",
    one_at_a_time: bool = False,
) -> dict[str, Any]:
    """Score each tracker on each video, in percent, and compare the later trackers with the first.

    On few videos, `left_out` holds for each tracker what `comparison.compare` needs to give an interval.
    """
    if mode not in metrics.MODES:
        raise UsageError(f"mode must be {' or '.join(metrics.MODES)}, not {mode!r}.")
    scores: dict[str, dict[str, dict[str, float]]] = {name: {} for name in trackers}
    parts: dict[str, dict[str, Any]] = {name: {} for name in trackers}
    labels_by: dict[str, str] = {}
    baseline = next(iter(trackers))
    for video in read_benchmark(data) if isinstance(data, str | os.PathLike) else data:
        if video.name in scores[baseline]:
            raise UsageError(
                f"The video {video.name} is annotated twice. Choose one file of each with a glob."
            )
        for name, tracker in trackers.items():
            outcome, tracks = _outcome(tracker, video, mode, one_at_a_time)
            scores[name][video.name] = outcome_figures(outcome)
            if len(scores[name]) < MIN_VIDEOS:
                parts[name][video.name] = left_out(outcome, tracks)
        labels_by |= {video.name: video.by} if video.by else {}
    if all(np.isnan(figures["oa"]) for figures in scores[baseline].values()):
        raise UsageError(f"Nothing to score: no track has a query in {mode} mode and another labelled frame.")
    parts = parts if len(scores[baseline]) < MIN_VIDEOS else {}
    return {
        "mode": mode,
        "protocol": "one_at_a_time" if one_at_a_time else "joint",
        "videos": len(scores[baseline]),
        "trackers": {name: {**_means(videos), "videos": videos} for name, videos in scores.items()},
        "comparisons": against_the_first(scores, left_out=parts),
        "labels_by": labels_by,
        "left_out": parts,
    }


def score_video(
    tracker: Tracker, video: AnnotatedVideo, mode: str = "first", one_at_a_time: bool = False
) -> dict[str, float]:
    """One video's figures, in percent. NaN where the video has nothing on which to take one."""
    return outcome_figures(_outcome(tracker, video, mode, one_at_a_time)[0])


def left_out(outcome: Outcome, tracks: np.ndarray) -> dict[str, list[float]]:
    """The figures without each group of tracks in turn. `tracks` (Q,) is the one that each query lies on."""
    counted = np.unique(tracks[outcome.scored.any(axis=0)])
    groups = np.array_split(counted, np.clip(len(counted), 1, _MAX_GROUPS))
    without = [
        outcome_figures(outcome._replace(scored=outcome.scored & ~np.isin(tracks, each))) for each in groups
    ]
    return {figure: [each[figure] for each in without] for figure in COMPARED}


def _outcome(
    tracker: Tracker, video: AnnotatedVideo, mode: str, one_at_a_time: bool
) -> tuple[Outcome, np.ndarray]:
    """And the track (Q,) that each query lies on."""
    queries, points = video_queries(video, mode)
    scored = metrics.scored_entries(queries[:, 0], len(video.frames), mode) & _labelled(video)[:, points]
    rows = np.flatnonzero(scored.any(axis=1))  # of a whole recording, often very few
    xy = np.zeros((len(rows), len(queries), 2), np.float32)
    visible = np.zeros(xy.shape[:2], bool)
    group = 1 if one_at_a_time else max(1, len(queries))
    with _tracking(tracker, video.frames, both_ways=mode == "strided") as track:
        for first in range(0, len(queries), group):
            chosen = slice(first, first + group)
            tracks = track(queries[chosen])[rows]
            xy[:, chosen] = np.where(tracks.valid[..., None], tracks.xy, np.nan)
            visible[:, chosen] = tracks.visible

    _, height, width, _ = video.frames.shape
    true_xy, xy = (
        rescale(each, (height, width), metrics.SCORING_SIZE) for each in (video.xy[rows][:, points], xy)
    )
    return Outcome(true_xy, video.visible[rows][:, points], xy, visible, scored[rows]), points


@contextmanager
def _tracking(
    tracker: Tracker, frames: np.ndarray | Recording, both_ways: bool
) -> Iterator[Callable[[np.ndarray], Tracks]]:
    """What tracks queries through these frames. A recording is tracked as `track` would."""
    if not isinstance(frames, Recording):
        yield partial(track_both_ways, tracker, frames) if both_ways else partial(tracker.track, frames)
        return
    span = range(len(frames))

    def track(queries: np.ndarray) -> Tracks:
        with progress("Tracking", follower.cost(span, queries), "frames") as advance:
            return replace(follower, advance=advance).tracks(span, queries, both_ways)

    with opened(frames.url) as whole:
        size = decoded_size(whole.size, getattr(tracker, "resolution", None))
        numbered = NumberedFrames(whole.sliced(frames.start, frames.start + len(span)), size, keep=0)
        if len(numbered) < len(span):
            raise BadVideo("damaged: its last annotated frames cannot be decoded")
        follower = Follower(tracker, numbered, whole.size, size, window_length(declared_info(tracker), size))
        yield track


def video_queries(video: AnnotatedVideo, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The benchmark's queries (Q, 3) as t, x, y, and the track (Q,) that each lies on."""
    times, points = metrics.choose_queries(video.visible & _labelled(video), mode)
    height, width = video.frames.shape[1:3]
    # Annotators put a few visible points just beyond the image's edge.
    xy = video.xy[times, points].clip(-0.5, (width - 0.5, height - 0.5))
    return np.column_stack([times, xy]).astype(np.float32), points


def track_both_ways(
    tracker: Tracker, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None = None
) -> Tracks:
    """A tracker that only runs forwards is also run in reverse, for the frames before each query."""
    track = reverse.slice_tracker(tracker, frames, geometry)
    if tracker.info.tracks_backwards:
        return track(np.s_[:], queries)
    return reverse.track_both_ways(track, queries, len(frames) - 1)


def _labelled(video: AnnotatedVideo) -> np.ndarray:
    return np.ones_like(video.visible) if video.labelled is None else video.labelled


def outcome_figures(outcome: Outcome) -> dict[str, float]:
    true_xy, true_visible, xy, visible, scored = outcome
    hidden = scored & ~true_visible & np.isfinite(true_xy).all(axis=-1)
    within = {threshold: metrics.close(xy, true_xy, threshold) for threshold in metrics.THRESHOLDS}
    tapvid = metrics.threshold_metrics(within, true_visible, visible, scored)
    fractions = {
        "aj": tapvid["average_jaccard"],
        "delta_avg": tapvid["average_pts_within_thresh"],
        "oa": tapvid["occlusion_accuracy"],
        "delta_occluded": sum(metrics.share(close, hidden) for close in within.values()) / len(within),
        "right": metrics.share(within[_RIGHT_WITHIN] & true_visible, visible & scored),
        "kept": metrics.share(visible, true_visible & scored),
    }
    return {name: 100 * fraction for name, fraction in fractions.items()}


def _means(videos: VideoScores) -> dict[str, float]:
    """Each figure's mean over the videos that have it, all with equal weight."""
    means = {}
    for figure in next(iter(videos.values())):
        values = [figures[figure] for figures in videos.values() if not np.isnan(figures[figure])]
        means[figure] = sum(values) / len(values) if values else np.nan
    return means

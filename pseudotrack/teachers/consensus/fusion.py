"""Better labels than any one teacher gives: one fusion, for the student's loader and as a tracker."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pseudotrack.configs.labelling import Teacher
from pseudotrack.errors import UsageError
from pseudotrack.teachers import cycle
from pseudotrack.teachers.base import BaseTracker
from pseudotrack.teachers.consensus import verifier
from pseudotrack.teachers.consensus.evidence import UNIT_SIZE, Evidence, change_in_place
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.tracks import TrackerInfo, Tracks, VisibilityRule, inside, rescale

RULE = VisibilityRule(0.2, times_confidence=True)
# At a coarser scale `flow_warp` goes wrong in other places, which makes it a useful third opinion.
DEFAULT_POOL = ("flow_warp", "tiny", {"name": "flow_warp", "options": {"scale": 0.66}})

_RIGHT_WITHIN = verifier.RADII.index(4)
_BLEND_RADIUS = 3.0  # pixels at 256 x 256: answers farther apart are different opinions, not noise
_NOISE, _WANDERED = 4.0, 2.5  # grey levels, and pixels at 256 x 256
_ANSWERS_AT_ONCE = 20_000


def fuse(
    frames: np.ndarray,
    queries: np.ndarray,
    labels: Mapping[str, Tracks],
    cycle_errors: Mapping[str, np.ndarray] | None = None,
) -> Tracks:
    """One answer from those of any teachers. Confidence is the chance of being within 4 pixels at 256 x 256.

    `cycle_errors` holds, for any of the teachers, what `cycle_error` measured. With one teacher the positions
    stay as they are, and only the probabilities are judged afresh.
    """
    unknown = np.full(len(queries), np.nan)
    cycles = np.column_stack([(cycle_errors or {}).get(name, unknown) for name in labels])
    evidence = Evidence.gather(frames, queries, list(labels.values()), cycles)
    block = max(1, _ANSWERS_AT_ONCE // (len(frames) * len(labels)))
    parts = [_decide(evidence[first : first + block]) for first in range(0, len(queries), block)]
    xy, visibility, confidence = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    # On a blank floor all teachers wander, and all places look right. If the query's own place has not
    # changed, nothing in the picture says that the point has left it.
    moved = np.linalg.norm(xy - rescale(queries[:, 1:], frames.shape[1:3], UNIT_SIZE), axis=-1)
    unchanged = change_in_place(frames, queries) < _NOISE
    confidence = confidence / (1 + unchanged * (moved / _WANDERED) ** 4)
    xy, valid = rescale(xy, UNIT_SIZE, frames.shape[1:3]), evidence.valid.any(axis=-1)
    own, visibility = evidence.age[..., 0] == 0, visibility * inside(xy, frames.shape[1:3], 1)
    xy = np.where(own[..., None], queries[:, 1:], xy)
    return RULE.tracks(xy, np.maximum(visibility * valid, own), np.maximum(confidence, own), valid | own)


def _decide(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take the likeliest answer, and average it with those near it, each by its odds."""
    visibility, closeness = verifier.judge(evidence)
    merit = closeness.mean(axis=-1) * evidence.valid + 1e-6
    best = (*np.indices(visibility.shape), merit.argmax(axis=-1))
    odds = merit / (1.01 - merit)
    weights = odds * np.exp(-np.square(evidence.distances()[best] / _BLEND_RADIUS))
    xy = (evidence.xy * weights[..., None]).sum(axis=2) / weights.sum(axis=2, keepdims=True)
    return xy, visibility, closeness[best][:, :, _RIGHT_WITHIN]


class Consensus(BaseTracker):
    """Runs every tracker of `pool`, whose entries are as in `teachers.pool`, and fuses their answers.

    With `cycle_error` each also tracks back, which doubles the time. Other options go to every member.
    """

    def __init__(self, pool: Sequence[Any] = DEFAULT_POOL, cycle_error: bool = False, **options: Any) -> None:
        if not isinstance(pool, list | tuple) or not pool:
            raise UsageError(f"The pool of consensus is a list such as [flow_warp, tiny], not {pool!r}.")
        self.pool = [Teacher.parse(entry) for entry in pool]
        if "weights" in options:
            raise UsageError("consensus has no weights of its own to set. Give them in an entry of its pool.")
        self.members = [
            load_tracker(each.tracker, each.weights, **options | each.options) for each in self.pool
        ]
        self.cycle_error = cycle_error
        infos = [member.info for member in self.members]
        self.info = TrackerInfo(
            licence=" and ".join(sorted({info.licence for info in infos})),
            commercial_use=all(info.commercial_use for info in infos),
            tracks_backwards=any(info.tracks_backwards for info in infos),
            rule=RULE,
        )

    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        labels, errors = {}, {}
        for place, member in enumerate(self.members):
            labels[str(place)] = tracks = member.track(frames, queries)
            if self.cycle_error:
                errors[str(place)] = cycle.cycle_error(member, frames, queries, tracks)
        return fuse(frames, queries, labels, errors)

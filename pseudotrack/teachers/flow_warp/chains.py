"""How `flow_warp` extends tracks by one frame: propose places, keep the cheapest chain, anchor on the query.

Costs are in rough pixels of doubt. A chain's cost is that of the frame it continues plus that of its new
link, and it fades while the point still looks as it did at the query.
"""

import numpy as np

from pseudotrack.teachers.flow_warp.optical_flow import FlowClip
from pseudotrack.teachers.flow_warp.templates import Templates, search, search_patches
from pseudotrack.teachers.patch_grid import poses_at
from pseudotrack.tracks import inside

_FAR_GAPS = (4, 16)
_DOUBTFUL = 0.15  # mismatch with the query from which places other than the nearest flow's are tried
_LOST = 0.25  # and from which the point is also looked for where it was last seen
_SAME_PLACE = 0.7  # pixels

_LINK_MISMATCH_COST, _QUERY_MISMATCH_COST, _RECOVERY_MISMATCH_COST = 6, 13, 35
_FAR_LINK_COST, _RECOVERY_COST, _OUTSIDE_COST = 1, 4, 5
# Between neighbouring frames a large cycle error mostly means that the flow missed something small.
_NEAR_CYCLE_LIMIT, _FAR_CYCLE_LIMIT = 1, 9
_KEPT_COST = 0.4
_LARGEST_STRETCH = 4


class Chains:
    """The tracks of N points through T frames, with the evidence for each place."""

    def __init__(self, clip: FlowClip, frame_count: int, own: np.ndarray, xy: np.ndarray) -> None:
        """`own` (N,) is each query's frame, in rising order, and `xy` (N, 2) its place in the clip."""
        self._clip, self._own, self._start = clip, own, poses_at(xy)
        self.poses = np.tile(self._start, (frame_count, 1, 1, 1))
        evidence = np.zeros((5, frame_count, len(own)), np.float32)
        # Rupture is the chain's worst link, until the point looks like its query again: high on an occluder.
        self.cost, self.cycle_error, self.link_mismatch, self.query_mismatch, self.rupture = evidence
        self._last_seen = {direction: self._start.copy() for direction in (1, -1)}

        looks, patches = [], []
        for t in np.unique(own).tolist():
            looks.append(Templates.cut(clip.image(t), self._start[own == t]))
            patches.append(search_patches(clip.smooth(t), self._start[own == t]))
        self._looks, self._patches = Templates.joined(looks), np.concatenate(patches)

    def extend(self, t: int, direction: int) -> None:
        """Place in frame `t` the points that reach it forwards (1) or backwards (-1) from their query."""
        age = (t - self._own) * direction
        points = np.flatnonzero(age > 0)
        if not len(points):
            return
        self.cost[t, points] = np.inf
        self._follow_flow(points, t - direction, t)
        doubtful = points[self.query_mismatch[t, points] > _DOUBTFUL]
        self._follow_search(doubtful, t - direction, t, moving=age[doubtful] > 1)
        for gap in _FAR_GAPS:
            self._follow_flow(doubtful[age[doubtful] >= gap], t - gap * direction, t)
        last_seen = self._last_seen[direction]
        self._recover(points[self.query_mismatch[t, points] > _LOST], last_seen, t)
        self._anchor(points, t)
        seen = points[self.query_mismatch[t, points] <= _LOST]
        last_seen[seen] = self.poses[t, seen]

    def _follow_flow(self, points: np.ndarray, source: int, t: int) -> None:
        if len(points):
            self._link(points, source, t, self._clip.carry(self.poses[source, points, :, 2], source, t))

    def _follow_search(self, points: np.ndarray, source: int, t: int, moving: np.ndarray) -> None:
        """Flow follows the background around small, fast things. Look for them where their speed leads."""
        if len(points):
            xy = self.poses[source, points, :, 2]
            before = self.poses[np.where(moving, 2 * source - t, source), points, :, 2]
            patches = search_patches(self._clip.smooth(source), poses_at(xy))
            found = search(patches, self._clip.smooth(t), poses_at(xy + (xy - before).clip(-30, 30)))
            self._link(points, source, t, found[..., 2])

    def _link(self, points: np.ndarray, source: int, t: int, xy: np.ndarray) -> None:
        """Offer places `xy` as the continuation of frame `source`, once aligned with how it looked there."""
        new = np.isinf(self.cost[t, points]) | (_distance(xy, self.poses[t, points, :, 2]) > _SAME_PLACE)
        if not new.any():
            return
        points, xy, gap = points[new], xy[new], abs(t - source)
        origin, image = self.poses[source, points], self._clip.image(t)
        looks = Templates.cut(self._clip.image(source), poses_at(origin[..., 2]))
        poses = looks.align(image, poses_at(xy), shift=1.5, strain=0.1 * gap**0.5, iterations=2)
        mismatch = looks.mismatch(image, poses)
        poses[..., :2] = poses[..., :2] @ origin[..., :2]
        cycle_error = _distance(self._clip.carry(xy, t, source), origin[..., 2])
        cycle_error = np.minimum(cycle_error, _NEAR_CYCLE_LIMIT if gap == 1 else _FAR_CYCLE_LIMIT)
        cost = self.cost[source, points] + cycle_error + _LINK_MISMATCH_COST * mismatch
        cost += _FAR_LINK_COST * (gap > 1)
        self._offer(points, t, poses, cost, cycle_error, mismatch, self.rupture[source, points])

    def _recover(self, points: np.ndarray, last_seen: np.ndarray, t: int) -> None:
        """Look for the query itself near where it was last seen, however long ago that was."""
        if len(points):
            image, looks = self._clip.image(t), self._looks[points]
            poses = search(self._patches[points], self._clip.smooth(t), last_seen[points])
            poses = looks.align(image, poses, shift=2.0, strain=0.04, iterations=2)
            mismatch = looks.mismatch(image, poses)
            cost = _RECOVERY_COST + _RECOVERY_MISMATCH_COST * mismatch
            self._offer(points, t, poses, cost, np.full(len(points), _NEAR_CYCLE_LIMIT), mismatch, mismatch)

    def _offer(
        self,
        points: np.ndarray,
        t: int,
        poses: np.ndarray,
        cost: np.ndarray,
        cycle_error: np.ndarray,
        mismatch: np.ndarray,
        rupture: np.ndarray,
    ) -> None:
        """Take the poses that beat those held so far, counting cost and the likeness to the query."""
        cost = cost + _OUTSIDE_COST * ~inside(poses[..., 2], self._clip.size)
        query_mismatch = self._looks[points].mismatch(self._clip.image(t), poses)
        more_alike = self.query_mismatch[t, points] - query_mismatch
        better = cost < self.cost[t, points] + _QUERY_MISMATCH_COST * more_alike
        taken = t, points[better]
        self.poses[taken], self.cost[taken] = poses[better], cost[better]
        self.cycle_error[taken], self.link_mismatch[taken] = cycle_error[better], mismatch[better]
        self.rupture[taken] = np.minimum(np.maximum(rupture, mismatch), query_mismatch)[better]
        self.query_mismatch[taken] = query_mismatch[better]

    def _anchor(self, points: np.ndarray, t: int) -> None:
        """Undo drift by aligning with the query, the more freely the less the chain is trusted."""
        image, looks, cost = self._clip.image(t), self._looks[points], self.cost[t, points]
        shift = np.sqrt(np.clip(cost / 2, 0.05, 9))
        poses = looks.align(image, self.poses[t, points], shift, strain=0.04, iterations=1)
        # The shape of a patch that has lost its surface wanders without bound.
        shapeless = np.abs(poses[..., :2]).max(axis=(1, 2)) > _LARGEST_STRETCH
        shapeless |= np.linalg.det(poses[..., :2]) < _LARGEST_STRETCH**-2
        poses[shapeless, :, :2] = np.eye(2)
        mismatch = looks.mismatch(image, poses)
        self.poses[t, points], self.query_mismatch[t, points] = poses, mismatch
        self.cost[t, points] = np.minimum(cost, _KEPT_COST * cost + _QUERY_MISMATCH_COST * mismatch)


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.hypot(*(first - second).T)

"""What speaks for or against each teacher's answer, as numbers that the verifier reads.

Arrays are (T, N, K, ...) for T frames, N points and K teachers. Distances are in pixels at 256 x 256.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pseudotrack.teachers.consensus.neighbours import disagreement
from pseudotrack.teachers.images import padded_colour, tracking_size
from pseudotrack.teachers.patch_grid import Grid, poses_at, power
from pseudotrack.tracks import Tracks, inside, rescale

UNIT_SIZE = (256, 256)
_GRIDS = (Grid(5, 1.7), Grid(5, 4.5))  # the spot itself, and its surroundings
_AGREEMENT_RADII = (1.5, 6.0, np.inf)
_PATCHES_AT_ONCE = 4096


@dataclass(frozen=True)
class Evidence:
    age: np.ndarray  # (T, N, 1): frames since the query, negative before it
    xy: np.ndarray  # (T, N, K, 2)
    valid: np.ndarray  # (T, N, K)
    claims: np.ndarray  # (T, N, K, 4): the teacher's visibility, confidence, verdict and cycle error
    appearance: np.ndarray  # (T, N, K, grids, 7): see `_appearance`
    company: np.ndarray  # (T, N, K, columns): see `neighbours.disagreement`

    @classmethod
    def gather(
        cls, frames: np.ndarray, queries: np.ndarray, labels: Sequence[Tracks], cycle_errors: np.ndarray
    ) -> "Evidence":
        """`cycle_errors` is (N, K) in pixels of the frames, NaN where not measured."""
        xy, valid, visibility, confidence, visible = (
            np.stack([getattr(tracks, name) for tracks in labels], axis=2)
            for name in ("xy", "valid", "visibility", "confidence", "visible")
        )
        valid = valid & np.isfinite(xy).all(axis=-1) & np.isfinite(visibility + confidence)
        xy = np.where(valid[..., None], xy, queries[:, None, 1:])
        size = frames.shape[1:3]
        cycle = np.broadcast_to(cycle_errors * UNIT_SIZE[0] / np.sqrt(size[0] * size[1]), valid.shape)
        claims = np.stack(
            [*np.where(valid, [visibility, confidence, visible], 0), cycle], -1, dtype=np.float32
        )
        block = _PATCHES_AT_ONCE // len(labels)
        appearance = [
            _appearance(frames, queries[n : n + block], xy[:, n : n + block])
            for n in range(0, len(queries), block)
        ]
        age = np.arange(len(frames))[:, None, None] - queries[:, :1].astype(int)
        xy = rescale(xy, size, UNIT_SIZE)
        company = disagreement(xy, claims[..., 0] * claims[..., 1], queries[:, 0].astype(int))
        return cls(age, xy, valid, claims, np.concatenate(appearance, axis=1), company)

    def __getitem__(self, points: slice) -> "Evidence":
        return Evidence(*(array[:, points] for array in vars(self).values()))

    def earlier(self, gap: int) -> tuple[np.ndarray, np.ndarray]:
        """The index of the entries `gap` frames nearer to the query, or farther if it is negative."""
        age = self.age[..., 0]
        frames = np.arange(len(age))[:, None] - np.sign(age) * np.minimum(gap, np.abs(age))
        return frames.clip(0, len(age) - 1), np.arange(age.shape[1])

    def distances(self) -> np.ndarray:
        """(T, N, K, K) between the teachers' answers."""
        return _length(self.xy[:, :, :, None] - self.xy[:, :, None])

    def agreement(self) -> np.ndarray:
        """(radii, T, N, K, K): how near each of the other teachers is, in shares that sum to 1 at most."""
        others = self.valid[:, :, None] & ~np.eye(self.valid.shape[2], dtype=bool)
        shares = (others / np.maximum(others.sum(axis=-1, keepdims=True), 1)).astype(np.float32)
        distances = self.distances()
        return np.stack([shares / (1 + np.square(distances / radius)) for radius in _AGREEMENT_RADII])

    def features(self) -> np.ndarray:
        """(T, N, K, F) float32, each of about unit size."""
        visibility, confidence, visible, cycle = np.moveaxis(self.claims, -1, 0)
        step = self.xy - self.xy[self.earlier(1)]
        jolt = _length(step - step[self.earlier(1)]) * (np.abs(self.age) > 1)
        # Before the query, the link to the frame nearer to it is the one stored with the next frame.
        links = np.where(self.age[..., None, None] < 0, self.appearance[self.earlier(1)], self.appearance)[
            ..., 4:
        ]
        troubles = [1 - visibility, links[..., 0, 0], links[..., 1, 0], np.log1p(jolt)]
        columns = [
            *(visibility, confidence, visible, _logit(visibility) / 4, _logit(confidence) / 4),
            *(
                self.valid,
                inside(self.xy, UNIT_SIZE),
                np.isnan(cycle),
                np.log1p(np.nan_to_num(cycle).clip(0, 50)),
            ),
            np.broadcast_to(np.log1p(np.abs(self.age).clip(0, 48)) / 2, visibility.shape),
            np.log1p(_length(self.xy - self.xy[self.earlier(len(self.xy))])) / 2,
            *(np.log1p(_length(step)), np.log1p(jolt)),
            *(self._since_query(np.maximum, trouble) for trouble in troubles),
            *(np.log1p(self._since_query(np.add, trouble).clip(0, 30)) for trouble in troubles),
        ]
        looks = [part.reshape(*visibility.shape, -1) for part in (self.appearance[..., :4], links)]
        return np.concatenate([np.stack(columns, axis=-1), *looks, self.company], axis=-1, dtype=np.float32)

    def _since_query(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Accumulate values of 0 or more from the query outwards, in both directions."""
        after = operation.accumulate(values * (self.age > 0))
        return after + operation.accumulate((values * (self.age < 0))[::-1])[::-1]


def change_in_place(frames: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(T, N): by how many grey levels each frame differs from the query's, around where the query was put."""
    size, grid = tracking_size(None, frames), _GRIDS[-1]
    poses = poses_at(rescale(queries[:, 1:], frames.shape[1:3], size))
    change = np.empty((len(frames), len(queries)), np.float32)
    for first in range(0, len(queries), _PATCHES_AT_ONCE):
        some = slice(first, first + _PATCHES_AT_ONCE)
        seen = np.stack([grid.sample(padded_colour(frame, size), poses[some])[..., :3] for frame in frames])
        original = seen[queries[some, 0].astype(int), np.arange(seen.shape[1])].astype(np.float32)
        change[:, some] = [np.sqrt(np.square(each - original).mean(axis=(1, 2))) for each in seen]
    return change


def _appearance(frames: np.ndarray, queries: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Per grid: the query's contrast, then three differences from the query and from the frame before."""
    size = tracking_size(None, frames)
    xy, start = (rescale(each, frames.shape[1:3], size) for each in (xy, queries[:, 1:]))
    count, points, teachers, _ = xy.shape
    originals = [np.empty((points, 3, grid.side**2), np.float32) for grid in _GRIDS]
    for t in np.unique(queries[:, 0]):
        image, chosen = padded_colour(frames[int(t)], size), queries[:, 0] == t
        for grid, colours in zip(_GRIDS, originals, strict=True):
            colours[chosen] = grid.colours(image, poses_at(start[chosen]))
    at_query = [
        _Look(grid, colours.repeat(teachers, axis=0)) for grid, colours in zip(_GRIDS, originals, strict=True)
    ]

    found = np.empty((count, points * teachers, len(_GRIDS), 7), np.float32)
    before = list(at_query)
    for t in range(count):
        image, poses = padded_colour(frames[t], size), poses_at(xy[t].reshape(-1, 2))
        for index, (grid, query) in enumerate(zip(_GRIDS, at_query, strict=True)):
            look = _Look(grid, grid.colours(image, poses))
            columns = [_level(query.variance), *query.differences(look), *before[index].differences(look)]
            found[t, :, index], before[index] = np.transpose(columns), look
    return found.reshape(count, points, teachers, len(_GRIDS), -1)


class _Look:
    def __init__(self, grid: Grid, colours: np.ndarray) -> None:
        weights = grid.support(colours, radius=2 * grid.step, colour_range=60)
        self.colours, self.weights = colours, weights / weights.sum(axis=1, keepdims=True)
        self.variance = power(colours - colours @ self.weights, self.weights)

    def differences(self, other: "_Look") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The change of pattern relative to the contrast and in itself, and the change of mean colour."""
        change = other.colours - self.colours
        of_mean = np.square(change @ self.weights).mean(axis=(1, 2))
        of_pattern = (power(change, self.weights) - of_mean).clip(0)
        return (
            np.sqrt(of_pattern / (self.variance + other.variance + 30)),
            _level(of_pattern),
            _level(of_mean),
        )


def _level(variance: np.ndarray) -> np.ndarray:
    return np.log(variance + 4) / 2 - 2


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def _logit(probability: np.ndarray) -> np.ndarray:
    probability = probability.clip(0.002, 0.998)
    return np.log(probability / (1 - probability))

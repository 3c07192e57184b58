"""The ways in which CoTracker's authors run their networks, and the way we run `tiny`."""

from dataclasses import dataclass

import numpy as np

from pseudotrack.seeds import generator
from pseudotrack.tracks import Size, VisibilityRule


@dataclass(frozen=True)
class Protocol:
    iterations: int
    rule: VisibilityRule
    support_grid: int  # points along each side of a grid on the first frame
    support_points: bool = True  # whether they are used unless the caller says
    random_support: int = 0  # if not 0, so many points anywhere in the clip take the grid's place
    reversed_pass: bool = False  # frames before a query are answered by tracking the clip backwards

    def support(self, queries: np.ndarray, frames: int, size: Size) -> np.ndarray:
        """Extra queries (M, 3), whose tracks tell the network how the rest of the scene moves."""
        height, width = size
        if self.random_support:
            rng = generator(0, "support points", queries.tobytes().hex())
            return np.column_stack(
                [
                    rng.integers(frames, size=self.random_support),
                    rng.uniform(0, (width - 1, height - 1), (self.random_support, 2)),
                ]
            ).astype(np.float32)
        margin = width / 64
        x, y = np.meshgrid(
            *(np.linspace(margin, side - margin, self.support_grid) for side in (width, height))
        )
        return np.stack([np.zeros_like(x), x, y], -1).reshape(-1, 3).astype(np.float32)


_VISIBLE = VisibilityRule(0.9)
_VISIBLE_AND_SURE = VisibilityRule(0.6, times_confidence=True)

# `wrapper` is the official predictor, `recipe` the teacher of the official fine-tuning, and `evaluation`
# the official benchmark script with all points tracked jointly.
PROTOCOLS = {
    "cotracker3_offline": {
        "wrapper": Protocol(6, _VISIBLE, 6),
        "recipe": Protocol(4, _VISIBLE, 0, random_support=100),
        "evaluation": Protocol(6, _VISIBLE_AND_SURE, 5),
    },
    "cotracker3_online": {
        "wrapper": Protocol(6, _VISIBLE_AND_SURE, 6, support_points=False, reversed_pass=True),
        "recipe": Protocol(4, _VISIBLE, 5),
        "evaluation": Protocol(6, _VISIBLE_AND_SURE, 5, support_points=False, reversed_pass=True),
    },
    "cotracker2": {
        "wrapper": Protocol(6, _VISIBLE, 6, reversed_pass=True),
        "recipe": Protocol(4, _VISIBLE, 5),
        "evaluation": Protocol(6, _VISIBLE_AND_SURE, 5, reversed_pass=True),
    },
    # Its tracks do not depend on one another, so support points would change nothing.
    "tiny": {"wrapper": Protocol(4, VisibilityRule(0.4, times_confidence=True), 0, support_points=False)},
}

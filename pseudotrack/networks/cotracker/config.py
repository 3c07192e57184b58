"""The sizes of a CoTracker network, and how its authors run it. The defaults are CoTracker3's."""

from dataclasses import dataclass, replace

from pseudotrack.networks.base import StudentSpec
from pseudotrack.tracks import VisibilityRule

STRIDE = 4  # pixels in a cell of the finest level
LEVELS = 4
RADIUS = 3
PATCH = (2 * RADIUS + 1) ** 2
TRAINING_SIZE = (384, 512)


@dataclass(frozen=True)
class CoTrackerConfig:
    window: int  # frames in a sliding window, and rows in the table of time codes
    stages: tuple[int, int, int, int] = (64, 96, 128, 128)
    channels: int = 128
    width: int = 384
    heads: int = 8
    layers: int = 3
    virtual_tracks: int = 64


def with_debug(full: CoTrackerConfig) -> dict[str, CoTrackerConfig]:
    """`debug` is for tests: it cannot track."""
    debug = replace(full, stages=(8, 8, 8, 8), channels=8, width=16, heads=2, layers=1, virtual_tracks=4)
    return {"full": full, "debug": debug}


VISIBLE, VISIBLE_AND_SURE = VisibilityRule(0.9), VisibilityRule(0.6, times_confidence=True)

# The official predictor.
WRAPPER = StudentSpec(
    size_multiple=4,
    resize="align_corners",
    rule=VISIBLE,
    trusts_occluded=True,
    iterations=6,
    support_points=True,
    support_grid=6,
    half_weights=True,
    adam_parameters=("head", "virtual"),
    resolution=TRAINING_SIZE,
    licence="CC-BY-NC-4.0",
    commercial_use=False,
)


def official_protocols(wrapper: StudentSpec, random_support: int = 0) -> dict[str, StudentSpec]:
    """The teacher of the official fine-tuning, and the official benchmark with all points tracked jointly."""
    gridded = replace(wrapper, support_grid=5)
    teacher = replace(gridded, iterations=4, rule=VISIBLE, support_points=True, reversed_pass=False)
    return {
        "recipe": replace(teacher, random_support=random_support),
        "evaluation": replace(gridded, rule=VISIBLE_AND_SURE),
    }

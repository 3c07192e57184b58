"""The verifier was fitted on weak teachers. Fusing strong ones must not be much worse than the best one."""

import numpy as np
import pytest

from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus import fuse
from pseudotrack.tracks import VisibilityRule

SIZE = (256, 256)
SCENES = [generate_scene(generator(0, "strong teachers", number), 24, SIZE, 64) for number in range(3)]
MAX_LOSS = 2  # points of delta_avg, and of occlusion accuracy


def stand_in(scene, seed, noise=0.0, drift=0.0, drifting_share=1.0):
    """Off by `noise` pixels in each frame, and by `drift` more with every frame. It is always sure."""
    rng, points = np.random.default_rng(seed), len(scene.queries)
    age = np.abs(np.arange(len(scene.xy))[:, None] - scene.queries[:, 0])[..., None]
    angle = rng.uniform(0, 2 * np.pi, points)
    heading = np.column_stack([np.cos(angle), np.sin(angle)]) * (rng.random((points, 1)) < drifting_share)
    xy = scene.xy + (age > 0) * rng.normal(0, noise, scene.xy.shape) + drift * age * heading
    visibility = np.where(scene.visible | (drift > 0) & heading.any(-1), 0.98, 0.02)
    return VisibilityRule().tracks(xy, visibility, np.full(visibility.shape, 0.98))


def scores(answers):
    """delta_avg and occlusion accuracy, in points."""
    errors = [np.linalg.norm(each.xy - scene.xy, axis=-1)[scene.visible] for each, scene in answers]
    delta = np.mean(np.concatenate(errors)[:, None] < [1, 2, 4, 8, 16])
    return 100 * np.array([delta, np.mean([each.visible == scene.visible for each, scene in answers])])


@pytest.mark.parametrize(
    "pool",
    [
        pytest.param([{"noise": 0.2}] * 3, id="all nearly exact"),
        pytest.param([{"noise": 0.2}, {"noise": 0.6}, {"noise": 1.5}], id="of unequal precision"),
        pytest.param([{"noise": 0.2}, {"noise": 0.2}, {"drift": 0.3}], id="one drifts slowly"),
        pytest.param([{"noise": 0.2}, {"noise": 0.2}, {"drift": 1.5}], id="one drifts fast"),
        pytest.param([{"noise": 0.2}, {"drift": 0.5, "drifting_share": 0.5}], id="one of two drifts in part"),
        pytest.param([{"noise": 0.2}, {"drift": 1.0}], id="one of two drifts"),
    ],
)
def test_fusing_is_about_as_good_as_the_best_member(pool):
    members = [[stand_in(scene, seed, **faults) for scene in SCENES] for seed, faults in enumerate(pool)]
    fused = [
        fuse(scene.frames, scene.queries, dict(zip("abc", labels, strict=False)))
        for scene, *labels in zip(SCENES, *members, strict=True)
    ]

    best = np.max([scores(list(zip(member, SCENES, strict=True))) for member in members], axis=0)
    found = scores(list(zip(fused, SCENES, strict=True)))
    assert (found >= best - MAX_LOSS).all(), f"fused {found.round(1)}, best member {best.round(1)}"

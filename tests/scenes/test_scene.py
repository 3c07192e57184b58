import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator


def colours(scene, t, shift=(0, 0)):
    places = (scene.xy[t] + shift).astype(np.float32)[None]
    return cv2.remap(scene.frames[t].astype(np.float32), places, None, cv2.INTER_LINEAR)[0]


@pytest.fixture(scope="module")
def scenes():
    return [generate_scene(generator(seed), 2, (96, 128), 400, span=16, clean=True) for seed in range(12)]


def mismatch(scenes, shift=(0, 0), hidden=False):
    """The median change in colour along tracks, once the change in light is divided out."""
    changes = []
    for scene in scenes:
        in_view = ((scene.xy > 1) & (scene.xy < (126, 94))).all((0, 2))
        chosen = in_view & (scene.visible.all(0) != hidden)
        ratio = np.log((colours(scene, 1, shift) + 1) / (colours(scene, 0) + 1))[chosen]
        changes.append(np.abs(ratio - ratio.mean(1, keepdims=True)).sum(1))
    return np.median(np.concatenate(changes))


@pytest.mark.parametrize("shift", [(0.2, 0), (-0.2, 0), (0, 0.2), (0, -0.2)])
def test_tracks_match_the_pictures_better_than_when_shifted_by_a_fraction_of_a_pixel(scenes, shift):
    assert mismatch(scenes) < 0.95 * mismatch(scenes, shift)


def test_hidden_points_show_another_surface(scenes):
    assert mismatch(scenes, hidden=True) > 10 * mismatch(scenes)


@given(
    st.integers(0, 10**6),
    st.integers(1, 6),
    st.tuples(st.integers(8, 70), st.integers(8, 70)),
    st.integers(0, 30),
    st.sampled_from([None, 32, 3000]),
)
def test_any_scene_is_well_formed_and_repeatable(seed, frames, size, points, span):
    scene, again = (generate_scene(generator(seed), frames, size, points, span=span) for _ in range(2))
    own = scene.queries[:, 0].astype(int), np.arange(points)

    assert scene.frames.shape == (frames, *size, 3)
    assert scene.xy.shape == (frames, points, 2)
    assert np.isfinite(scene.xy).all()
    assert scene.visible[own].all()
    assert (scene.xy[own] == scene.queries[:, 1:]).all()
    assert (
        np.abs(scene.xy[scene.visible] + 0.5 - np.divide(size[::-1], 2)) <= np.divide(size[::-1], 2)
    ).all()
    assert (scene.frames == again.frames).all()


def test_a_short_clip_with_a_span_moves_as_far_as_a_long_one():
    def travel(frames, **options):
        made = [generate_scene(generator(seed), frames, (32, 32), 50, **options) for seed in range(10)]
        return np.median([np.linalg.norm(scene.xy[-1] - scene.xy[0], axis=-1) for scene in made])

    assert travel(4, span=32) > 4 * travel(4)
    assert 0.5 < travel(4, span=32) / travel(32) < 2

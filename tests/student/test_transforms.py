import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack import StudentSpec
from pseudotrack.configs.student import StudentSettings
from pseudotrack.seeds import generator
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.matching_views import matching_view
from pseudotrack.student.data.synthetic import reused
from pseudotrack.student.data.transforms import Viewer, erase, mirrored


def moving_spot(rng, count, size):
    """A bright spot that crosses a black frame, and two tracks on it with different query frames."""
    sides = np.array(size[::-1])
    path = np.linspace(*rng.uniform(0.25, 0.75, (2, 2)) * sides, count)
    grid = np.stack(np.meshgrid(*map(np.arange, sides)), -1)
    spot = 255 * np.exp(-np.square(grid - path[:, None, None]).sum(-1) / 12)
    frames = np.repeat(spot.round().astype(np.uint8)[..., None], 3, -1)
    times = rng.integers(count, size=2)
    queries = np.column_stack([times, path[times]]).astype(np.float32)
    xy = np.repeat(path[:, None], 2, 1).astype(np.float32)
    known = np.ones((count, 2), bool)
    return Example(frames, queries, xy, known, known.astype(np.float32), known)


def spot_errors(example):
    """Distances from the label to the spot's centre of mass, wherever the whole spot is in view."""
    sides = np.array(example.frames.shape[2:0:-1])
    whole = example.visible[:, 0] & ((example.xy[:, 0] > 10) & (example.xy[:, 0] < sides - 11)).all(-1)
    errors = []
    for frame, xy in zip(example.frames[whole], example.xy[whole, 0], strict=True):
        moments = cv2.moments(frame[..., 1].astype(np.float32))
        errors.append(np.linalg.norm(np.array([moments["m10"], moments["m01"]]) / moments["m00"] - xy))
    return errors


def assert_queries_lie_on_their_tracks(example):
    own = example.queries[:, 0].astype(int), np.arange(len(example.queries))
    assert len(example.queries) and (own[0] >= 0).all()
    np.testing.assert_allclose(example.xy[own], example.queries[:, 1:], atol=1e-3)


@given(
    seed=st.integers(0, 10_000),
    count=st.integers(2, 14),
    size=st.tuples(st.integers(64, 120), st.integers(64, 120)),
    scale=st.tuples(st.floats(0.55, 1.1), st.floats(0.45, 1.1)),
    crop=st.sampled_from([None, [48, 64], [500, 500]]),
    causal=st.booleans(),
)
def test_tracks_follow_the_pixels_through_any_view(seed, count, size, scale, crop, causal):
    rng = generator(seed)
    clip = moving_spot(rng, count, size)
    viewer = Viewer(
        StudentSettings(frames=6, min_frames=3, crop=crop, max_frame_step=3), StudentSpec(4, causal=causal)
    )
    with pytest.MonkeyPatch.context() as patch:  # a rectangle over half of the spot would move its centre
        patch.setattr("pseudotrack.student.data.transforms._ERASED_FRAMES", 0)
        view = viewer.view(clip, tuple(np.rint(np.multiply(size, scale)).astype(int).tolist()), rng)
    frames, height, width, _ = view.frames.shape
    assert min(3, count) <= frames <= 6
    assert height % 4 == width % 4 == 0 and min(height, width) >= 32
    assert_queries_lie_on_their_tracks(view)
    assert max(spot_errors(view), default=0) < 0.15
    outside = ((view.xy < -0.5) | (view.xy > (width - 0.5, height - 0.5))).any(-1)
    assert not (view.visible & outside).any()


def test_most_views_keep_the_spot_in_sight():
    clip = moving_spot(generator(0), 8, (96, 96))
    viewer = Viewer(StudentSettings(frames=4, crop=[64, 64], augment=False), StudentSpec(4))
    errors = [
        error for seed in range(10) for error in spot_errors(viewer.view(clip, (80, 72), generator(seed)))
    ]
    assert len(errors) > 20 and max(errors) < 0.1


@given(seed=st.integers(0, 10_000), width=st.sampled_from([64, 80]))
def test_tracks_follow_every_mirroring(seed, width):
    rng = generator(seed)
    example = mirrored(moving_spot(rng, 5, (64, width)), rng, upright=False, causal=False)
    assert_queries_lie_on_their_tracks(example)
    assert max(spot_errors(example)) < 0.05


def test_without_augmentation_or_crop_the_student_sees_what_the_teacher_saw():
    clip = moving_spot(generator(0), 6, (64, 96))
    view = Viewer(StudentSettings(frames=64, crop=None, augment=False), StudentSpec(4, causal=True)).view(
        clip, (64, 96), generator(1)
    )
    np.testing.assert_array_equal(view.frames, clip.frames)
    np.testing.assert_allclose(view.xy, clip.xy, atol=1e-4)
    assert sorted(view.queries[:, 0]) == sorted(clip.queries[:, 0])


def test_erasing_hides_exactly_the_points_that_it_covers():
    rng = generator(0)
    frames = rng.choice([0, 255], (30, 32, 48, 3)).astype(np.uint8)
    xy = np.broadcast_to(np.indices((48, 32)).reshape(2, -1).T, (30, 48 * 32, 2)).astype(np.float32)
    known = np.ones(xy.shape[:2], bool)
    queries = np.column_stack([np.zeros(48 * 32), xy[0]])
    result = Example(frames.copy(), queries, xy, known.copy(), known * 1.0, known)
    erase(result, rng)
    changed = (result.frames != frames).any(-1).transpose(0, 2, 1).reshape(30, -1)
    assert changed.any() and not changed[0].any()
    np.testing.assert_array_equal(result.visible, ~changed)


def test_a_reused_scene_is_made_once():
    made = []

    def fresh(number):
        made.append(number)
        return moving_spot(generator(number), 2, (32, 32))

    example = reused(fresh, uses=3, seed=0, causal=False)
    for number in range(96):
        example(number)
    assert made == list(range(32))


@given(seed=st.integers(0, 10_000), count=st.integers(2, 14), scale=st.tuples(*[st.floats(0.6, 1.1)] * 2))
def test_a_matching_view_keeps_the_labels_on_the_picture(seed, count, scale):
    rng = generator(seed)
    size = tuple(np.rint(np.multiply((80, 100), scale)).astype(int))
    view = matching_view(moving_spot(rng, count, (80, 100)), size, (48, 64), StudentSettings(frames=6), rng)
    assert view.frames.shape == (min(count, 6), 48, 64, 3)
    assert max(spot_errors(view)) < 0.25


def test_matching_views_favour_what_moves():
    clip = moving_spot(generator(1), 8, (200, 200))
    clip.xy[:, 1] = 5  # a second point, which stands still in a dark corner
    views = [matching_view(clip, (200, 200), (48, 48), StudentSettings(), generator(n)) for n in range(40)]
    assert sum(view.frames.max() > 100 for view in views) > 32

import cv2
import numpy as np
import pytest

from pseudotrack.configs.clips import QuerySettings
from pseudotrack.pipeline.clips.queries import choose_queries
from pseudotrack.pipeline.clips.samplers import SAMPLERS, sift_points
from tests.footage import panning


def choose(frames, mask=None, **settings):
    return choose_queries(frames, mask, QuerySettings(**settings), np.random.default_rng(0))


def test_sift_is_sub_pixel_and_unbiased():
    centres = np.mgrid[20:120:25, 20:120:25].reshape(2, -1).T + np.random.default_rng(0).uniform(
        0, 1, (16, 2)
    )
    y, x = np.mgrid[:120, :120]
    image = sum(np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 12) for cx, cy in centres)
    found = sift_points(np.uint8(30 + 200 * image))[:16]
    errors = found - centres[np.linalg.norm(found[:, None] - centres, axis=2).argmin(axis=1)]
    assert len(found) == 16 and np.abs(errors).max() < 0.1


@pytest.mark.parametrize("count", [1, 40, 3000])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_queries_are_distinct_inside_and_on_key_frames(sampler, count):
    queries = choose(panning(16), sampler=sampler, count=count, key_frames=3, key_span=0.25)
    assert queries.shape == (count, 3) and queries.dtype == np.float32
    assert len(np.unique(queries[:, 1:].round(), axis=0)) == count
    assert (queries >= 0).all() and (queries <= [4, 95, 63]).all()
    assert len(set(queries[:, 0])) == min(3, count)


def test_the_papers_rule_skips_a_clip_with_too_few_points():
    frames = panning(8)
    assert choose(frames, count=3000, too_few="skip") is None
    for t, x, y in choose(frames, count=20, too_few="skip", moving_share=0):
        points = sift_points(cv2.cvtColor(frames[int(t)], cv2.COLOR_RGB2GRAY))
        assert np.abs(points - [x, y]).max(axis=1).min() < 1e-4


@pytest.mark.parametrize("level", [0, 14])
def test_no_query_falls_on_bars_or_their_subtitles(level):
    frames = np.pad(panning(8), [(0, 0), (20, 20), (12, 12), (0, 0)], constant_values=level)
    for frame in frames:
        cv2.putText(frame, "hello", (40, 98), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    xy = choose(frames, count=2000)[:, 1:]
    assert (xy > [12, 20]).all() and (xy < [107, 83]).all()


def test_specks_on_a_dark_field_get_queries():
    frames = np.zeros((8, 64, 96, 3), np.uint8)
    for t, frame in enumerate(frames):
        cv2.circle(frame, (20 + 6 * t, 30), 3, (200, 200, 200), -1)
    t, x, y = choose(frames, count=16).T
    assert (np.hypot(x - 20 - 6 * t, y - 30) < 4).mean() > 0.5


def test_a_mask_smaller_than_the_count_still_fills_it():
    mask = np.zeros((64, 96), bool)
    mask[10:13, 20:23] = True
    queries = choose(panning(8), mask, count=50)
    assert len(np.unique(queries, axis=0)) == 50
    assert mask[tuple(queries[:, :0:-1].round().astype(int).T)].all()


def test_a_faint_limb_gets_queries_beside_a_bright_body():
    frames = np.full((8, 96, 192, 3), 20, np.uint8)
    speckle = np.random.default_rng(0).integers(120, 255, (30, 30, 1), np.uint8)
    for t, frame in enumerate(frames):
        frame[10:40, 20 * t + 5 : 20 * t + 35] = speckle
        limb = np.add([[20, 40], [28, 55], [18, 70], [26, 85]], (20 * t, 0))
        cv2.polylines(frame, [limb], False, (45, 45, 45), 2)
    assert (choose(frames, count=40, moving_share=1)[:, 2] > 45).sum() >= 4

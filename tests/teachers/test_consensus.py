from dataclasses import replace

import numpy as np
import pytest

from pseudotrack import load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.metrics import close
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus import fuse
from pseudotrack.teachers.lucas_kanade import LucasKanade
from pseudotrack.tracks import TrackerInfo, VisibilityRule
from tests.teachers.motion import errors, moving, queries_at

FRAMES, XY = moving(12)
QUERIES = queries_at(XY, 3)
AGE = np.arange(12)[:, None, None] - 3
WEIGHT_FREE = ["flow_warp", "lucas_kanade"]


def claiming(xy, valid=None):
    return VisibilityRule().tracks(xy, np.full(xy.shape[:2], 0.95), np.full(xy.shape[:2], 0.9), valid)


class Restricted(LucasKanade):
    info = TrackerInfo("CC BY-NC 4.0", commercial_use=False, tracks_backwards=False)


def test_each_point_follows_the_teacher_that_is_right_about_it():
    first_half = (np.arange(9) < 4)[:, None]
    drifting = XY + AGE * (1.5, 1.0)
    labels = {
        "a": claiming(np.where(first_half, XY, drifting)),
        "b": claiming(np.where(first_half, drifting, XY)),
    }
    fused = fuse(FRAMES, QUERIES, labels)
    assert errors(fused, XY).max() < 0.5 and fused.visible.all()
    swapped = fuse(FRAMES, QUERIES, dict(reversed(labels.items())))
    np.testing.assert_allclose(swapped.confidence, fused.confidence, atol=1e-4)


def test_a_lone_teacher_keeps_its_positions_and_is_doubted_where_it_is_wrong():
    drifting = (XY + AGE * (1.5, 1.0)).astype(np.float32)
    wrong, right = (fuse(FRAMES, QUERIES, {"a": claiming(xy)}) for xy in (drifting, XY))
    np.testing.assert_allclose(wrong.xy, drifting, atol=1e-3)
    assert (wrong.visibility * wrong.confidence)[-1].mean() < 0.65
    assert (right.visibility * right.confidence)[-1].min() > 0.95


def test_answers_that_wander_over_a_blank_floor_are_doubted_however_well_they_agree():
    floor = generator(0, "floor").normal(200, 1, FRAMES.shape).astype(np.uint8)
    still = np.broadcast_to(QUERIES[:, 1:], XY.shape)
    wandering, staying = (
        fuse(floor, QUERIES, {name: claiming(xy) for name in "abc"}) for xy in (still + AGE * 0.4, still)
    )
    assert wandering.confidence[-1].max() < 0.5 < staying.confidence[-1].min()


def test_a_large_cycle_error_lowers_confidence():
    labels = {"a": claiming(XY + AGE * (0.2, 0.1))}
    low, high = (fuse(FRAMES, QUERIES, labels, {"a": np.full(9, error)}) for error in (20.0, 0.1))
    assert low.confidence[-1].mean() < high.confidence[-1].mean()


def test_entries_with_no_answer_are_never_used():
    after = np.broadcast_to(AGE[..., 0] >= 0, (12, 9))
    one_way = claiming(np.where(after[..., None], XY, np.nan), after)
    alone = fuse(FRAMES, QUERIES, {"a": one_way})
    np.testing.assert_array_equal(alone.valid, after)
    assert np.isfinite(alone.xy).all() and not alone.visible[:3].any()
    helped = fuse(FRAMES, QUERIES, {"a": replace(one_way, valid=np.ones_like(after)), "b": claiming(XY)})
    assert helped.valid.all() and errors(helped, XY).max() < 1e-3


def test_on_new_scenes_it_beats_its_teachers_and_knows_when_it_is_right():
    scenes = [generate_scene(generator(0, "test", n), 12, (128, 128), 60, span=30, speed=2) for n in range(3)]
    trackers = {name: load_tracker(name) for name in WEIGHT_FREE}
    trackers["consensus"] = load_tracker("consensus", pool=WEIGHT_FREE)
    videos = [AnnotatedVideo(str(n), scene.frames, scene.xy, scene.visible) for n, scene in enumerate(scenes)]
    aj = {name: scores["aj"] for name, scores in evaluate(trackers, videos)["trackers"].items()}
    assert aj["consensus"] > max(aj[name] for name in WEIGHT_FREE)

    fused = [trackers["consensus"].track(scene.frames, scene.queries) for scene in scenes]
    claimed = np.ravel([tracks.visibility * tracks.confidence for tracks in fused])
    right = np.ravel([close(a.xy, b.xy, 2) & b.visible for a, b in zip(fused, scenes, strict=True)])
    assert right[claimed > 0.9].mean() > 0.9 and right[claimed < 0.2].mean() < 0.25
    assert claimed.mean() == pytest.approx(right.mean(), abs=0.1)


def test_the_pool_sets_the_licence_and_options_reach_its_members():
    pool = [
        {"name": "lucas_kanade", "options": {"resolution": [64, 64]}},
        "flow_warp",
        f"{__name__}:Restricted",
    ]
    tracker = load_tracker("consensus", pool=pool, resolution="native")
    assert [member.resolution for member in tracker.members[:2]] == [(64, 64), "native"]
    assert not tracker.info.commercial_use and "CC BY-NC 4.0" in tracker.info.licence


@pytest.mark.parametrize(
    "options", [{"pool": []}, {"pool": "flow_warp"}, {"colour": 1}, {"scale": 0}, {"weights": "w.pth"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(UsageError):
        load_tracker("consensus", **options)


def test_tracking_back_adds_evidence_and_leaves_good_tracks_good():
    plain, checked = (
        load_tracker("consensus", pool=["lucas_kanade"], cycle_error=back).track(FRAMES, QUERIES)
        for back in (False, True)
    )
    assert not np.array_equal(plain.confidence, checked.confidence)
    assert checked.visible.all() and errors(checked, XY).max() < 0.5

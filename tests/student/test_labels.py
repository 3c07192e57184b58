from dataclasses import replace

import numpy as np

from pseudotrack.configs.student import StudentSettings
from pseudotrack.seeds import generator
from pseudotrack.student.data.labels import Fusions, LabelSource
from pseudotrack.tracks import TrackerInfo
from tests.made_dataset import INFO, sliding_sample

SAMPLE = sliding_sample("key", "video", teachers=("first", "second"))
TEACHERS = {"first": INFO, "second": TrackerInfo("Apache-2.0", trusts_occluded=True)}


def labelled(sample, settings, rng):
    return LabelSource(TEACHERS, settings, Fusions()).labelled(sample, rng)


def labelled_by(tracks, **settings):
    return labelled(replace(SAMPLE, labels={"first": tracks}), StudentSettings(**settings), generator(0))


def test_each_visit_draws_a_teacher_and_trusts_hidden_points_only_as_it_does():
    seconds = 0
    for visit in range(200):
        example = labelled(SAMPLE, StudentSettings(labels="random"), generator(0, visit))
        from_second = np.array_equal(example.xy, SAMPLE.labels["second"].xy)
        assert not example.visible.all()
        np.testing.assert_array_equal(example.located, example.visible | from_second)
        seconds += from_second
    assert 75 < seconds < 125


def test_nothing_is_taught_where_the_teacher_has_no_answer():
    tracks = SAMPLE.labels["first"]
    valid = np.arange(len(tracks.xy))[:, None] >= SAMPLE.queries[:, 0]
    xy = tracks.xy.copy()
    xy[-1, 0, 1] = np.nan
    example = labelled_by(replace(tracks, xy=xy, valid=valid), labels="random")
    valid[-1, 0] = False
    np.testing.assert_array_equal(example.weight, valid)
    assert np.isfinite(example.xy).all()


def test_filtering_drops_the_doubtful_labels():
    tracks = SAMPLE.labels["first"]
    confidence = generator(1).random(tracks.visible.shape).astype(np.float32)
    example = labelled_by(replace(tracks, confidence=confidence), labels="filtered", min_confidence=0.7)
    np.testing.assert_array_equal(example.weight[tracks.visible], confidence[tracks.visible] >= 0.7)


def test_fused_labels_count_less_where_the_teachers_disagree():
    first = SAMPLE.labels["first"]
    apart = {"first": replace(first, xy=first.xy + 9), "second": replace(first, xy=first.xy - 9)}
    settings = StudentSettings(labels="fused", min_confidence=0)
    agreed, disputed = (
        labelled(sample, settings, generator(0)) for sample in (SAMPLE, replace(SAMPLE, labels=apart))
    )
    assert np.abs(agreed.xy - first.xy)[agreed.visible].mean() < 0.5
    assert (disputed.weight * disputed.visible).sum() < 0.7 * (agreed.weight * agreed.visible).sum()

import numpy as np
import pytest

from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.teachers.lucas_kanade import LucasKanade
from pseudotrack.tracks import VisibilityRule
from tests.evaluation.test_scoring import ForwardsOnly
from tests.teachers.motion import moving, queries_at


@pytest.mark.parametrize("tracker", [LucasKanade(), ForwardsOnly()])
def test_the_error_is_how_far_the_last_visible_place_had_drifted(tracker):
    frames, xy = moving(8)
    queries = queries_at(xy, 1)
    claimed, visibility = xy.copy(), np.ones(xy.shape[:2])
    claimed[-1, 0] += (3, 4)
    claimed[-1, 1], visibility[-1, 1] = (5, 5), 0  # a hidden end does not count
    claimed[-1, 2] = (-40, 5)  # nor does one outside the image
    visibility[np.arange(8) != 1, 3] = 0
    errors = cycle_error(tracker, frames, queries, VisibilityRule().tracks(claimed, visibility))
    np.testing.assert_allclose(errors, [5, 0, 0, np.nan, 0, 0, 0, 0, 0], atol=0.3)

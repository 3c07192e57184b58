"""The TAPIR adapters: their coordinates against an oracle and against the official code."""

import numpy as np
import pytest

from pseudotrack import load_tracker
from pseudotrack.errors import UsageError
from tests.seeded import golden, seeded_checkpoint


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return seeded_checkpoint("tapir", tmp_path_factory.mktemp("weights"))


@pytest.mark.parametrize("case", ["tapir.multires", "bootstapir.basic"])
def test_native_tracks_are_the_goldens_less_half_a_pixel(case, weights):
    name, expected = case.split(".")[0], golden(case)
    queries = expected["queries"] - [0, 0.5, 0.5]
    tracker = load_tracker(
        name, seeded_checkpoint(name, weights.parent), precision="float32", resolution="native"
    )

    tracks = tracker.track(expected["video"], queries)

    elsewhere = np.arange(len(tracks.xy))[:, None] != queries[:, 0]
    np.testing.assert_allclose(tracks.xy[elsewhere], expected["tracks"][elsewhere] - 0.5, rtol=0, atol=1e-3)


def test_one_models_weights_do_not_pass_for_the_others(weights):
    with pytest.raises(UsageError, match=r"30 missing \(extra_convs"):
        load_tracker("bootstapir", weights)


def test_the_temperature_reaches_the_network(weights):
    assert load_tracker("tapir", weights, softmax_temperature=10).network.matcher.softmax_factor == 10


@pytest.mark.parametrize("value", [0, "ten", float("nan")])
def test_a_wrong_temperature_is_refused(weights, value):
    with pytest.raises(UsageError, match="softmax_temperature"):
        load_tracker("tapir", weights, softmax_temperature=value)

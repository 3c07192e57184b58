"""The TAPIR adapters: their coordinates against an oracle and against the official code."""

import numpy as np
import pytest
import torch

from pseudotrack import load_tracker
from pseudotrack.errors import UsageError
from tests.seeded import golden, seeded_checkpoint
from tests.teachers.known_motion import SIZE, moved, numbered_frames, random_queries, true_tracks


def oracle(frames, queries, size, iterations):
    """Knows the motion. It speaks as the network does: in shares of the frame, from its outer corner."""
    numbers, extent = frames[:, 0, 0, 0].numpy().astype(int), np.array(SIZE[::-1])
    start, xy = numbers[queries[:, :1].int().numpy()], queries[:, None, 1:].numpy() * extent - 0.5
    shares = (moved(xy, start, numbers) + 0.5) / extent
    logits = np.broadcast_to([-2, 1], shares.shape)  # probably visible, but probably far off
    return torch.tensor(np.float32(np.dstack([shares, logits])))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return seeded_checkpoint("tapir", tmp_path_factory.mktemp("weights"))


def test_queries_follow_known_motion_both_ways(weights):
    tracker, queries = load_tracker("tapir", weights, device="cpu"), random_queries(9)
    tracker.network = oracle

    tracks = tracker.track(numbered_frames(9), queries)

    np.testing.assert_allclose(tracks.xy, true_tracks(queries, 9), atol=1e-3)
    own = np.arange(9)[:, None] == queries[:, 0]
    np.testing.assert_allclose(tracks.visibility[~own], 0.8808, atol=1e-4)
    np.testing.assert_allclose(tracks.confidence[~own], 0.2689, atol=1e-4)
    np.testing.assert_array_equal(tracks.visible, own)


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

import pytest
import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.losses import LossSettings
from pseudotrack.networks.prediction import Batch
from pseudotrack.networks.registry import named_architecture
from pseudotrack.student.start import from_scratch
from tests.networks.cotracker.debug import debug_network
from tests.seeded import seeded_tensors

STUDENTS = ["tiny", "cotracker3_offline", "cotracker3_online"]
OTHER_STUDENTS = ["tapir", "bootstapir", "tapnext"]


def clips(frames, points=5, batch=1):
    torch.manual_seed(frames)
    queries = torch.rand(batch, points, 3) * torch.tensor([frames, 43, 35])
    queries[..., 0].floor_()
    return torch.randint(256, (batch, frames, 36, 44, 3), dtype=torch.uint8), queries


def gradients(network, frames, queries):
    xy = (queries[:, None, :, 1:] + 1).repeat(1, frames.shape[1], 1, 1)
    yes = torch.ones(xy.shape[:3], dtype=torch.bool)
    batch = Batch(frames, queries, xy, yes, yes.float(), yes, yes[:, 0, 0])
    terms = network.loss(network(frames, queries, 2), batch, LossSettings())
    return torch.autograd.grad(sum(terms.values()), list(network.parameters()))


@pytest.mark.parametrize("name", STUDENTS + OTHER_STUDENTS)
def test_every_parameter_gets_the_same_finite_gradient_with_checkpointing(name):
    network, inputs = debug_network(name), clips(18)
    plain = gradients(network, *inputs)
    names = [name for name, _ in network.named_parameters()]
    # A bias before a softmax or a normalisation may cancel.
    assert all(each.any() for name, each in zip(names, plain, strict=True) if "bias" not in name)
    network.checkpointing = True
    # TAPIR then encodes a few frames at a time, so its sums are rounded in another order.
    for found, wanted in zip(gradients(network, *inputs), plain, strict=True):
        assert (found - wanted).norm() <= 1e-4 * (1 + wanted.norm())


@pytest.mark.parametrize("name", STUDENTS + OTHER_STUDENTS)
def test_mixed_precision_trains(name):
    with torch.autocast("cpu", torch.bfloat16):
        assert all(each.isfinite().all() for each in gradients(debug_network(name), *clips(3)))


@pytest.mark.parametrize("name", [*STUDENTS, "cotracker2"])
def test_positions_stay_float32_in_a_half_network(name):
    frames, queries = clips(3)
    network = debug_network(name).frozen(torch.device("cpu"), torch.bfloat16, compile=False)
    xy, visibility, _ = network(frames, queries, 1).final()
    assert xy.dtype == visibility.dtype == torch.float32
    own = queries[0, :, 0].long(), torch.arange(5)
    assert (xy - debug_network(name).eval()(frames, queries, 1).final()[0])[0][own].abs().max() < 0.02


@pytest.mark.parametrize("name", [*STUDENTS, *OTHER_STUDENTS, "cotracker2"])
@torch.no_grad()
def test_clips_in_a_batch_do_not_affect_one_another(name):
    network, (frames, queries) = debug_network(name), clips(20, batch=2)
    together, alone = network(frames, queries, 1).final(), network(frames[1:], queries[1:], 1).final()
    torch.testing.assert_close([part[1:] for part in together], list(alone), atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["cotracker3_online", "cotracker2"])
@pytest.mark.parametrize(("count", "starts"), [(2, [0]), (8, [0]), (16, [0]), (17, [0, 8]), (25, [0, 8, 16])])
@torch.no_grad()
def test_windows_cover_every_frame_even_of_a_short_clip(name, count, starts):
    frames, queries = clips(count)
    prediction = debug_network(name)(frames, queries, 1)
    assert [window.start for window in prediction.windows] == starts
    xy = prediction.final()[0]
    assert xy.shape == (1, count, 5, 2)
    assert (xy - queries[:, None, :, 1:]).abs().max() < 2


@torch.no_grad()
def test_cotracker2_ignores_waiting_points_when_they_are_as_many_as_its_virtual_tracks():
    network, (frames, queries) = debug_network("cotracker2"), clips(20, points=4)
    queries[0, :, 0] = torch.tensor([0, 3, 18, 19])
    with_waiting, without = (network(frames, some, 1).windows[0] for some in (queries, queries[:, :2]))
    torch.testing.assert_close(with_waiting.xy[..., :2, :], without.xy, atol=1e-5, rtol=0)


def test_the_time_table_tells_checkpoints_with_the_same_layers_apart():
    online = seeded_tensors("cotracker3_online") | {"time_emb": torch.zeros(1, 16, 1110)}
    assert named_architecture("cotracker3_online").from_official(online).spec.causal
    with pytest.raises(UsageError, match="windows of 16 frames"):
        named_architecture("cotracker3_offline").from_official(online)
    older = {"time_emb": torch.zeros(1, 8, 456), "pos_emb": torch.zeros(1, 456, 96, 128)}
    assert (
        named_architecture("cotracker2").from_official(seeded_tensors("cotracker2") | older).config.window
        == 8
    )


@pytest.mark.parametrize(("name", "size"), [("cotracker2", None), ("raft", None), ("tiny", "huge")])
def test_what_cannot_be_trained_is_refused(name, size):
    with pytest.raises(UsageError):
        from_scratch(named_architecture(name), size, seed=0)

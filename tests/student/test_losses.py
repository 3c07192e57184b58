from dataclasses import replace

import numpy as np
import pytest
import torch

from pseudotrack.networks.losses import LossSettings, holding_loss, tracking_losses
from pseudotrack.networks.prediction import Window
from pseudotrack.student.data.loader import Example, collate
from tests.seeded import golden

TERMS = ("track_visible", "track_occluded", "visibility", "confidence")
GOLDEN = golden("cotracker3_losses")


def windows_of(mode, clips=1):
    def tensor(key):
        return torch.tensor(np.repeat(GOLDEN[key][:, None], clips, 1), requires_grad=True)

    return [
        Window(
            start=int(start),
            xy=tensor(f"{mode}_w{k}_tracks"),
            visibility_logit=tensor(f"{mode}_w{k}_visibility_logit"),
            confidence_logit=tensor(f"{mode}_w{k}_confidence_logit"),
        )
        for k, start in enumerate(GOLDEN[f"{mode}_window_starts"])
    ]


def example_of(mode, located=True, **changes):
    xy, visible = GOLDEN[f"{mode}_target_tracks"], GOLDEN[f"{mode}_target_visibility"] > 0.9
    queries = np.zeros((xy.shape[1], 3), np.float32)
    queries[:, 0] = GOLDEN[f"{mode}_query_frames"]
    frames = np.zeros((len(xy), 1, 1, 3), np.uint8)
    weight = np.ones(visible.shape, np.float32)
    return Example(frames, queries, xy, visible, weight, np.full(visible.shape, located), **changes)


def losses_of(windows, *examples, causal=False):
    terms = tracking_losses(windows, collate(examples), LossSettings(), causal)
    return torch.stack([terms[name] for name in TERMS])


@pytest.mark.parametrize("mode", ["offline", "online"])
@pytest.mark.parametrize(
    ("source", "occluded", "visibility"),
    [("kubric", True, True), ("real_cotracker", True, False), ("real_tapir", False, False)],
)
def test_terms_equal_the_official_ones(mode, source, occluded, visibility):
    example = example_of(mode, located=occluded, teaches_visibility=visibility)
    terms = losses_of(windows_of(mode), example, causal=mode == "online").detach()
    expected = [float(GOLDEN.get(f"{mode}_{source}_{term}", 0)) for term in TERMS]
    np.testing.assert_allclose(terms, expected, atol=1e-5)
    assert terms.sum() == pytest.approx(GOLDEN[f"{mode}_{source}_total"], abs=1e-5)


@pytest.mark.parametrize("junk", [1e4, np.nan, np.inf])
def test_labels_without_weight_reach_neither_loss_nor_gradient(junk):
    clean = example_of("offline")
    answered = np.arange(len(clean.xy))[:, None] >= clean.queries[:, 0]
    clean = replace(clean, weight=answered.astype(np.float32))
    spoilt = replace(clean, xy=np.where(answered[..., None], clean.xy, np.float32(junk)))
    [window] = windows_of("offline")
    terms = losses_of([window], spoilt)
    assert torch.equal(terms, losses_of([window], clean))
    terms.sum().backward()
    assert window.xy.grad.isfinite().all()
    assert not window.xy.grad[:, 0, ~answered].any()


def test_a_nan_label_is_ignored_even_where_the_teacher_vouches_for_it():
    example = example_of("offline")
    xy, weight = example.xy.copy(), example.weight.copy()
    xy[3, 2, 0], weight[3, 2] = np.nan, 0
    windows = windows_of("offline")
    expected = losses_of(windows, replace(example, weight=weight))
    assert torch.equal(losses_of(windows, replace(example, xy=xy)), expected)


def test_a_batch_is_the_mean_of_its_clips():
    first = example_of("online")
    second = replace(first, visible=~first.visible, located=first.visible, teaches_visibility=False)
    apart = [losses_of(windows_of("online"), example) for example in (first, second)]
    torch.testing.assert_close(losses_of(windows_of("online", 2), first, second), sum(apart) / 2)


def test_holding_pulls_visibility_back_to_the_start_on_pseudo_labels_only():
    starting, [moved] = windows_of("offline"), windows_of("offline")
    pseudo = collate([example_of("offline", teaches_visibility=False)])
    assert holding_loss([moved], starting, pseudo).item() == 0
    moved.visibility_logit = (moved.visibility_logit + 1).detach().requires_grad_()
    holding_loss([moved], starting, pseudo).backward()
    assert (moved.visibility_logit.grad > 0).all()
    assert holding_loss([moved], starting, collate([example_of("offline")])).item() == 0

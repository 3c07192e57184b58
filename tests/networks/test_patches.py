import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.networks import patches
from pseudotrack.networks.patches import correlate_patches, sample_patches

BATCH, FRAMES, POINTS, CHANNELS, TEMPLATES = 2, 3, 4, 5, 2


def by_grid_sample(maps, xy, radius, zero_padding):
    """Patches (B, N, T, K, K, C), the slow and obvious way."""
    steps = torch.arange(-radius, radius + 1)
    grid = xy[..., None, None, :] + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    grid = (2 * grid + 1) / torch.tensor([maps.shape[3], maps.shape[2]]) - 1
    sampled = F.grid_sample(
        maps.flatten(0, 1).permute(0, 3, 1, 2),
        grid.transpose(1, 2).flatten(0, 1).flatten(2, 3),
        padding_mode="zeros" if zero_padding else "border",
        align_corners=False,
    )
    return sampled.view(BATCH, FRAMES, CHANNELS, POINTS, len(steps), -1).permute(0, 3, 1, 4, 5, 2)


def inputs(height, width):
    torch.manual_seed(0)
    maps = torch.randn(BATCH, FRAMES, height, width, CHANNELS, dtype=torch.float64, requires_grad=True)
    return maps, torch.rand(BATCH, POINTS, FRAMES, 2, dtype=torch.float64) * 14 - 4


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 3), st.booleans(), st.booleans())
def test_correlation_and_its_gradients_equal_grid_sampling(height, width, radius, zero_padding, per_frame):
    maps, xy = inputs(height, width)
    templates = (
        torch.randn(BATCH, POINTS, FRAMES if per_frame else 1, TEMPLATES, CHANNELS).double().requires_grad_()
    )
    expected = torch.einsum("bntyxc,bntqc->bntyxq", by_grid_sample(maps, xy, radius, zero_padding), templates)

    result = correlate_patches(maps, xy, templates.squeeze(2), radius, zero_padding)

    torch.testing.assert_close(result, expected)
    weights = torch.randn_like(result)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, (maps, templates), weights) for each in (result, expected))
    )


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 3), st.booleans(), st.integers(0, FRAMES - 1))
def test_patches_equal_grid_sampling(height, width, radius, zero_padding, frame):
    maps, xy = inputs(height, width)
    result = sample_patches(maps, torch.full((BATCH, POINTS), frame), xy[:, :, frame], radius, zero_padding)
    torch.testing.assert_close(result, by_grid_sample(maps, xy, radius, zero_padding)[:, :, frame])


def test_the_size_of_a_block_changes_nothing(monkeypatch):
    maps, xy = inputs(6, 7)
    templates = torch.randn(BATCH, POINTS, TEMPLATES, CHANNELS, dtype=torch.float64, requires_grad=True)

    def outcome():
        result = correlate_patches(maps, xy, templates, 3)
        return result, *torch.autograd.grad(result.square().sum(), (maps, templates))

    whole = outcome()
    monkeypatch.setattr(patches, "_CPU_BLOCK", 3 * FRAMES * 64 * CHANNELS)
    torch.testing.assert_close(outcome(), whole)

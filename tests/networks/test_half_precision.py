"""How far bfloat16 moves the goldens' tracks. `pytest -s` prints the figures."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from pseudotrack import load_tracker
from tests.seeded import golden, seeded_checkpoint

PRODUCTS = {F.linear, F.conv2d, F.conv_transpose2d, F.scaled_dot_product_attention, torch.Tensor.matmul}


class NativeBfloat16(TorchFunctionMode):
    """What bfloat16 hardware computes, at the speed of float32: exact products, a rounded result."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        formats = {each.dtype for each in arguments if torch.is_tensor(each)}
        if function not in PRODUCTS or formats != {torch.bfloat16}:
            return function(*arguments, **options)
        widened = [each.float() if torch.is_tensor(each) else each for each in arguments]
        return function(*widened, **options).bfloat16()


def report(name, tracks, expected, queries):
    elsewhere = np.arange(len(expected))[:, None] != queries[:, 0]
    errors = np.linalg.norm(tracks.xy - expected, axis=-1)[elsewhere]
    median, far = np.median(errors), np.mean(errors > 1)
    print(f"\n{name}: median {median:.2f} px, largest {errors.max():.2f} px, {far:.0%} over 1 px")
    return median


@pytest.mark.parametrize("name", ["tapir", "bootstapir"])
def test_tapir(name, tmp_path):
    expected = golden(f"{name}.basic")
    queries = expected["queries"] - [0, 0.5, 0.5]
    tracker = load_tracker(name, seeded_checkpoint(name, tmp_path), device="cpu", precision="bfloat16")

    with NativeBfloat16():
        tracks = tracker.track(expected["video"], queries)

    assert report(name, tracks, expected["tracks"] - 0.5, queries) < 0.3


def test_cowtracker(tmp_path):
    expected, weights = golden("cowtracker_reduced"), seeded_checkpoint("cowtracker_reduced", tmp_path)
    true_xy = expected["tracks"].reshape(len(expected["video"]), -1, 2)
    queries = np.pad(true_xy[0].round(), [(0, 0), (1, 0)])
    options = {"size": "reduced", "resolution": "native", "device": "cpu", "precision": "bfloat16"}
    tracker = load_tracker("cowtracker", weights, **options)

    with NativeBfloat16():
        tracks = tracker.track(expected["video"], queries)

    assert report("cowtracker", tracks, true_xy, queries) < 0.3

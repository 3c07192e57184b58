"""Outputs of the official code on seeded weights."""

import copy
from functools import cache

import numpy as np
import pytest
import torch

from pseudotrack.networks.cotracker.codes import place_code, sinusoid_table
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.registry import named_architecture
from tests.seeded import golden, seeded_tensors

TOLERANCES = {"cotracker2.windows": (2e-3, 5e-4)}
FILES = [
    "cotracker3_offline.short",
    "cotracker3_offline.long",
    "cotracker3_online.short",
    "cotracker3_online.windows",
    "cotracker2.short",
    "cotracker2.windows",
]


@cache
def seeded_network(model):
    return named_architecture(model).from_official(seeded_tensors(model))


def run(network, videos, queries, iterations):
    with torch.no_grad():
        return network(
            torch.from_numpy(np.stack(videos)), torch.from_numpy(np.stack(queries)), int(iterations)
        )


def assert_matches(prediction, name, clip=0):
    expected = golden(name)
    pixels, logits = TOLERANCES.get(name, (5e-4, 1e-4))
    xy, visibility, confidence = (part[clip].numpy() for part in prediction.final())
    np.testing.assert_allclose(xy, expected["tracks"], atol=pixels, rtol=0)
    np.testing.assert_allclose(visibility, expected["visibility_logit"], atol=logits, rtol=0)
    np.testing.assert_allclose(confidence, expected.get("confidence_logit", np.inf), atol=logits, rtol=0)
    for window, steps in zip(prediction.windows, expected["iter_tracks"], strict=True):
        np.testing.assert_allclose(window.xy[:, clip], steps[:, : window.xy.shape[2]], atol=pixels, rtol=0)


@pytest.mark.parametrize("name", FILES)
def test_frozen_network_reproduces_the_official_code(name):
    expected = golden(name)
    network = freeze(copy.deepcopy(seeded_network(name.split(".")[0])), torch.device("cpu"), torch.float32)
    assert_matches(run(network, [expected["video"]], [expected["queries"]], expected["iters"]), name)


@pytest.mark.parametrize("name", ["cotracker3_offline.short", "cotracker3_online.short"])
def test_trainable_network_reproduces_it_second_in_a_batch(name):
    expected = golden(name)
    videos = [expected["video"][::-1], expected["video"]]
    queries = [expected["queries"][::-1], expected["queries"]]
    assert_matches(run(seeded_network(name.split(".")[0]), videos, queries, expected["iters"]), name, clip=1)


def test_codes_equal_the_official_buffers():
    offline, second = golden("cotracker3_offline.short"), golden("cotracker2.short")
    np.testing.assert_allclose(sinusoid_table(60, 1110)[[1, 59]], offline["time_emb_rows"], atol=1e-6)
    np.testing.assert_allclose(place_code(torch.tensor([9.0, 5.0]), 456), second["pos_emb_column"], atol=1e-6)

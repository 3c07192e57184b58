import numpy as np
import torch

from pseudotrack.networks.trackeverything.tokens import (
    Tokens,
    first_members,
    merge_births,
    merge_memory,
    merge_static,
)
from tests.seeded import golden

GOLDEN = {name: torch.as_tensor(array) for name, array in golden("trackeverything.merges").items()}


def tokens_of(kind, birth):
    position, features = (GOLDEN[f"{kind}_{name}"].flatten(0, -2) for name in ("position", "features"))
    return Tokens(position, GOLDEN.get(f"{kind}_source", position), birth, features, -features)


def assert_merge(kind, tokens, merged, ownership):
    np.testing.assert_array_equal(ownership.owner, GOLDEN[f"{kind}_group"].flatten())
    np.testing.assert_allclose(merged.position, GOLDEN[f"{kind}_out_position"], atol=1e-5)
    np.testing.assert_allclose(merged.feature, GOLDEN[f"{kind}_out_features"], atol=1e-5)
    np.testing.assert_allclose(merged.appearance, -GOLDEN[f"{kind}_out_features"], atol=1e-5)
    np.testing.assert_allclose(
        merged.position[ownership.owner] + ownership.offset, tokens.position, atol=1e-5
    )


def test_birth_merge():
    tokens = tokens_of("birth", torch.arange(16).repeat_interleave(128))
    assert_merge("birth", tokens, *merge_births(tokens))


def test_memory_merge():
    tokens = tokens_of("memory", torch.zeros(80, dtype=torch.long))
    assert_merge("memory", tokens, *merge_memory(tokens))
    assert len(merge_memory(tokens, by_source=False)[0]) == len(
        (tokens.position / 0.02).round().unique(dim=0)
    )


def test_early_merge():
    tokens = tokens_of("early", GOLDEN["early_birth_frame"])
    merged, ownership = merge_static(tokens, GOLDEN["early_dynamic"])
    assert_merge("early", tokens, merged, ownership)
    np.testing.assert_allclose(merged.source, GOLDEN["early_out_source"], atol=1e-5)
    assert merged.birth.equal(GOLDEN["early_out_birth_frame"])
    assert GOLDEN["early_dynamic"][first_members(ownership.owner, len(merged))].equal(
        GOLDEN["early_out_dynamic"]
    )

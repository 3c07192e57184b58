import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.geometry import Geometry
from pseudotrack.networks.trackeverything.clip import prepare_clip, resize_inputs
from pseudotrack.networks.trackeverything.depth_edges import clean_edges
from tests.seeded import golden

GOLDEN = golden("trackeverything.prepare")
SIZE = tuple(GOLDEN["size"].tolist())


def inputs(unit=1):
    extrinsics = GOLDEN["extrinsics"].copy()
    extrinsics[:, :3, 3] *= unit
    return (
        GOLDEN["video"],
        GOLDEN["queries"],
        Geometry(GOLDEN["depth"] * unit, GOLDEN["intrinsics"], extrinsics),
    )


def assert_golden(actual, key, tolerance):
    np.testing.assert_allclose(actual, GOLDEN[key], atol=tolerance, rtol=0)


def test_resizing_matches_the_official_code():
    frames, _, geometry = resize_inputs(*inputs(), SIZE)
    assert_golden(frames.astype(int), "resized_video", 1)
    assert_golden(geometry.depth, "resized_depth", 5e-5)
    assert_golden(geometry.intrinsics, "resized_intrinsics", 5e-5)


def test_edge_cleaning_matches_the_official_code():
    assert_golden(
        list(map(clean_edges, GOLDEN["resized_depth"], GOLDEN["resized_intrinsics"])), "cleaned_depth", 0
    )
    assert_golden(clean_edges(GOLDEN["rough_depth"], GOLDEN["rough_intrinsics"]), "rough_cleaned_depth", 0)


@given(st.integers(0, 10_000), st.integers(1, 12), st.integers(1, 12))
def test_cleaning_keeps_holes_and_invents_no_depth(seed, height, width):
    depth = np.random.default_rng(seed).choice(np.float32([0, 1, 1, 1, 3]), (height, width))
    cleaned = clean_edges(depth, GOLDEN["rough_intrinsics"])
    assert ((cleaned == 0) == (depth == 0)).all() and np.isin(cleaned, depth).all()


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_normalised_clip_matches_the_official_code_in_metres_and_in_millimetres(unit):
    clip = prepare_clip(*inputs(unit), SIZE)
    points, valid = clip.point_maps(slice(None))
    assert_golden(clip.scale / unit, "scale", 1e-5)
    assert_golden(clip.geometry.extrinsics, "normalised_extrinsics", 1e-5)
    assert_golden(clip.query_xyz, "query_xyz", 1e-5)
    assert_golden(points, "point_map", 5e-5)
    assert_golden(valid, "cell_valid", 0)


@pytest.mark.parametrize("unit", [1e-4, 20, 100, 1e6])
def test_a_scene_in_any_unit_has_usable_cells(unit):
    _, valid = prepare_clip(*inputs(unit), SIZE).point_maps(slice(None))
    assert (valid == GOLDEN["cell_valid"]).mean() > 0.95

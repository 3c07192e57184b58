import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry, resize_depth
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator
from pseudotrack.tracks import rescale

K = np.array([[60.0, 0, 30], [0, 55, 21], [0, 0, 1]])
FLOOR = np.array([0.1, 0.3, 0.25])  # the plane FLOOR . X = 1


def pixels(height, width):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(1, -1, 2).astype(float)


def pose(frame):
    matrix = np.eye(4)
    matrix[:3, :3] = cv2.Rodrigues(np.array([0.02, -0.03, 0.1]) * frame)[0]
    matrix[:3, 3] = np.array([0.1, 0.05, -0.2]) * frame
    return matrix


def views_of_the_floor(frames=3, size=(40, 64)):
    cameras = Geometry(None, K, [pose(frame) for frame in range(frames)])
    xy = np.repeat(pixels(*size), frames, axis=0)
    origin, ahead = (cameras.unproject(xy, np.full(xy.shape[:2], z)) @ FLOOR for z in (0.0, 1.0))
    return Geometry(((1 - origin) / (ahead - origin)).reshape(frames, *size), K, cameras.extrinsics)


def test_projection_follows_opencv_and_unprojection_undoes_it():
    geometry = views_of_the_floor()
    xyz = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 4], (3, 5, 3))
    xy, depth = geometry.project(xyz)
    expected, _ = cv2.projectPoints(xyz[2], cv2.Rodrigues(pose(2)[:3, :3])[0], pose(2)[:3, 3], K, None)
    np.testing.assert_allclose(xy[2], expected[:, 0], atol=1e-9)
    np.testing.assert_allclose(geometry.unproject(xy, depth), xyz, atol=1e-9)


@given(st.integers(16, 90), st.integers(16, 90), st.integers(2, 6), st.integers(2, 6))
def test_a_clip_sees_the_same_world_after_any_resize_and_crop(height, width, top, left):
    source = views_of_the_floor()
    clip = source[[2, 0]].resized((height, width)).cropped(top, left, (8, 7))
    xy = np.repeat(pixels(8, 7), 2, axis=0)
    xyz = clip.unproject(xy, clip.depth.reshape(2, -1))
    np.testing.assert_allclose(xyz @ FLOOR, 1, atol=1e-5)
    in_source = rescale(xy + np.array([left, top]), (height, width), (40, 64))
    np.testing.assert_allclose(source[[2, 0]].project(xyz)[0], in_source, atol=1e-4)


@pytest.mark.parametrize("size", [(7, 9), (33, 50)])
def test_resizing_invents_no_depth_at_edges_and_holes(size):
    depth = np.random.default_rng(0).choice([0.0, 1.0, 4.0], (20, 20))
    assert set(resize_depth(depth, size).round(5).flat) == {0, 1, 4}


def test_the_forms_that_people_save_are_understood():
    geometry = Geometry(np.array([[[[np.nan], [np.inf], [-1], [2]]]] * 3), K.tolist(), pose(1)[:3])
    assert geometry.depth.tolist() == [[[0, 0, 0, 2]]] * 3
    np.testing.assert_array_equal(geometry.extrinsics, [pose(1)] * 3)
    np.testing.assert_array_equal(geometry.intrinsics, [K] * 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": np.ones((4, 4))}, r"depth must be \(T, H, W\)"),
        ({"depth": "depth.npy"}, "array of numbers"),
        ({"intrinsics": [K, K]}, "2 intrinsics for 3 frames"),
        ({"intrinsics": [K, K * [0, 1, 1], K]}, "frame 1 are singular"),
        ({"intrinsics": K.T}, "transposed"),
        ({"intrinsics": [60, 55, 30, 21]}, r"must be \(3, 3\)"),
        ({"extrinsics": np.diag([2, 2, 2, 1])}, "scale or shear"),
        ({"extrinsics": np.diag([1, -1, 1, 1])}, "mirror"),
        ({"extrinsics": pose(1).T}, "last row"),
        ({"extrinsics": [pose(0), pose(1), pose(2) * np.nan]}, "frame 2 hold NaN"),
    ],
)
def test_faults_are_named(change, message):
    with pytest.raises(UsageError, match=message):
        Geometry(**{"depth": np.ones((3, 4, 4)), "intrinsics": K, "extrinsics": np.eye(4), **change})


@pytest.mark.parametrize(
    ("depth", "offset", "message"),
    [
        (np.ones((2, 4, 6)), 0, "2 frames, but the video has 3"),
        (np.ones((3, 6, 4)), 0, "4 wide and 6 high"),
        (-np.ones((3, 4, 6)), 0, "No depth is above 0"),
        (np.ones((3, 4, 6)), 5e6, "Move the origin"),
        (None, 0, "store_depth"),
    ],
)
def test_geometry_that_cannot_serve_the_frames_is_refused(depth, offset, message):
    extrinsics = np.eye(4)
    extrinsics[0, 3] = offset
    with pytest.raises(UsageError, match=message):
        Geometry(depth, K, extrinsics).check_fits(np.zeros((3, 4, 6, 3), np.uint8))


@pytest.mark.parametrize("seed", range(3))
def test_mixed_units_and_inverted_poses_are_told_from_noisy_depth(seed):
    rng = generator(seed, "room")
    room = Room(rng, 12, (72, 96))
    depth, intrinsics, extrinsics = vars(room.geometry).values()
    Geometry(depth * rng.normal(1, 0.05, depth.shape), intrinsics, extrinsics).check_fits(room.frames)
    Geometry(depth * 1000, intrinsics, extrinsics[:, :3] * [1, 1, 1, 1000]).check_fits(room.frames)
    with pytest.raises(UsageError, match="millimetres and the cameras in metres"):
        Geometry(depth * 1000, intrinsics, extrinsics).check_fits(room.frames)
    with pytest.raises(UsageError, match="Invert them"):
        Geometry(depth, intrinsics, np.linalg.inv(extrinsics)).check_fits(room.frames)

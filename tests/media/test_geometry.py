import tracemalloc

import cv2
import numpy as np
import pytest

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry
from pseudotrack.media.geometry import GeometryFile

MILLIMETRES = np.random.default_rng(0).integers(0, 9000, (12, 6, 8)).astype(np.uint16)
DEPTH = np.float32(MILLIMETRES / 1000)
CAMERAS = {
    "intrinsics": np.array([[9, 0, 4], [0, 9, 3], [0, 0, 1]]),
    "extrinsics": np.tile(np.eye(4), (12, 1, 1)),
}
CAMERAS["extrinsics"][:, 0, 3] = np.arange(12)


def npz(folder, save=np.savez, **arrays):
    arrays = {"depth": DEPTH, **CAMERAS, **arrays}
    save(folder / "a.geometry.npz", **{name: array for name, array in arrays.items() if array is not None})
    return folder / "a.geometry.npz"


def per_frame(folder, name, depth=DEPTH, **arrays):
    for key, array in {**CAMERAS, **arrays}.items():
        np.save(folder / f"{key}.npy", array)
    for frame, depth_map in enumerate(depth):
        path = folder / name(frame)
        path.parent.mkdir(exist_ok=True)
        (cv2.imwrite if path.suffix == ".png" else np.save)(str(path), depth_map)
    return folder


LAYOUTS = {
    "npz": npz,
    "compressed": lambda folder: npz(folder, np.savez_compressed),
    "by columns": lambda folder: npz(folder, depth=np.asfortranarray(DEPTH)),
    "whole numbers": lambda folder: npz(folder, depth=MILLIMETRES[..., None], depth_scale=0.001),
    "npy": lambda folder: per_frame(folder, "depths/{}.npy".format),
    "flat": lambda folder: per_frame(folder, "frame_{:03}.npy".format, DEPTH[:, None]),
    "timed png": lambda folder: per_frame(
        folder, lambda t: f"depth/{t / 4}.png", MILLIMETRES, depth_scale=1e-3
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_clip(layout, tmp_path):
    expected = Geometry(DEPTH, **CAMERAS)[[10, 2, 2, 7]].resized((9, 5))
    with GeometryFile(LAYOUTS[layout](tmp_path)) as file:
        file.check_fits(12, (6, 8))
        file.read([11])
        clip = file.read([10, 2, 2, 7], (9, 5))
    for name in ("depth", "intrinsics", "extrinsics"):
        np.testing.assert_allclose(getattr(clip, name), getattr(expected, name), rtol=1e-5)


def test_geometry_is_read_from_a_bucket(bucket, tmp_path):
    for path in per_frame(tmp_path, "{}.png".format, MILLIMETRES).iterdir():
        storage.write_bytes(f"{bucket}/a.geometry/{path.name}", path.read_bytes())
    storage.write_bytes(f"{bucket}/a.geometry.npz", npz(tmp_path, depth=MILLIMETRES).read_bytes())
    for name in ("a.geometry", "a.geometry.npz"):
        with GeometryFile(f"{bucket}/{name}", depth_scale=0.001) as file:
            np.testing.assert_allclose(file.read([5]).depth[0], DEPTH[5], rtol=1e-6)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({}, DEPTH),
        ({"depth": DEPTH * 100}, DEPTH * 100),
        ({"depth": MILLIMETRES}, DEPTH),
        ({"depth": MILLIMETRES, "depth_scale": 0.01}, DEPTH * 10),
        ({"depth": np.float32(MILLIMETRES), "depth_scale": 0.001}, DEPTH),
    ],
)
def test_the_setting_scales_only_whole_numbers_that_have_no_scale_of_their_own(tmp_path, stored, expected):
    with GeometryFile(npz(tmp_path, **stored), depth_scale=0.001) as file:
        np.testing.assert_allclose(file.read([0]).depth[0], expected[0], rtol=1e-5)


def test_only_the_frames_asked_for_are_loaded(tmp_path):
    path = npz(tmp_path, depth=np.ones((400, 100, 100), np.float32), extrinsics=np.eye(4))
    tracemalloc.start()
    with GeometryFile(path) as file:
        file.read([398, 399])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


def truncated(path):
    path.write_bytes(path.read_bytes()[:60])
    return path


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: folder / "absent", "no such file"),
        (lambda folder: folder, "holds no depth"),
        (lambda folder: truncated(npz(folder)), "not a zip file"),
        (lambda folder: npz(folder, depth=None), "no array called depth"),
        (lambda folder: npz(folder, extrinsics=None), "no extrinsics"),
        (lambda folder: npz(folder, depth=DEPTH[:5]), "12 extrinsics for 5 frames"),
        (lambda folder: npz(folder, depth=DEPTH[:5], extrinsics=np.eye(4)), "5 frames, but the video has 12"),
        (lambda folder: npz(folder, depth=DEPTH[:, :3]), "8 wide and 3 high"),
        (lambda folder: npz(folder, depth=MILLIMETRES), "state their scale"),
        (lambda folder: npz(folder, depth_scale=1000), "at most 1"),
        (lambda folder: npz(folder, depth_scale=np.ones(12)), "one number"),
        (lambda folder: npz(folder, depth=DEPTH.astype(object)), "numbers"),
        (lambda folder: npz(folder, intrinsics=np.array([{}])), "allow_pickle"),
        (lambda folder: per_frame(folder, "{}.png".format, DEPTH.astype(np.uint8)), "16 bits"),
        (lambda folder: per_frame(folder, "{}.npy".format, [*DEPTH[:11], DEPTH[0].T]), "Depth map 11"),
        (lambda folder: truncated(per_frame(folder, "{}.png".format, MILLIMETRES) / "0.png").parent, "whole"),
    ],
)
def test_faults_name_the_file_and_the_cause(make, message, tmp_path):
    path = make(tmp_path)
    with pytest.raises(UsageError, match=message) as caught, GeometryFile(path) as file:
        file.check_fits(12, (6, 8))
        file.read([11])
    assert str(path) in str(caught.value)

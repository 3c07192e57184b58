"""Image folders and TIFF stacks are videos."""

import struct

import cv2
import numpy as np
import pytest

from pseudotrack import storage
from pseudotrack.errors import BadVideo
from pseudotrack.media.names import sequences
from pseudotrack.media.video import open_video, read_video
from tests.footage import difference, number, numbered


def write_images(folder, frames, name):
    for index, frame in enumerate(frames, 1):
        cv2.imwrite(str(folder / name.format(index)), frame[..., ::-1] if frame.ndim == 3 else frame)


@pytest.mark.parametrize("name", ["{}.png", "Frame {}.JPG", "t{}_c1.tif", "v1.2_{:03}.bmp"])
def test_a_folder_is_read_in_natural_order(tmp_path, name):
    frames = numbered(12)
    write_images(tmp_path, frames, name)
    (tmp_path / ("._" + name.format(1))).write_bytes(b"\0\5\26\7")
    cv2.imwrite(str(tmp_path / "preview.png"), frames[0])
    shown = read_video(tmp_path)
    assert [number(frame) for frame in shown] == list(range(12))
    assert difference(shown, frames) < (6 if name.endswith("JPG") else 0.01)
    with open_video(tmp_path, image_fps=4) as video:
        seconds, frame = next(video.frames(start=2.4))
        assert (video.duration, seconds, number(frame)) == (3, 2.5, 10)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "t2_c1 t10_c1 t3_c1 t2_c2 t3_c2 t10_c2",
            {"t*_c1": "t2_c1 t3_c1 t10_c1", "t*_c2": "t2_c2 t3_c2 t10_c2"},
        ),
        ("2_1750 10_1790 1_1700", {"*_*": "1_1700 2_1750 10_1790"}),
        ("7.25 7.5 8.0 7.75", {"*": "7.25 7.5 7.75 8.0"}),
        ("99.91 99.95 100.03 100.91", {"*": "99.91 99.95 100.03 100.91"}),
        ("a1.10 a1.9 a1.8", {"a1.*": "a1.8 a1.9 a1.10"}),
        ("left1 right1 cover", {}),
        *(
            (" ".join(reversed(names.split())), {pattern: names})
            for pattern, names in [
                ("*", "2024-03-05_10-15-58 2024-03-05_10-16-08 2024-03-05_10-16-58 2024-03-06_10-16-08"),
                ("a*_*", "a20240305_101558 a20240305_221558 a20240306_101558 a20240306_221558"),
                ("*-*", "10-15-58-000 10-15-58-500 10-15-59-000 10-15-59-500"),
                ("*", "9.59.30 10.00.00 10.00.30 10.01.00"),
                ("*", "10_15_28 10_15_58 10_16_28 10_16_58"),
                ("*", "30.01.2024_10h00 30.01.2024_11h00 01.02.2024_10h00 01.02.2024_11h00"),
            ]
        ),
        (
            "c1_10-15-58 c2_10-15-58 c1_10-16-08 c2_10-16-08 c1_10-16-58 c2_10-16-58",
            {f"c{n}_*": f"c{n}_10-15-58 c{n}_10-16-08 c{n}_10-16-58" for n in (1, 2)},
        ),
        (
            " ".join(f"{day}_{n:03d}" for day in (20240305, 20240306) for n in (1, 2, 3)),
            {f"{day}_*": f"{day}_001 {day}_002 {day}_003" for day in (20240305, 20240306)},
        ),
    ],
)
def test_sequences_are_told_apart(names, expected):
    found = sequences([f"{name}.png" for name in names.split()])
    assert found == {f"{key}.png": [f"{n}.png" for n in members.split()] for key, members in expected.items()}


def test_one_of_several_sequences_must_be_named(tmp_path):
    write_images(tmp_path, numbered(3), "left_{}.png")
    write_images(tmp_path, numbered(4), "right_{}.png")
    with pytest.raises(BadVideo, match=r"several sequences.*left_\*\.png, right_\*\.png"):
        read_video(tmp_path)
    assert len(read_video(tmp_path / "right_*.png")) == 4


@pytest.mark.parametrize("name", ["{}.jpg", "{}.png"])
def test_a_cut_image_is_damage(tmp_path, name):
    write_images(tmp_path, numbered(5), name)
    broken = tmp_path / name.format(3)
    broken.write_bytes(broken.read_bytes()[: broken.stat().st_size // 2])
    with pytest.raises(BadVideo, match="damaged"):
        read_video(tmp_path)


@pytest.mark.parametrize("kind", ["stack", "remote stack", "folder"])
@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32])
def test_dim_grey_keeps_its_contrast(tmp_path, kind, dtype):
    grey = numbered(70)[..., 1]
    pages = list((100 + grey * 5.5).astype(dtype))
    url = tmp_path if kind == "folder" else tmp_path / "stack.TIF"
    if kind == "folder":
        write_images(tmp_path, pages, "{}.png" if dtype == np.uint16 else "{}.tif")
    else:
        cv2.imwritemulti(str(url), pages)
    if kind == "remote stack":
        storage.write_bytes("memory://lab/stack.tif", url.read_bytes())
        url = "memory://lab/stack.tif"
    shown = read_video(url)
    assert [number(frame) for frame in shown] == list(range(70))
    assert shown.std() > grey.std()
    assert np.corrcoef(shown[..., 0].ravel(), grey.ravel())[0, 1] > 0.999


def test_a_colour_stack_keeps_its_colours(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tiff"), list(numbered(4)[..., ::-1]))
    np.testing.assert_array_equal(read_video(tmp_path / "a.tiff"), numbered(4))


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    for index, frame in enumerate(numbered(2)):
        data = cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()
        (tmp_path / f"{index}.jpg").write_bytes(
            data[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + data[2:]
        )
    assert difference(read_video(tmp_path), np.rot90(numbered(2), -1, axes=(1, 2))) < 6


def test_a_huge_page_is_refused(tmp_path):
    fields = b"".join(struct.pack("<HHII", tag, 4, 1, 30_000) for tag in (256, 257))
    (tmp_path / "b.tif").write_bytes(b"II*\0" + struct.pack("<IH", 8, 2) + fields + bytes(4))
    with pytest.raises(BadVideo, match="too large"):
        read_video(tmp_path / "b.tif")

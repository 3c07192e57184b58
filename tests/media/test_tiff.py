"""A TIFF's frames are its time points, whatever else its pages hold and however they are stored."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from pseudotrack import storage
from pseudotrack.errors import BadVideo, StorageError
from pseudotrack.media.video import read_video
from tests.footage import difference, number, numbered

COLOUR = numbered(9)
GREY = COLOUR[..., 1]
# (T, Z, C, H, W): the second channel runs backwards, and only the middle slice is bright.
VOLUMES = np.stack([GREY, GREY[::-1]], 1)[:, None] // np.array([3, 1, 2], np.uint8)[:, None, None, None]


def written(folder, data, name="a.tif", **options):
    tifffile.imwrite(folder / name, data, **{"photometric": "minisblack"} | options)
    return folder / name


def scanimage(folder, data, *lines):
    software = "\n".join(["SI.hChannels.channelSave = [1;3]", *lines])
    return written(folder, data.reshape(-1, *GREY.shape[1:]), software=software, metadata=None)


def appended(folder, parts, **options):
    with tifffile.TiffWriter(folder / "a.tif", **options) as file:
        for part in parts:
            file.write(part, photometric="minisblack", metadata={"axes": "TYX"[-part.ndim :]})
    return folder / "a.tif"


WITH_CHANNELS = {
    "ome": lambda folder: written(folder, VOLUMES, ome=True, metadata={"axes": "TZCYX"}),
    "ome by channel": lambda folder: written(
        folder, VOLUMES.transpose(2, 1, 0, 3, 4), ome=True, metadata={"axes": "CZTYX"}, compression="zlib"
    ),
    "imagej": lambda folder: written(folder, VOLUMES, imagej=True, metadata={"axes": "TZCYX"}),
    "large imagej": lambda folder: written(folder, VOLUMES, imagej=True, truncate=True, byteorder=">"),
    "imagej slices": lambda folder: written(folder, VOLUMES[:, 1], imagej=True, metadata={"axes": "ZCYX"}),
    "unnamed": lambda folder: written(folder, VOLUMES[:, 1]),
    "samples": lambda folder: written(folder, np.moveaxis(VOLUMES[:, 1], 1, -1), planarconfig="contig"),
    "scanimage": lambda folder: scanimage(folder, VOLUMES[:, 1], "SI.hStackManager.framesPerSlice = Inf"),
    "scanimage volumes": lambda folder: scanimage(
        folder,
        np.pad(VOLUMES, [(0, 0), (0, 1), (0, 0), (0, 0), (0, 0)], constant_values=255),
        "SI.hStackManager.numSlices = 3\nSI.hStackManager.framesPerSlice = 1",
        "SI.hStackManager.numFramesPerVolumeWithFlyback = 4",
    ),
}


@pytest.mark.parametrize("layout", WITH_CHANNELS)
def test_channels_and_slices_are_not_time(tmp_path, layout):
    path = WITH_CHANNELS[layout](tmp_path)
    np.testing.assert_array_equal(read_video(path)[..., 0], GREY)
    np.testing.assert_array_equal(read_video(path, channel=1, start=2, stop=4)[..., 0], GREY[::-1][2:4])
    with pytest.raises(BadVideo, match="no such channel: the file's are 0 to 1"):
        read_video(path, channel=2)


PLAIN = {
    "imagej slices": lambda folder: written(folder, GREY, imagej=True, metadata={"axes": "ZYX"}),
    "imagej without axes": lambda folder: written(folder, GREY, imagej=True),
    "frame by frame": lambda folder: appended(folder, GREY),
    "ome frame by frame": lambda folder: appended(folder, GREY, ome=True),
    "batches and a thumbnail": lambda folder: appended(folder, [GREY[:5], GREY[5:], GREY[0, ::4, ::4]]),
    "tiles": lambda folder: written(folder, GREY, tile=(32, 32), bigtiff=True, metadata=None),
    "white is zero": lambda folder: written(folder, 255 - GREY, photometric="miniswhite"),
    "deep white is zero": lambda folder: written(folder, ~(GREY * np.uint16(257)), photometric="miniswhite"),
    "turned": lambda folder: written(folder, np.rot90(GREY, axes=(1, 2)), extratags=[(274, 3, 1, 6, False)]),
    "palette": lambda folder: written(
        folder, ~GREY, photometric="palette", colormap=np.tile(np.arange(256)[::-1] * 257, (3, 1)).astype("H")
    ),
}


@pytest.mark.parametrize("layout", PLAIN)
def test_grey_stacks(tmp_path, layout):
    np.testing.assert_array_equal(read_video(PLAIN[layout](tmp_path))[..., 0], GREY)


def test_deep_colour_in_planes(tmp_path):
    planes = np.moveaxis(COLOUR, -1, 1) * np.uint16(257)
    path = written(tmp_path, planes, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_video(path), COLOUR)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("RGB", name) for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")),
        *((mode, "raw") for mode in ("RGBA", "CMYK", "YCbCr")),
        ("YCbCr", "jpeg"),
        ("1", "group4"),
    ],
)
def test_what_libtiff_writes(tmp_path, mode, compression):
    first, *rest = pages = [Image.fromarray(frame).convert(mode) for frame in COLOUR[:3]]
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression=compression)
    expected = np.stack([page.convert("RGB") for page in pages])
    assert difference(read_video(tmp_path / "a.tif"), expected) < (5 if compression == "jpeg" else 1)


def test_a_folder_of_volumes_is_a_video(tmp_path):
    for t, volume in enumerate(VOLUMES):
        written(tmp_path, volume, f"t{t}.ome.tif", metadata={"axes": "ZCYX"})
    assert [number(frame) for frame in read_video(tmp_path, channel=1)] == list(range(9))[::-1]


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda folder: written(folder, GREY, ome=True, metadata={"axes": "ZYX"}), "Z slices at one time"),
        (lambda folder: appended(folder, [GREY, GREY], ome=True), "several videos: the file holds 2 series"),
        (lambda folder: written(folder, np.stack([GREY, GREY])), "the axes QQYX"),
        (lambda folder: cut(WITH_CHANNELS["large imagej"](folder)), "cut off"),
    ],
)
def test_what_is_not_one_video_is_named(tmp_path, make, reason):
    with pytest.raises(BadVideo, match=reason):
        read_video(make(tmp_path))


def test_a_failing_store_is_not_taken_for_the_end_of_the_stack(monkeypatch):
    file = io.BytesIO()
    tifffile.imwrite(file, GREY, metadata=None, compression="zlib")

    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > len(file.getvalue()) // 2:
                raise StorageError("the store is down")
            return super().read(size)

    monkeypatch.setattr(storage, "open_ranged", lambda *_: Failing(file.getvalue()))
    with pytest.raises(StorageError, match="the store is down"):
        read_video(__file__)

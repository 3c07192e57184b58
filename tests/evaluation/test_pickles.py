import io
import os
import pickle
import sys
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest

from pseudotrack.errors import UsageError
from pseudotrack.evaluation.pickles import load_npy, load_pickle


def load(data):
    return load_pickle(io.BytesIO(data), "data.pkl")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_comes_back_as_it_was(protocol):
    block = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    data = {
        "arrays": [block, np.asfortranarray(block), block.transpose(1, 0, 2), block[:, ::2], block > 3],
        "kinds": (block.astype(">i2"), np.empty((0, 2)), np.array(["a", "bc"]), np.array([b"jpeg", b"j"])),
        "objects": np.array([b"one", block], object),
        "scalars": OrderedDict({np.str_("half"): np.float64(0.5), "raw": b"\xff", "none": None}),
    }
    loaded = load(pickle.dumps(data, protocol))
    np.testing.assert_equal(list(loaded.pop("objects")), list(data.pop("objects")))
    np.testing.assert_equal(loaded, data)


def test_pickles_written_by_numpy_1_load():
    data = pickle.dumps(np.eye(2), 2).replace(b"numpy._core", b"numpy.core")
    np.testing.assert_array_equal(load(data), np.eye(2))


def test_the_arrays_of_robotap_load_without_mediapy(monkeypatch):
    video_array = type("_VideoArray", (np.ndarray,), {"__module__": "mediapy"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mediapy", SimpleNamespace(_VideoArray=video_array))
        data = pickle.dumps({"video": np.eye(2, dtype=np.uint8).view(video_array)})
    np.testing.assert_array_equal(load(data)["video"], np.eye(2))


def test_a_pickle_cannot_call_anything(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UsageError, match=r"data\.pkl.*mkdir"):
        load(pickle.dumps({"video": MakesAFolder()}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("data", [b"", b"not a pickle", pickle.dumps(np.eye(9))[:-40]])
def test_damage_gets_a_message(data):
    with pytest.raises(UsageError, match=r"Cannot read data\.pkl"):
        load(data)


@pytest.mark.parametrize("value", [np.eye(3), {"coords": np.eye(3)}])
def test_npy_files_load_with_or_without_objects(value):
    file = io.BytesIO()
    np.save(file, value)
    file.seek(0)
    np.testing.assert_equal(load_npy(file, "scene.npy")[()], value)

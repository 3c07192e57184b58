import json

import pytest
import safetensors
import safetensors.torch
import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.student_file import StudentCard, load_student, save_student
from tests.networks.cotracker.debug import debug_checkpoint, debug_network


@pytest.mark.parametrize("name", ["tiny", "cotracker3_offline", "cotracker3_online"])
def test_a_student_comes_back_as_it_was_saved(name, tmp_path):
    network, card = debug_network(name), StudentCard((40, 56), "MIT", commercial_use=True)
    save_student(tmp_path / "student", network, card)
    loaded, loaded_card = load_student(tmp_path / "student")
    assert (type(loaded), loaded.config, loaded_card) == (type(network), network.config, card)
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer pseudotrack"),
        ({"architecture": "os:system"}, "may not import code"),
        ({"architecture": "tapir", "sizes": {"layers": 10**9}}, "damaged"),
        ({"architecture": "tapnext", "sizes": {"blocks": 10**9}}, "damaged"),
        ({"sizes": {"colour": 1}}, "damaged"),
        (
            {"sizes": {"widths": [8, 8, 8], "channels": [8, 8], "width": 16, "heads": 3, "layers": 1}},
            "damaged",
        ),
        ({"resolution": [10**6, 64]}, "damaged"),
        ({"sizes": {}}, "do not fit"),
    ],
)
def test_a_wrong_description_is_refused(change, message, tmp_path):
    path = debug_checkpoint("tiny", tmp_path)
    with safetensors.safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["pseudotrack"]) | change
    tensors = safetensors.torch.load_file(path)
    safetensors.torch.save_file(tensors, tmp_path / "changed", {"pseudotrack": json.dumps(description)})
    with pytest.raises(UsageError, match=message):
        load_student(tmp_path / "changed")


def test_other_files_are_refused(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "official.pth")
    with pytest.raises(UsageError, match="name its tracker"):
        load_student(tmp_path / "official.pth")
    (tmp_path / "cut").write_bytes(debug_checkpoint("tiny", tmp_path).read_bytes()[:-100])
    with pytest.raises(UsageError, match="not a whole"):
        load_student(tmp_path / "cut")

import json

import pytest
import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.registry import named_architecture
from pseudotrack.networks.student_file import StudentCard, save_student
from pseudotrack.teachers.export import export_student
from tests.networks.cotracker.debug import debug_checkpoint
from tests.seeded import golden, seeded_tensors, tensor_list


def test_a_run_comes_out_with_the_official_tensors_and_replaces_nothing(cli, tmp_path):
    model, out = "cotracker3_online", tmp_path / "out.pth"
    card = StudentCard((384, 512), "CC-BY-NC-4.0", commercial_use=False)
    save_student(
        tmp_path / "run/student/student.safetensors",
        named_architecture(model).from_official(seeded_tensors(model)),
        card,
    )

    result = json.loads(cli("export", tmp_path / "run", "--out", out, "--json").stdout)

    assert result == {"file": str(out), "architecture": model, "licence": "CC-BY-NC-4.0"}
    exported = torch.load(out, weights_only=True)
    shapes = {entry["name"]: entry["shape"] for entry in tensor_list(model)}
    assert {name: list(tensor.shape) for name, tensor in exported.items()} == shapes
    assert all(torch.equal(exported[name], tensor) for name, tensor in seeded_tensors(model).items())
    rows = torch.from_numpy(golden(f"{model}.short")["time_emb_rows"])
    torch.testing.assert_close(exported["time_emb"][0, [1, -1]], rows)

    assert export_student(tmp_path / "run/student", out) == result
    out.write_text("mine")
    with pytest.raises(UsageError, match="exists"):
        export_student(tmp_path / "run", out)
    assert out.read_text() == "mine"


def test_tapir_comes_out_as_it_went_in(tmp_path):
    network = named_architecture("tapir").from_official(seeded_tensors("tapir"))
    save_student(tmp_path / "student", network, StudentCard((256, 256), "Apache-2.0", commercial_use=True))
    export_student(tmp_path / "student", tmp_path / "out.pth")
    torch.testing.assert_close(torch.load(tmp_path / "out.pth"), seeded_tensors("tapir"), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["cotracker3_offline", "bootstapir"])
def test_a_network_that_the_official_code_lacks_is_refused(name, tmp_path):
    with pytest.raises(UsageError, match="has a network like this"):
        export_student(debug_checkpoint(name, tmp_path), tmp_path / "out.pth")
    assert not (tmp_path / "out.pth").exists()


@pytest.mark.parametrize(
    ("name", "out", "words"),
    [
        ("tapnext", "out.safetensors", "which format"),
        ("tapnext", "out.tflite", "which format"),
        ("tapnext", "out", "which format"),
        ("tapnext", "out.onnx", "only for tiny and small"),
        ("tiny", "out.pth", r"end --out in \.onnx"),
    ],
)
def test_a_format_that_cannot_be_written_is_refused(name, out, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        export_student(debug_checkpoint(name, tmp_path), tmp_path / out)
    assert not (tmp_path / out).exists()


def test_a_folder_without_a_student_is_refused(tmp_path):
    with pytest.raises(UsageError, match="finished training run"):
        export_student(tmp_path, tmp_path / "out.pth")

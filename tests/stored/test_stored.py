"""Files that a release wrote. Every later version must open them: never write them again."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import pseudotrack
from pseudotrack.dataset.integrity import verify
from pseudotrack.dataset.status import dataset_status
from tests.made_dataset import sliding_sample

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_dataset_of_format_1():
    url = FORMAT_1 / "dataset"
    assert verify(url) == {"ok": True, "shards": 2, "damaged": []}
    assert dataset_status(url)["complete"]
    samples = list(pseudotrack.open_dataset(url))
    assert [sample.key for sample in samples] == ["video0-0", "video1-0"]
    for sample in samples:
        made = sliding_sample(sample.key, sample.source, 3, (32, 48), 4, ("first", "second"))
        assert np.abs(sample.frames.astype(int) - made.frames).mean() < 12
        for teacher, tracks in made.labels.items():
            np.testing.assert_array_equal(sample.labels[teacher].xy, tracks.xy)
            np.testing.assert_array_equal(sample.labels[teacher].visible, tracks.visible)


def test_a_student_of_format_1():
    then = np.load(FORMAT_1 / "student-tracks.npz")
    tracker = pseudotrack.load_tracker(FORMAT_1 / "student.safetensors", device="cpu", precision="float32")
    now = tracker.track(then["frames"], then["queries"])
    np.testing.assert_allclose(now.xy, then["xy"], atol=0.01)
    np.testing.assert_allclose(now.visibility, then["visibility"], atol=0.001)


@pytest.mark.parametrize("name", ["tiny", "small", "tapir", "bootstapir", "tapnext"])
def test_a_student_of_0_3_0(name, tmp_path):
    """Their large tensors repeat a short run of random numbers, so that the files compress."""
    folder, student = FORMAT_1 / "students-0.3.0", tmp_path / "student.safetensors"
    student.write_bytes(gzip.decompress((folder / f"{name}.safetensors.gz").read_bytes()))
    then = np.load(folder / "tracks.npz")
    tracker = pseudotrack.load_tracker(student, device="cpu", precision="float32")
    now = tracker.track(then["frames"], then["queries"])
    np.testing.assert_allclose(now.xy, then[f"{name}_xy"], atol=0.01)
    for field in ("visibility", "confidence"):
        np.testing.assert_allclose(getattr(now, field), then[f"{name}_{field}"], atol=0.001)

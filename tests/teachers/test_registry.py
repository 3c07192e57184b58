"""From names to trackers, above all users' own."""

import subprocess
import sys

import numpy as np
import pytest

from pseudotrack import load_tracker, storage
from pseudotrack.errors import UsageError
from pseudotrack.teachers.registry import BUILT_IN
from tests.networks.cotracker.debug import debug_checkpoint

USERS_MODULE = """
import numpy as np
from pseudotrack import TrackerInfo

class Drift:
    info = TrackerInfo("MIT")

    def __init__(self, speed, weights=None, device="anywhere"):
        self.speed, self.weights, self.device = speed, weights, device

    def track(self, frames, queries):
        elapsed = np.arange(len(frames))[:, None] - queries[:, 0]
        return self.info.rule.tracks(queries[:, 1:] + self.speed * elapsed[..., None], np.ones(elapsed.shape))

class Open(Drift):
    def __init__(self, **options):
        self.options = options
"""
FRAMES = np.random.default_rng(0).integers(256, size=(3, 48, 64, 3), dtype=np.uint8)
QUERIES = np.float32([[1, 20, 30]])


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    """The current folder holds the user's module and, as for an installed command, is not on the path."""
    (tmp_path / "lab_tracker.py").write_text(USERS_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    sys.modules.pop("lab_tracker", None)


def test_an_import_path_finds_a_class_in_the_current_folder():
    tracks = load_tracker("lab_tracker:Drift", speed=2).track(FRAMES, QUERIES)
    assert tracks.xy[:, 0].tolist() == [[18, 28], [20, 30], [22, 32]]


def test_an_entry_point_adds_a_name_but_cannot_take_over_one_of_ours(tmp_path, monkeypatch):
    record = tmp_path / "lab-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[pseudotrack.trackers]\ndrift = lab_tracker:Drift [gpu]\nlucas_kanade = lab_tracker:Drift\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    assert load_tracker("drift", speed=3).speed == 3
    assert type(load_tracker("lucas_kanade")).__name__ == "LucasKanade"
    with pytest.raises(UsageError, match=f"Unknown tracker drifter.*{', '.join(BUILT_IN)}, drift"):
        load_tracker("drifter")


def test_common_options_reach_only_the_classes_that_take_them():
    assert load_tracker("lab_tracker:Drift", speed=1, device="cpu", iterations=3).device == "cpu"
    assert load_tracker("lab_tracker:Drift", speed=1, device=None).device == "anywhere"
    assert load_tracker("lab_tracker:Open", iterations=3, tint=1).options == {"iterations": 3, "tint": 1}


def test_a_users_class_gets_its_weights_as_a_local_file(bucket):
    storage.write_bytes(f"{bucket}/drift.bin", b"weights")
    assert (
        load_tracker("lab_tracker:Drift", f"{bucket}/drift.bin", speed=1).weights.read_bytes() == b"weights"
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lab_tracker:Drift", {"sped": 1}, "no option 'sped'. Its options: speed, weights, device"),
        ("lab_tracker:Drift", {}, "missing a required argument: 'speed'"),
        ("lab_tracker:Drif", {}, "Cannot import"),
        ("lab_trakker:Drift", {}, "No module named 'lab_trakker'"),
        ("lucas_kanade", {"weights": "lab_tracker.py"}, "no option 'weights'"),
        ("hf://lab/tracker/student.pth", {}, "Download student.pth from"),  # the tests run offline
        ("student.safetensors", {}, "Unknown tracker student.safetensors"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(UsageError, match=message):
        load_tracker(name, **options)


@pytest.mark.parametrize(
    ("target", "options"), [("os:mkdir", {"path": "made"}), ("io:FileIO", {"file": "made", "mode": "w"})]
)
def test_what_is_not_a_tracker_is_never_called(target, options, tmp_path):
    with pytest.raises(UsageError, match="is not a tracker"):
        load_tracker(target, **options)
    assert not (tmp_path / "made").exists()


def test_a_trained_student_loads_from_its_file_its_run_folder_or_a_bucket(tmp_path, bucket):
    file = debug_checkpoint("cotracker3_offline", tmp_path).rename(tmp_path / "student.safetensors")
    storage.write_bytes(f"{bucket}/run/student.safetensors", file.read_bytes())
    expected = load_tracker("cotracker3_offline", file).track(FRAMES, QUERIES)

    for name in (file, tmp_path, f"{bucket}/run"):
        student = load_tracker(name)
        assert student.weights_path.read_bytes() == file.read_bytes()
        assert not student.info.commercial_use
        np.testing.assert_array_equal(student.track(FRAMES, QUERIES).xy, expected.xy)


def test_a_tracker_without_a_network_does_not_import_torch():
    code = "import sys, pseudotrack; pseudotrack.load_tracker('flow_warp'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

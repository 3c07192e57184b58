"""What `tiny` and `small` do with the weights that come with the package."""

import re
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from pseudotrack import Tracks, load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.metrics import SCORING_SIZE
from pseudotrack.networks.student_file import StudentCard, save_student
from pseudotrack.networks.tiny.network import SMALL_WEIGHTS, TINY_WEIGHTS
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.export import export_student
from pseudotrack.tracks import inside, rescale
from tests.stored.test_stored import FORMAT_1
from tests.teachers.motion import moving, queries_at

SIZE = (96, 128)
HAS_BACKBONE = isinstance(
    huggingface_hub.try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors"), str
)
SMALL = pytest.param(
    "small", marks=pytest.mark.skipif(not HAS_BACKBONE, reason="its backbone is not downloaded")
)


@pytest.fixture(scope="module", params=["tiny", SMALL])
def tracker(request):
    return load_tracker(request.param, resolution="native", device="cpu", precision="float32")


def panning(count):
    picture = generate_scene(generator(0, "picture"), 1, (SIZE[0], SIZE[1] + 3 * count), 1).frames[0]
    return np.stack([picture[:, 3 * time : 3 * time + SIZE[1]] for time in range(count)])


def grid(time=0):
    x, y = np.meshgrid(np.linspace(6, 120, 6), np.linspace(10, 86, 4))
    return np.column_stack([np.full(x.size, time), x.ravel(), y.ravel()]).astype(np.float32)


def test_the_bundled_files_are_small():
    assert max(path.stat().st_size for path in (TINY_WEIGHTS, SMALL_WEIGHTS)) < 10e6


@pytest.mark.parametrize("name", ["tiny", SMALL, "flow_warp", "lucas_kanade", "consensus"])
def test_points_that_have_left_the_frame_are_not_visible(name):
    tracks = load_tracker(name, resolution="native").track(panning(24), grid())
    truth = grid()[:, 1:] - np.arange(24)[:, None, None] * (3, 0)
    gone = ~inside(truth, SIZE, 8)
    assert gone.sum() > 100 and tracks.visible[gone].mean() < 0.05
    assert tracks.visible[inside(truth, SIZE, -4)].mean() > 0.9


def test_points_on_a_blank_floor_stay_put_or_are_doubted(tracker):
    frames = generator(0, "floor").normal(200, 1.5, (40, *SIZE, 1)).repeat(3, -1).astype(np.uint8)
    tracks = tracker.track(frames, grid())
    strayed = np.linalg.norm(tracks.xy - grid()[:, 1:], axis=-1) > 4
    assert (strayed & (tracks.visibility * tracks.confidence > 0.5)).mean() < 0.02


def test_it_vouches_for_right_positions_and_not_for_lost_ones(tracker):
    errors, vouched = [], []
    for number in range(4):
        scene = generate_scene(generator(0, "doubt", number), 12, (160, 160), 48, span=60, speed=2, wear=1)
        tracks = tracker.track(scene.frames, scene.queries)
        found, truth = (rescale(each.xy, (160, 160), SCORING_SIZE) for each in (tracks, scene))
        errors += list(np.linalg.norm(found - truth, axis=-1)[scene.visible])
        vouched += list((tracks.visibility * tracks.confidence > 0.5)[scene.visible])
    errors, vouched = np.array(errors), np.array(vouched)
    assert (errors > 16).sum() > 50 and vouched[errors > 16].mean() < 0.3
    assert (errors < 4).mean() > 0.5 and vouched[errors < 4].mean() > 0.8


def test_a_stream_answers_each_frame_at_once_and_as_track_does(tracker):
    frames, queries, read = panning(8), np.concatenate([grid(0), grid(3)]), []
    pieces = []
    for piece in tracker.stream((read.append(frame) or frame for frame in frames), queries):
        pieces.append(piece)
        assert len(read) == len(pieces)
    streamed, whole = Tracks.concatenate(pieces), tracker.track(frames, queries)
    assert np.array_equal(streamed.valid, np.arange(8)[:, None] >= queries[:, 0])
    np.testing.assert_allclose(streamed.xy[streamed.valid], whole.xy[streamed.valid], atol=0.01)


def test_the_documented_onnx_sample_tracks_as_we_do(tracker, tmp_path):
    frames, xy = moving(10)
    queries = np.concatenate([queries_at(xy, 0), queries_at(xy, 4)[:4]])
    save_student(tmp_path / "student", tracker.network, StudentCard(frames.shape[1:3], "Apache-2.0", True))
    export_student(tmp_path / "student", tmp_path / "tracker.onnx")
    page = (Path(__file__).parents[2] / "docs/guide/deploying.md").read_text()
    (sample,) = (
        code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "onnxruntime" in code
    )
    assert "pseudotrack" not in sample
    exec(sample, names := {})

    for some in (queries, queries[:1]):
        found, visible = map(
            np.stack, zip(*names["track"](tmp_path / "tracker.onnx", frames, some), strict=True)
        )
        ours = Tracks.concatenate(list(tracker.stream(frames, some)))
        np.testing.assert_allclose(found[ours.valid], ours.xy[ours.valid], atol=0.1)
        np.testing.assert_array_equal(visible, ours.visible)
    assert str(Path(__file__).parents[2]).encode() not in (tmp_path / "tracker.onnx").read_bytes()


def test_a_student_of_the_first_tiny_serves_as_its_weights_but_has_no_onnx(tmp_path):
    assert load_tracker("tiny", FORMAT_1 / "student.safetensors").network.architecture == "tiny"
    with pytest.raises(UsageError, match="ONNX is written only"):
        export_student(FORMAT_1 / "student.safetensors", tmp_path / "tracker.onnx")

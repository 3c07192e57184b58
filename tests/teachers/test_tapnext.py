"""TAPNext as a tracker: the golden through the public interface, and what differs between its checkpoints."""

import shutil

import numpy as np
import pytest

from pseudotrack import Tracks, load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.networks.student_file import StudentCard, save_student
from tests.networks.test_tapnext import jax_arrays
from tests.seeded import golden, seeded_checkpoint, seeded_tensors

EXPECTED = golden("tapnext_reduced")
QUERIES = EXPECTED["queries"] - np.float32([0, 0.5, 0.5])
LATER = np.arange(9)[:, None] > QUERIES[:, 0]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return seeded_checkpoint("tapnext_reduced", tmp_path_factory.mktemp("weights"))


def load(weights, **options):
    return load_tracker("tapnext", weights, size="reduced", precision="float32", **options)


def test_a_clip_and_a_stream_give_the_golden_less_half_a_pixel(weights):
    tracker = load(weights, reversed_pass=False)
    streamed = Tracks.concatenate(tracker.stream(iter(EXPECTED["video"]), QUERIES))
    for tracks in (tracker.track(EXPECTED["video"], QUERIES), streamed):
        np.testing.assert_allclose(tracks.xy[LATER], EXPECTED["tracks"][LATER] - 0.5, rtol=0, atol=1e-3)
        np.testing.assert_allclose(tracks.confidence[LATER], EXPECTED["certainty"][LATER], rtol=0, atol=1e-3)
        np.testing.assert_array_equal(tracks.visible[LATER], EXPECTED["visible_logit"][LATER] > 0)


def test_earlier_frames_come_from_the_reversed_clip(weights):
    tracker, mirrored = load(weights, resolution=(32, 32)), QUERIES * [-1, 1, 1] + [8, 0, 0]

    tracks, backwards = (
        tracker.track(EXPECTED["video"], QUERIES),
        tracker.track(EXPECTED["video"][::-1], mirrored),
    )

    assert tracks.valid.all()
    np.testing.assert_allclose(tracks.xy[~LATER], backwards.xy[::-1][~LATER], atol=1e-3)


def test_the_512_model_is_known_by_its_name_in_the_users_folder(weights, tmp_path, monkeypatch):
    shutil.copy(weights, tmp_path / "tapnextpp_512.ckpt")
    monkeypatch.setenv("PSEUDOTRACK_WEIGHTS", str(tmp_path))
    released = "https://storage.googleapis.com/gresearch/tapnextpp/tapnextpp_512.ckpt"
    assert (load(released).resolution, load(weights).resolution) == ((512, 512), (256, 256))
    student = tmp_path / "tapnextpp_512_tuned.safetensors"  # which states its own
    save_student(student, load(weights).network, StudentCard((64, 64), "Apache-2.0", True))
    assert load(student).resolution == (64, 64)


def test_the_jax_checkpoints_and_their_students_are_kept_from_what_they_cannot_do(weights, tmp_path):
    np.savez(tmp_path / "old.npz", **jax_arrays(seeded_tensors("tapnext_reduced")))
    old, new = (load(each, resolution=(16, 16)) for each in (tmp_path / "old.npz", weights))
    save_student(tmp_path / "student", old.network, StudentCard((16, 16), "Apache-2.0", True))

    assert (new.info.trusts_occluded, new.info.max_frames, new.info.streams) == (True, None, True)
    for each in (old, load_tracker(tmp_path / "student")):
        assert (each.info.trusts_occluded, each.info.max_frames, each.info.streams) == (False, 150, False)
        with pytest.raises(UsageError, match="after 150 frames"):
            list(each.stream(np.zeros((160, 16, 16, 3), np.uint8), [[0, 3, 3]]))


def test_the_reduced_size_has_no_weights_to_download():
    with pytest.raises(UsageError, match="no official weights of size reduced"):
        load(None)

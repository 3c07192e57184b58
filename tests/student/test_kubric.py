import cv2
import numpy as np
import pytest

from pseudotrack import pretrain
from pseudotrack.errors import UsageError
from pseudotrack.seeds import generator
from pseudotrack.student.data import kubric
from pseudotrack.student.data.kubric import Kubric
from tests.student.small import CHEAP, same, weights

FRAMES = 12


@pytest.fixture
def folder(tmp_path):
    """Red and green tell where a pixel is on a sliding plane. One point is always occluded."""
    (tmp_path / "0007" / "frames").mkdir(parents=True)
    y, x = np.indices((64, 64))
    for t in range(FRAMES):
        image = np.dstack([3 * (x + t), 3 * y, np.full_like(x, 10 * t)]).astype(np.uint8)
        cv2.imwrite(str(tmp_path / "0007" / "frames" / f"{t:03}.png"), image[..., ::-1])
    spots = np.array([[36, 30], [40, 34], [31, 27]])
    coords = spots[:, None] - np.arange(FRAMES)[:, None] * (1, 0) + 0.5
    occluded = np.zeros((3, FRAMES), bool)
    occluded[2] = True
    np.save(tmp_path / "0007" / "0007.npy", {"coords": coords, "visibility": occluded, "camera": {}})
    return tmp_path


@pytest.mark.parametrize("size", [(32, 32), (72, 96)])
def test_tracks_stay_on_their_spots_through_every_augmentation(folder, monkeypatch, size):
    monkeypatch.setattr(kubric, "photograph", lambda *_: None)
    errors, steps = [], set()
    for seed in range(15):
        scene = Kubric(folder).scene(generator(seed), 4, size, 5)
        own = scene.queries[:, 0].astype(int), np.arange(5)
        assert scene.frames.shape == (4, *size, 3)
        assert scene.visible[own].all()
        assert (scene.xy[own] == scene.queries[:, 1:]).all()
        for frame, xy, visible in zip(scene.frames, scene.xy, scene.visible, strict=True):
            spots = cv2.remap(frame.astype(np.float32), xy[None], None, cv2.INTER_LINEAR)[0, visible, :2] / 3
            errors += [min(np.abs(spot - (36, 30)).max(), np.abs(spot - (40, 34)).max()) for spot in spots]
        steps.add(round(np.diff(scene.frames[:2, 0, 0, 2].astype(int))[0] / 10))
    assert np.percentile(errors, 90) < 0.35
    assert steps == {1, 2, 3}


def test_erased_points_are_occluded(folder):
    made = [Kubric(folder).scene(generator(seed), 12, (64, 64), 2) for seed in range(10)]
    visible = np.stack([scene.visible for scene in made])

    assert visible[:, 0].all()
    assert 0.8 < visible.mean() < 1


def test_wrong_folders_are_refused_with_the_cause(folder):
    with pytest.raises(UsageError, match="no Kubric sequences"):
        Kubric(folder / "0007" / "frames")
    with pytest.raises(UsageError, match="13 frames"):
        Kubric(folder).scene(generator(0), 13, (32, 32), 4)
    (folder / "0007" / "frames" / "011.png").unlink()
    with pytest.raises(UsageError, match="its 11 frames"):
        Kubric(folder)
    np.save(folder / "0007" / "0007.npy", {"coords": print})
    with pytest.raises(UsageError, match="only plain data"):
        Kubric(folder)


def test_pretrain_learns_from_the_folder(folder, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    settings = {**CHEAP, "size": "debug", "height": 48, "width": 48, "steps": 3, "kubric": str(folder)}
    summary = pretrain(run, {"pretrain": settings})
    assert summary["steps"] == 3 and all(point["loss"] > 0 for point in summary["loss_curve"])
    assert not same(weights(run), weights(run, "snapshots/step-000000.safetensors"))

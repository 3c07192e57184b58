"""From RGB-D footage on disk to 3D labels in a dataset."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import pseudotrack
from pseudotrack.evaluation.tapvid3d_metrics import tapvid3d_metrics
from pseudotrack.media.writing import write_video
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator

FPS = 30
POINTS = 400  # enough for some to fall on the moving boxes


@pytest.fixture(scope="module")
def room():
    return Room(generator(0, "room"), 20, (120, 200))


@pytest.fixture(scope="module")
def labelled(room, tmp_path_factory):
    """The same footage four times: with an npz, with PNGs, with too little geometry, and with none."""
    folder, geometry = tmp_path_factory.mktemp("footage"), room.geometry
    for name in ("npz", "png", "short", "plain"):
        write_video(folder / f"{name}.mp4", room.frames, FPS)
    np.savez(folder / "npz.geometry.npz", **vars(geometry))
    np.savez(folder / "short.geometry.npz", **vars(geometry[1:]))
    (folder / "png.geometry").mkdir()
    for name, array in {
        "intrinsics": geometry.intrinsics,
        "extrinsics": geometry.extrinsics,
        "depth_scale": 0.001,
    }.items():
        np.save(folder / f"png.geometry/{name}.npy", array)
    for t, depth in enumerate(geometry.depth):
        cv2.imwrite(str(folder / f"png.geometry/{t}.png"), (depth * 1000).round().astype(np.uint16))

    out = tmp_path_factory.mktemp("dataset")
    clips = {"frames": 8, "height": 96, "width": 128, "per_video": 1}
    config = {"clips": clips, "queries.count": POINTS, "teachers.pool": ["flow_warp"], "cluster.actors": 1}
    status = pseudotrack.label(folder, out, config)
    return status, {Path(sample.source).name: sample for sample in pseudotrack.open_dataset(out)}


def true_tracks(room, sample):
    numbers = (sample.timestamps * FPS).round().astype(int)
    frames, xy = numbers[sample.queries[:, 0].astype(int)], sample.placement.to_source(sample.queries[:, 1:])
    return room.true_tracks(np.column_stack([frames, xy]))[numbers]


@pytest.mark.parametrize("name", ["npz.mp4", "png.mp4"])
def test_static_points_stay_still_in_the_world_while_the_camera_moves(room, labelled, name):
    sample = labelled[1][name]
    tracks, static = sample.labels["flow_warp"], ~true_tracks(room, sample).dynamic[0]
    at_query = tracks.xyz[sample.queries[:, 0].astype(int), np.arange(POINTS)]
    drift = np.linalg.norm(tracks.xyz - at_query, axis=-1)[:, static]
    in_camera = np.linalg.norm(np.ptp(sample.geometry.to_camera(at_query[None]), axis=0), axis=-1)
    assert np.median(in_camera) > 0.2
    assert np.nanmedian(drift) < 0.015 and np.nanpercentile(drift, 85) < 0.06
    assert tracks.dynamic[0, static].mean() < 0.2 and tracks.dynamic[0, ~static].mean() > 0.4


@pytest.mark.parametrize("name", ["npz.mp4", "png.mp4"])
def test_labels_are_the_true_tracks_and_project_onto_the_2d_ones(room, labelled, name):
    sample = labelled[1][name]
    tracks, truth, cameras = sample.labels["flow_warp"], true_tracks(room, sample), sample.geometry
    given = np.isfinite(tracks.xyz).all(-1)
    assert not given[~tracks.visible].any()
    np.testing.assert_allclose(cameras.project(tracks.xyz)[0][given], tracks.xy[given], atol=1e-2)
    metrics = tapvid3d_metrics(
        *(cameras.to_camera(truth.xyz), truth.visible, cameras.to_camera(tracks.xyz), tracks.visible),
        *(sample.queries[:, 0].astype(int), cameras.intrinsics[0].diagonal()[:2], (96, 128), "none"),
    )
    assert metrics["average_pts_within_thresh"] > 0.6


def test_other_videos_are_labelled_in_2d_or_skipped_with_the_cause(labelled):
    status, samples = labelled
    assert samples["plain.mp4"].geometry is None and samples["plain.mp4"].labels["flow_warp"].xyz is None
    ((source, reason),) = [(entry["source"], entry["reason"]) for entry in status["skipped"]]
    assert source.endswith("short.mp4") and "19 frames, but the video has 20" in reason

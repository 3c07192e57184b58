"""The quality of 3D labels: `label` with a lifted teacher on generated rooms, against their true tracks.

python benchmarks/lifting.py [--teacher flow_warp] [--rooms 12]
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

import pseudotrack
from pseudotrack.evaluation.tapvid3d_metrics import tapvid3d_metrics
from pseudotrack.media.writing import write_video
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator

FRAMES, SIZE, FPS = 24, (270, 432), 30  # not the clips' size, so that they are resized and cropped


def save_room(room, path):
    write_video(path, room.frames, FPS)
    np.savez(path.with_suffix(".geometry.npz"), **vars(room.geometry))


def true_tracks(room, sample):
    numbers = (sample.timestamps * FPS).round().astype(int)
    frames, xy = numbers[sample.queries[:, 0].astype(int)], sample.placement.to_source(sample.queries[:, 1:])
    truth = room.true_tracks(np.column_stack([frames, xy]))[numbers]
    xy, _ = sample.geometry.project(truth.xyz)
    in_clip = ((xy >= -0.5) & (xy <= np.array(sample.geometry.size[::-1]) - 0.5)).all(-1)
    return truth, truth.visible & in_clip


def plainly_lifted(tracks, geometry, interpolation):
    """For comparison: whatever depth lies under each visible position."""
    maps = zip(geometry.depth, tracks.xy[:, None], strict=True)
    depth = np.concatenate(
        [cv2.remap(*pair, None, interpolation, None, cv2.BORDER_REPLICATE) for pair in maps]
    )
    return geometry.unproject(tracks.xy, np.where(tracks.visible, depth, np.nan))


def figures(sample, truth, true_visible, xyz, visible):
    geometry = sample.geometry
    true_xyz, predicted = geometry.to_camera(truth.xyz), geometry.to_camera(xyz)
    frames, focal_lengths = sample.queries[:, 0].astype(int), geometry.intrinsics[0].diagonal()[:2]
    arguments = true_xyz, true_visible, predicted, visible, frames, focal_lengths, geometry.size
    metrics = tapvid3d_metrics(*arguments, scaling="none")
    given = np.isfinite(xyz).all(-1)
    return {
        "APD": 100 * metrics["average_pts_within_thresh"],
        "APD, median-scaled": 100 * tapvid3d_metrics(*arguments)["average_pts_within_thresh"],
        "3D-AJ": 100 * metrics["average_jaccard"],
        "OA": 100 * metrics["occlusion_accuracy"],
        "% depth 10% off": 100 * (np.abs(predicted[..., 2] / true_xyz[..., 2] - 1) > 0.1)[given].mean(),
        "median mm, static": 1000
        * np.median(np.linalg.norm(xyz - truth.xyz, axis=-1)[given & ~truth.dynamic]),
    }


def main(teacher, count, seed, folder):
    rooms = {f"{number}.mp4": Room(generator(seed, "room", number), FRAMES, SIZE) for number in range(count)}
    for name, room in rooms.items():
        save_room(room, folder / "videos" / name)
    config = {
        "teachers.pool": [teacher],
        "clips.per_video": 1,
        "geometry.store_depth": True,
        "cluster.actors": 1,
    }
    pseudotrack.label(folder / "videos", folder / "dataset", config)

    rows, flags = defaultdict(list), []
    for sample in pseudotrack.open_dataset(folder / "dataset"):
        tracks = sample.labels[teacher]
        truth, visible = true_tracks(rooms[Path(sample.source).name], sample)
        flags.append([truth.dynamic[0], tracks.dynamic[0]])
        for name, xyz in {
            "stored labels": tracks.xyz,
            "nearest depth": plainly_lifted(tracks, sample.geometry, cv2.INTER_NEAREST),
            "bilinear depth": plainly_lifted(tracks, sample.geometry, cv2.INTER_LINEAR),
        }.items():
            rows[name].append(figures(sample, truth, visible, xyz, tracks.visible))
    for name, clips in rows.items():
        print(f"{name:15}", *(f"{key} {np.mean([clip[key] for clip in clips]):.2f} " for key in clips[0]))
    moves, flagged = np.concatenate(flags, axis=1)
    print(f"{len(flags)} clips. Flagged dynamic: {flagged[moves].mean():.1%} of moving points,", end=" ")
    print(f"{flagged[~moves].mean():.1%} of static ones.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--teacher", default="flow_warp")
    parser.add_argument("--rooms", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.teacher, arguments.rooms, arguments.seed, Path(scratch))

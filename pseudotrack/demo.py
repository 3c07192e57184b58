"""`python -m pseudotrack.demo FOLDER` writes generated videos to try the commands on.

They look like a worn videotape: pale scenes under shimmering blotches of colour. The bundled tracker has
never seen such footage, and learnt that a point keeps its colour.
"""

import csv
import io
from typing import Annotated

import cv2
import numpy as np
import typer

from pseudotrack import storage
from pseudotrack.media.writing import write_video
from pseudotrack.progress import say
from pseudotrack.scenes import Scene, generate_scene
from pseudotrack.seeds import generator

_SIZE, _FPS, _POINTS = (384, 512), 24, 64
_FRAMES, _ANNOTATED_FRAMES = 60, 24
_BLOTCHES, _TINT, _SHIMMER = (36, 48), 90, 0.5  # rows and columns, chroma levels, radians a frame


def write_demo_videos(
    folder: str, videos: Annotated[int, typer.Option(min=1)] = 6, annotated: bool = False
) -> None:
    """Write generated videos into FOLDER. Those that are there already stay, so a job on them can resume.

    With --annotated they are other, shorter videos, each with its exact tracks beside it.
    """
    name, frames = ("generated-test", _ANNOTATED_FRAMES) if annotated else ("generated", _FRAMES)
    for number in range(1, videos + 1):
        stem = storage.join(folder, f"{name}-{number}")
        if storage.info(f"{stem}.mp4") is None:
            scene = _worn_tape(generator(0, "demo", name, number), frames)
            if annotated:
                storage.write_bytes(f"{stem}.csv", _annotations(scene))
            write_video(f"{stem}.mp4", scene.frames, _FPS)
    say(f"{videos} generated videos are in {folder}")


def _worn_tape(rng: np.random.Generator, frames: int) -> Scene:
    scene = generate_scene(rng, frames, _SIZE, _POINTS, first_frame_share=1)
    phase, speed = rng.uniform(0, 2 * np.pi, (*_BLOTCHES, 2)), rng.normal(0, _SHIMMER, (*_BLOTCHES, 2))
    for time, frame in enumerate(scene.frames):
        tint = cv2.resize(
            128 + _TINT * np.sin(phase + time * speed), _SIZE[::-1], interpolation=cv2.INTER_CUBIC
        )
        pale = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) // 2 + 64
        frame[:] = cv2.cvtColor(np.dstack([pale, tint.clip(0, 255).astype(np.uint8)]), cv2.COLOR_YCrCb2RGB)
    return scene


def _annotations(scene: Scene) -> bytes:
    table = csv.writer(text := io.StringIO())
    table.writerow(["track", "frame", "x", "y", "visible"])
    for time, point in np.ndindex(scene.visible.shape):
        table.writerow(
            [point, time, *(f"{each:.2f}" for each in scene.xy[time, point]), int(scene.visible[time, point])]
        )
    return text.getvalue().encode()


if __name__ == "__main__":
    typer.run(write_demo_videos)

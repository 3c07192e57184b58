"""`python -m pseudotrack.demo FOLDER` writes a few generated videos to try the commands on."""

from typing import Annotated

import typer

from pseudotrack import storage
from pseudotrack.media.writing import write_video
from pseudotrack.progress import say
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator

_FRAMES, _SIZE, _FPS = 60, (288, 432), 24


def write_demo_videos(folder: str, videos: Annotated[int, typer.Option(min=1)] = 6) -> None:
    """Write generated videos into FOLDER. Those that are there already stay, so a job on them can resume."""
    for number in range(videos):
        url = storage.join(folder, f"scene-{number + 1}.mp4")
        if storage.info(url) is None:
            scene = generate_scene(generator(0, "demo", number), _FRAMES, _SIZE, 0)
            write_video(url, scene.frames, _FPS)
    say(f"{videos} generated videos are in {folder}")


if __name__ == "__main__":
    typer.run(write_demo_videos)

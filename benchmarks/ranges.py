"""What one episode costs to read from files that hold few and many, in CPU milliseconds.

python -m benchmarks.ranges
"""

import tempfile
import time
from pathlib import Path

import av

from pseudotrack import read_video
from pseudotrack.media.video import open_video
from pseudotrack.media.writing import write_video
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator

FRAMES, FPS = 200, 25


def repeated(episode, path, count):
    with av.open(episode) as source, av.open(path, "w") as target:
        packets = [packet for packet in source.demux(video=0) if packet.size]
        stream, length = target.add_stream_from_template(packets[0].stream), FRAMES * packets[0].duration
        for number in range(count):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts = copy.dts = packet.pts + number * length
                copy.time_base, copy.is_keyframe, copy.stream = packet.time_base, packet.is_keyframe, stream
                target.mux(copy)
    return path


def by_time(path, episode):
    with open_video(path) as video:
        return list(video.between(episode * FRAMES / FPS, count=FRAMES).frames())


def by_number(path, episode):
    return read_video(path, start=episode * FRAMES, stop=(episode + 1) * FRAMES)


def milliseconds(read, *arguments):
    started = time.process_time()
    assert len(read(*arguments)) == FRAMES
    return 1000 * (time.process_time() - started)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scene, episode = generate_scene(generator(0), 20, (240, 320), 1).frames, Path(folder, "episode.mp4")
        write_video(episode, (scene[abs(t % 38 - 19)] for t in range(FRAMES)), FPS)
        print("file  episodes  by time  by number")
        for ending, count in [("mp4", 1), ("mp4", 300), ("mkv", 300)]:
            path = repeated(episode, Path(folder, f"{count}.{ending}"), count)
            costs = (
                min(milliseconds(read, path, count - 1) for _ in range(2)) for read in (by_time, by_number)
            )
            print(f"{ending:4}{count:10}", *(f"{cost:9.0f}" for cost in costs))

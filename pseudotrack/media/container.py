"""A video file, demuxed and decoded by FFmpeg."""

from collections.abc import Iterator

import av


class Container:
    def __init__(self, container: av.container.InputContainer) -> None:
        self._container = container
        self._stream = stream = container.streams.best("video")
        stream.codec_context.thread_count = 1
        self.first = next(container.decode(stream))
        self.pixel_aspect = stream.sample_aspect_ratio
        self.fps = float(stream.average_rate or stream.guessed_rate or 25)
        self.duration = (container.duration or 0) / av.time_base

    def decode(self, start: float) -> Iterator[tuple[float, av.VideoFrame, bool]]:
        self._container.seek(self.first.pts + int(start / self._stream.time_base), stream=self._stream)
        for frame in self._container.decode(self._stream):
            seconds = frame.time - self.first.time
            if seconds >= start - 1e-6:
                yield seconds, frame, False

"""Opens a file in FFmpeg so that it reads that file and nothing else, or says why it cannot."""

import logging
import re

import av
from av.stream import Discard, Disposition

from pseudotrack.errors import BadVideo
from pseudotrack.media.display import MAX_PIXELS, check_size
from pseudotrack.media.guarded_file import GuardedFile

# Demuxers that hold their own data. The audio ones are here so that a sound file can be called one.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,dv,rm,wtv,ivf,cine,ser,dhav,gif,apng,yuv4mpegpipe,"
    "h264,hevc,av1,obu,m4v,mpegvideo,mjpeg,mpjpeg,"
    "png_pipe,jpeg_pipe,bmp_pipe,tiff_pipe,webp_pipe,pgm_pipe,ppm_pipe,j2k_pipe,dpx_pipe,"
    "mp3,wav,flac,aac,aiff,ac3,amr,caf"
)
_OPTIONS = {
    "format_whitelist": _FORMATS,
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
    "fflags": "+sortdts",  # read AVI by its index, so that frames after a lost one keep their time
}
# What a file that FFmpeg refuses is, by how it begins.
_DIAGNOSES = {
    rb"\Z": "empty: the file holds no data",
    rb"\W*(EXTM3U|ffconcat|playlist\]|v=0\s)|.*<(MPD|smil|ASX)\b": "playlist: it only points to other files",
    rb"....(ftyp|mdat|wide)": "cut off: the MP4 index is missing or broken, as after an interrupted copy",
    rb"\x1aE\xdf\xa3|RIFF....AVI ": "cut off: the header is incomplete or broken",
    rb"version https://git-lfs": "not a video: a Git LFS pointer, which `git lfs pull` replaces",
    rb"[^\x00-\x08]*\Z": "not a video: the file holds text",
    rb"": "not a video: no known video format",
}
_QUIET = logging.NullHandler()  # without a handler, Python prints FFmpeg's log to stderr


def open_stream(file: GuardedFile) -> av.VideoStream:
    """The file's main video stream, ready to decode. The caller closes its `container`."""
    # A demuxer that skips a broken stretch says so only in the log, which PyAV turns off.
    av.logging.set_level(max(av.logging.get_level() or 0, av.logging.ERROR))
    av.logging.set_skip_repeated(False)
    logging.getLogger("libav").addHandler(_QUIET)
    file.seek(0)
    try:
        with file.watched() as log:
            container = av.open(file, "r", options=_OPTIONS, metadata_errors="replace", buffer_size=1 << 16)
    except av.FFmpegError:
        _refuse_large(log)
        file.seek(0)
        with file.watched():
            head = file.read(1024)
        raise BadVideo(
            next(why for start, why in _DIAGNOSES.items() if re.match(start, head, re.S))
        ) from None
    try:
        _refuse_large(log)
        return _main_stream(container)
    except BadVideo:
        container.close()
        raise


def _refuse_large(log: list[tuple[int, str, str]]) -> None:
    for _, _, message in log:
        if size := re.match(r"Picture size (\d+)x(\d+) ", message):
            check_size(int(size[2]), int(size[1]))


def _main_stream(container: av.container.InputContainer) -> av.VideoStream:
    covers = Disposition.attached_pic | Disposition.timed_thumbnails
    videos = [stream for stream in container.streams.video if not stream.disposition & covers]
    if not videos:
        raise BadVideo("audio only: no video stream" if container.streams.audio else "empty: no video stream")
    videos = [stream for stream in videos if stream.codec_context]
    if not videos:
        raise BadVideo("unsupported: FFmpeg has no decoder for its codec")
    # As the ffmpeg program chooses, except that a still picture never beats moving ones.
    main = max(
        videos, key=lambda s: (s.frames != 1, bool(s.disposition & Disposition.default), s.width * s.height)
    )
    check_size(main.height, main.width)
    for stream in container.streams:
        if stream.index != main.index:
            stream.discard = Discard.all
    # Parallelism comes from preparing many videos at once, and one thread reports errors where they occur.
    main.codec_context.thread_count = 1
    # H.264 marks what it had to conceal, and in strict mode would reject sound open GOPs after a seek.
    strictness = "crccheck" if main.codec_context.name == "h264" else "crccheck+explode"
    main.codec_context.options = {"err_detect": strictness, "max_pixels": str(MAX_PIXELS)}
    return main

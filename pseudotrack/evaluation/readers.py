"""From a path to annotated videos. To add a format, write its reader and give it a line in `READERS`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation import tapvid, user_tables
from pseudotrack.evaluation.annotated import AnnotatedVideo, AnnotationFile
from pseudotrack.media.geometry import GEOMETRY_SUFFIXES
from pseudotrack.media.names import TIFF_SUFFIXES, VIDEO_SUFFIXES, is_hidden, suffix
from pseudotrack.progress import progress

Listing = Mapping[str, Mapping[str, Any]]  # as `storage.listing` gives it

# A reader checks what it cheaply can when it is called, and decodes video only when it is iterated.
READERS: dict[str, Callable[[AnnotationFile], Iterator[AnnotatedVideo]]] = {
    ".npz": tapvid.read_arrays,
    ".pkl": tapvid.read_pickle,
    ".csv": user_tables.read_annotations,
}


@dataclass(frozen=True)
class Benchmark:
    """Annotated videos, read afresh and one at a time whenever they are iterated."""

    files: list[AnnotationFile]

    def __iter__(self) -> Iterator[AnnotatedVideo]:
        for file in self.files:
            yield from _read(file)

    def with_progress(self) -> Iterator[AnnotatedVideo]:
        """The same videos, under a bar that counts files: a pickle does not say how many videos it holds."""
        with progress("Scoring", len(self.files), "files") as advance:
            for file in self.files:
                for video in _read(file):
                    advance(0, video.name)
                    yield video
                advance()


def read_benchmark(url: storage.Url, first_frame: int = 0) -> Benchmark:
    """The annotations in a folder, those that match a glob of file names, one such file, or one video's."""
    found, shown = storage.info(url), storage.redact(url)
    if found and found["type"] == "directory":
        folder, pattern, found = storage.absolute(url), "*", None
    elif found and suffix(shown) == ".pkl":  # it needs nothing beside it, so its server need list nothing
        return Benchmark([AnnotationFile(storage.absolute(url), _stem(shown))])
    else:
        folder, _, pattern = storage.absolute(url).rpartition("/")
    entries = {name: entry for name, entry in storage.listing(folder or "/").items() if not is_hidden(name)}
    chosen = {pattern} if found else {name for name in entries if fnmatchcase(name, pattern)}
    if not chosen and pattern != "*":
        raise UsageError(f"There is nothing at {shown}.")

    files = _annotation_files(folder, entries, chosen, first_frame)
    if not files:
        raise UsageError(
            f"No annotations at {shown}. "
            "Give TAP-Vid pickles (.pkl), or videos each with an .npz or .csv of the same name."
        )
    for file in files:
        _read(file)
    return Benchmark(files)


def _read(file: AnnotationFile) -> Iterator[AnnotatedVideo]:
    return READERS[suffix(storage.redact(file.url))](file)


def _annotation_files(
    folder: str, entries: Listing, chosen: set[str], first_frame: int
) -> list[AnnotationFile]:
    """The folder's annotations that are chosen themselves or, if none is, through their videos."""
    videos = _videos_by_stem(folder, entries)
    readable = [
        name for name in sorted(entries) if suffix(name) in READERS and not name.endswith(GEOMETRY_SUFFIXES)
    ]
    stems = {_stem(name) for name in chosen}
    names = [name for name in readable if name in chosen]
    names = names or [name for name in readable if _stem(name) in stems]
    if any(suffix(name) == ".pkl" for name in names):  # Kinetics keeps the CSV that they were built from
        names = [name for name in names if suffix(name) == ".pkl" or _stem(name) in videos]
    return [
        AnnotationFile(f"{folder}/{name}", _stem(name), tuple(videos.get(_stem(name), ())), first_frame)
        for name in names
    ]


def _videos_by_stem(folder: str, entries: Listing) -> dict[str, list[str]]:
    """A TIFF stack or a folder of images counts only where no video file has its name."""
    videos, stills = defaultdict(list), defaultdict(list)
    for name, entry in entries.items():
        if suffix(name) in VIDEO_SUFFIXES:
            videos[_stem(name)].append(f"{folder}/{name}")
        elif suffix(name) in TIFF_SUFFIXES:
            stills[_stem(name)].append(f"{folder}/{name}")
        elif entry["type"] == "directory":
            stills[name].append(f"{folder}/{name}")
    return stills | videos


def _stem(name: str) -> str:
    return PurePosixPath(name).stem

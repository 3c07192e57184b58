"""From a path to annotated videos. To add a format, write its reader and give it a line in `READERS`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import splitext

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation import tapvid, user_tables
from pseudotrack.evaluation.annotated import AnnotatedVideo, AnnotationFile
from pseudotrack.media.geometry import GEOMETRY_SUFFIXES
from pseudotrack.media.video import VIDEO_SUFFIXES
from pseudotrack.progress import progress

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
            yield from READERS[_suffix(file.url)](file)

    def with_progress(self) -> Iterator[AnnotatedVideo]:
        """The same videos, under a bar that counts files: a pickle does not say how many videos it holds."""
        with progress("Scoring", len(self.files), "files") as advance:
            for file in self.files:
                for video in Benchmark([file]):
                    advance(0, video.name)
                    yield video
                advance()


def read_benchmark(url: storage.Url, first_frame: int = 0) -> Benchmark:
    """The annotations in a folder, those that match a glob of file names, one such file, or one video's."""
    found = storage.info(url)
    if found and found["type"] == "directory":
        folder, pattern, found = storage.absolute(url), "*", None
    else:
        folder, _, pattern = storage.absolute(url).rpartition("/")
    names = sorted(name for name in storage.listing(folder or "/") if not name.startswith("."))
    chosen = {pattern} if found else {name for name in names if fnmatchcase(name, pattern)}
    if not chosen and pattern != "*":
        raise UsageError(f"There is nothing at {storage.redact(url)}.")

    files = _annotation_files(folder, names, chosen, first_frame)
    if not files:
        raise UsageError(
            f"No annotations at {storage.redact(url)}. "
            "Give TAP-Vid pickles (.pkl), or videos each with an .npz or .csv of the same name."
        )
    for file in files:
        READERS[_suffix(file.url)](file)
    return Benchmark(files)


def _annotation_files(
    folder: str, names: list[str], chosen: set[str], first_frame: int
) -> list[AnnotationFile]:
    """The annotations among `names` that are chosen themselves or, if none is, through their videos."""
    videos = defaultdict(list)
    for name in names:
        if _suffix(name) in VIDEO_SUFFIXES:
            videos[_stem(name)].append(f"{folder}/{name}")
    readable = [name for name in names if _suffix(name) in READERS and not name.endswith(GEOMETRY_SUFFIXES)]
    stems = {_stem(name) for name in chosen}
    names = [name for name in readable if name in chosen] or [
        name for name in readable if _stem(name) in stems
    ]
    if any(_suffix(name) == ".pkl" for name in names):  # Kinetics keeps the CSV that they were built from
        names = [name for name in names if _suffix(name) == ".pkl" or _stem(name) in videos]
    return [
        AnnotationFile(f"{folder}/{name}", _stem(name), tuple(videos[_stem(name)]), first_frame)
        for name in names
    ]


def _stem(name: str) -> str:
    return splitext(name)[0]


def _suffix(name: str) -> str:
    return splitext(name)[1].lower()

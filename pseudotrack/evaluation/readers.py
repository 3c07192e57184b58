"""From a path to annotated videos, or to their marks alone."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np

from pseudotrack import storage, tables
from pseudotrack.errors import UsageError
from pseudotrack.evaluation import tapvid, user_tables
from pseudotrack.evaluation.annotated import AnnotatedVideo, AnnotationFile
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.tools import deeplabcut, sleap
from pseudotrack.evaluation.tools.locating import Listing, stem, videos_by_stem
from pseudotrack.evaluation.tools.unsupported import refuse_known
from pseudotrack.media.geometry import GEOMETRY_SUFFIXES
from pseudotrack.media.names import TIFF_SUFFIXES, VIDEO_SUFFIXES, is_hidden, suffix
from pseudotrack.media.video import open_video
from pseudotrack.progress import counted, progress, say

_HEAD_BYTES = 4096
_TOO_MANY_BY_HAND = 500  # consecutive frames


def _read_table(file: AnnotationFile) -> list[Marks]:
    data, name = tables.read_file(file.url), storage.redact(file.url)
    refuse_known(file, name, data[:_HEAD_BYTES])
    text = tables.decoded(data, name)
    return (deeplabcut.parse_csv if deeplabcut.is_table(text) else user_tables.parse_marks)(text, file)


MARK_READERS: dict[str, Callable[[AnnotationFile], list[Marks]]] = {
    ".csv": _read_table,
    ".h5": deeplabcut.read_hdf5,
    ".slp": sleap.read_slp,
    ".npz": tapvid.marks_of_arrays,
    ".pkl": tapvid.marks_of_pickle,
}
# For formats that span or hold their whole video. A reader checks what it cheaply can when it is called, and
# decodes video only when it is iterated.
READERS: dict[str, Callable[[AnnotationFile], Iterator[AnnotatedVideo]]] = {
    ".npz": tapvid.read_arrays,
    ".pkl": tapvid.read_pickle,
}


@dataclass(frozen=True)
class Benchmark:
    """Annotated videos, decoded afresh and one at a time whenever they are iterated."""

    files: list[AnnotationFile | Marks]

    def __iter__(self) -> Iterator[AnnotatedVideo]:
        for file in self.files:
            yield from _read(file)

    def without(self, videos: Collection[str]) -> "Benchmark":
        """Without the files for videos of these signatures, and the pickles that hold one of these names."""

        def is_among(file: AnnotationFile | Marks) -> bool:
            url = file.video if isinstance(file, Marks) else next(iter(file.videos), None)
            if isinstance(file, AnnotationFile) and _suffix(file) == ".pkl":
                return any(marks.name in videos for marks in tapvid.marks_of_pickle(file))
            with open_video(str(url)) as video:
                return video.signature in videos

        return Benchmark([file for file in self.files if not (videos and is_among(file))])

    def with_progress(self) -> Iterator[AnnotatedVideo]:
        """The same videos, under a bar that counts files: a pickle does not say how many videos it holds."""
        with progress("Scoring", len(self.files), "files") as advance:
            for file in self.files:
                for video in _read(file):
                    advance(0, video.name)
                    yield video
                advance()


def read_benchmark(url: storage.Url, first_frame: int = 0) -> Benchmark:
    """The annotations in a folder or project, those that match a glob of names, one file, or one video's."""
    files = _find(url, first_frame)
    whole = [file for file in files if _suffix(file) in READERS]
    for file in whole:
        _read(file)
    marked = _marks_of(
        [file for file in files if _suffix(file) not in READERS], {file.name for file in whole}
    )
    usable = [marks for marks in marked if marks.video]
    for marks in marked:
        # A project often has labels for recordings that are elsewhere. One's own table has no such excuse.
        if not marks.video and (marks.by is None or not (usable or whole)):
            raise marks.not_found()
        if not marks.video:
            say(f"{marks.not_found()} They are left out.")
    if not whole and not usable:
        raise UsageError(f"No point is marked in {storage.redact(url)}.")
    return Benchmark([*whole, *usable])


def read_marks(url: storage.Url, first_frame: int = 0, query_frame: int | None = None) -> list[Marks]:
    """The marks at the same places, whether or not their videos are found. See `AnnotationFile`."""
    files = [replace(file, query_frame=query_frame) for file in _find(url, first_frame)]
    if marked := _marks_of(files, set()):
        return marked
    raise UsageError(f"No point is marked in {storage.redact(url)}.")


def marks_for(video: str, marked: list[Marks]) -> Marks | None:
    """Those that were found to be this video's, or else those of a namesake that is lost or as large."""
    own = [marks for marks in marked if marks.video == video]
    own = own or [marks for marks in marked if marks.name == stem(video) and _may_be(marks.video, video)]
    if len(own) > 1:
        files = " and ".join(storage.redact(marks.file.url) for marks in own[:2])
        raise UsageError(
            f"The video {storage.redact(video)} is annotated twice, in {files}. Give one of them."
        )
    return own[0] if own else None


def _may_be(found: str | None, video: str) -> bool:
    return (
        found is None
        or (storage.info(found) or {}).get("size") == (storage.info(video) or {"size": -1})["size"]
    )


def _read(file: AnnotationFile | Marks) -> Iterator[AnnotatedVideo]:
    return iter([file.annotated()]) if isinstance(file, Marks) else READERS[_suffix(file)](file)


def _marks_of(files: list[AnnotationFile], taken: set[str]) -> list[Marks]:
    """Of several files for one video, a person's labels or one's own table count before a model's labels."""
    marked = [marks for file in files for marks in MARK_READERS.get(_suffix(file), _read_table)(file)]
    taken = taken | {marks.name for marks in marked if marks.by != "a model"}
    marked = [marks for marks in marked if marks.by != "a model" or marks.name not in taken]
    for by in ("a person", "a model"):
        if own := [np.unique(marks.frame) for marks in marked if marks.by == by]:
            note = " They may be wrong." if by == "a model" else ""
            if by == "a person" and any((np.diff(frames) == 1).sum() >= _TOO_MANY_BY_HAND for frames in own):
                note = " But so many consecutive frames were probably labelled by a model."
            where = f"{counted(sum(map(len, own)), 'frame')} of {counted(len(own), 'video')}"
            say(f"The labels on {where} are stored as {by}'s.{note}")
    return marked


def _find(url: storage.Url, first_frame: int) -> list[AnnotationFile]:
    found, shown, place = storage.info(url), storage.redact(url), storage.absolute(url)
    is_file = found is not None and found["type"] != "directory"
    if is_file and place.startswith(("http://", "https://")):  # its server need list nothing
        return [AnnotationFile(place, PurePosixPath(shown).stem, (), first_frame)]
    folder, _, pattern = (f"{place}/*" if found and not is_file else place).rpartition("/")
    entries = {name: entry for name, entry in storage.listing(folder or "/").items() if not is_hidden(name)}
    if (
        deeplabcut.STILLS in entries
        and pattern in ("*", "config.yaml")
        and (urls := deeplabcut.label_files(folder))
    ):
        return [AnnotationFile(each, PurePosixPath(each).stem) for each in urls]
    chosen = {pattern} if is_file else {name for name in entries if fnmatchcase(name, pattern)}
    if not entries and "*" in folder:
        raise UsageError(f"There is nothing at {shown}. A glob may have * only in its last part.")
    if not chosen and pattern != "*":
        raise UsageError(f"There is nothing at {shown}: no such file or folder.")
    videos = videos_by_stem(folder, entries)
    is_video = suffix(pattern) in VIDEO_SUFFIXES | TIFF_SUFFIXES
    names = [pattern] if is_file and not is_video else _annotation_names(entries, chosen, set(videos))
    if not names:
        raise UsageError(
            f"No annotations at {shown}. Give TAP-Vid pickles (.pkl), videos each with an .npz or .csv of "
            "the same name, a DeepLabCut project or its files, or SLEAP's .slp."
        )
    stems = {name: PurePosixPath(name).stem for name in names}
    return [
        AnnotationFile(f"{folder}/{n}", stems[n], tuple(videos.get(stems[n], ())), first_frame) for n in names
    ]


def _annotation_names(entries: Listing, chosen: set[str], videos: set[str]) -> list[str]:
    """The folder's annotations that are chosen themselves or, if none is, through their videos."""
    stems = {name: PurePosixPath(name).stem for name in entries}
    readable = [
        name
        for name in sorted(entries)
        if suffix(name) in READERS | MARK_READERS and not name.endswith(GEOMETRY_SUFFIXES)
        # HDF5 may hold anything, and DeepLabCut writes each table both ways.
        if suffix(name) != ".h5"
        or (deeplabcut.is_named_like_one(name) and f"{stems[name]}.csv" not in entries)
    ]
    wanted = set(map(stem, chosen))
    names = [name for name in readable if name in chosen]
    names = names or [name for name in readable if deeplabcut.video_name(stems[name]) in wanted]
    if any(suffix(name) == ".pkl" for name in names):  # Kinetics keeps the CSV that they were built from
        names = [name for name in names if suffix(name) == ".pkl" or stems[name] in videos]
    return names


def _suffix(file: AnnotationFile) -> str:
    return suffix(storage.redact(file.url))

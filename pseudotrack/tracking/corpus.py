"""`track` on many videos: the job of `label`, with Parquet files of every frame's tracks for its shards."""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pseudotrack import storage
from pseudotrack.configs.loading import load_recipe
from pseudotrack.configs.public import public_form
from pseudotrack.dataset.integrity import leave_out
from pseudotrack.dataset.plans import WITHDRAWN, Plan
from pseudotrack.dataset.records import Records
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.dataset.track_tables import TRACK_TABLES, TrackedVideo, schema
from pseudotrack.errors import StorageError, UsageError
from pseudotrack.media import names
from pseudotrack.pipeline.catalog import Catalog, Source, catalog
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.pipeline.identity import version_now
from pseudotrack.pipeline.inference import Teachers
from pseudotrack.pipeline.job import Videos, run_job
from pseudotrack.pipeline.keyframes import match_marks
from pseudotrack.pipeline.prepare import check_settings
from pseudotrack.pipeline.task import Reader, Task
from pseudotrack.pipeline.versions import UNSEEN, Snapshot
from pseudotrack.progress import timing
from pseudotrack.teachers.follower import Entries
from pseudotrack.teachers.pool import CheckedTeacher
from pseudotrack.tracking.corpus_video import FIRST_TRACKED, CorpusVideo, Opened
from pseudotrack.tracking.inputs import Points
from pseudotrack.tracking.query_files import marks_of_named_videos

_QUERIES_ENDINGS = (".queries.csv", ".queries.npy")
_NO_MARKS = "no queries: those that were given are for other videos"
_ROWS_IN_A_GROUP = 1 << 17
_SETTINGS = ("cluster.", "shards.videos", "queries.mask", "clips.image_fps", "geometry.depth_scale")


def track_many(
    videos: Videos,
    out: storage.Url,
    tracker: str,
    options: Mapping[str, Any],
    points: Points,
    *,
    own_files: bool = False,
    part: slice = np.s_[:],
    reseed: int | None = None,
    channel: int = 0,
    overrides: Sequence[str] = (),
    retry_failed: bool = False,
) -> dict[str, Any]:
    """Track into `out/tracks/*.parquet`, or resume. With `own_files`, queries beside a video come first."""
    for override in overrides:
        if not override.strip().startswith(_SETTINGS):
            raise UsageError(f"`track` does not use --set {override}. It accepts {', '.join(_SETTINGS)}.")
    if points.file:
        points = replace(points, file=storage.absolute(points.file))
    others = {key: value for key, value in options.items() if key != "weights"}
    teacher = {"name": tracker, "weights": options.get("weights"), "options": others}
    recipe = load_recipe({"teachers.pool": [teacher], "clips.channel": channel}, overrides)
    check_settings(recipe)
    task = Tracking(storage.absolute(out), recipe, points, own_files, part, reseed)
    return run_job(task, videos, retry_failed)


@dataclass(frozen=True)
class Tracking(Task):
    title, done, shards = "Tracking", "tracked", TRACK_TABLES

    points: Points
    own_files: bool  # a file of queries beside a video comes before `points`
    part: slice
    reseed: int | None
    named_episodes: bool = False

    def find(self, videos: list[storage.Url]) -> Catalog:
        file, frame = self.points.file, FIRST_TRACKED if self.points.frame is None else self.points.frame
        if not file:
            return catalog(videos, _queries_beside if self.own_files else None)
        marked = marks_of_named_videos(file, frame, self.points.first_frame)
        if marked is None:
            return catalog(videos, lambda *_: file)
        inputs = catalog(videos)
        own = match_marks(inputs.sources, marked, file)
        unmarked = [(each.name, _NO_MARKS) for place, each in enumerate(inputs.sources) if place not in own]
        sources = [inputs.sources[place].with_marks(marks) for place, marks in own.items()]
        return replace(inputs, sources=sources, skipped=[*inputs.skipped, *unmarked])

    def fitted(self, inputs: Catalog, stored: dict[str, Any] | None) -> Self:
        named = any(isinstance(source.episode, str) for source in inputs.sources)
        return replace(self, named_episodes=named or bool(stored and stored.get("named_episodes")))

    def video_threads(self, readers: int, lanes: int) -> int:
        """Each holds two windows, and already fetches one while the tracker has the other."""
        return max(readers, lanes) + 1

    def describe(self, teachers: Sequence[CheckedTeacher]) -> dict[str, Any]:
        points = {**asdict(self.points), "file": bool(self.points.file), "own_files": self.own_files}
        frames = f"{self.part.start or ''}:{'' if self.part.stop is None else self.part.stop}"
        choices = {
            "points": points,
            "frames": frames,
            "reseed": self.reseed,
            "named_episodes": self.named_episodes,
        }
        return super().describe(teachers) | {"task": "track", **public_form(choices)}

    def retire(self, plan: Plan, committed: Records) -> bool:
        """A source's rows are of one content: those of its earlier ones go."""
        latest, outdated = plan.by_source(), defaultdict[int, dict[str, str]](dict)
        for name, _, unit, *_ in plan.entries:
            is_replaced = latest[name].version is not None and latest[name].unit != unit
            if (
                is_replaced
                and unit in committed
                and committed[unit]["clips"]
                and name not in committed[unit]["skipped"]
            ):
                outdated[unit][name] = WITHDRAWN
        for unit, reasons in outdated.items():
            leave_out(self.url, unit, reasons, self.shards, "replaced")
        return bool(outdated)

    def process(self, source: Source, read: Reader, teachers: Teachers) -> UnitContent:
        video = CorpusVideo(source, self.recipe, self.points, self.part, read, teachers)
        (name,), opened, spool, seconds = teachers.trackers, video.opened, _Spool(), dict[str, float]()
        for entries in video.entries(self.reseed):
            with timing(seconds, "encode"):
                spool.add(entries)
        if read(_version, source) not in (opened.version, ""):
            raise VideoFailed(WITHDRAWN, suspect=False)
        seconds[f"track {self.stored_names.get(name, name)}"] = video.tracker_seconds
        row = {"source": source.file, "video": source.name, "frames": len(opened.times), **spool.counts()}
        tracked = TrackedVideo(row, b"", partial(self._tables, source, opened, spool))
        return UnitContent(0, [tracked], fingerprints={source.name: str(opened.identity)}, seconds=seconds)

    def _tables(self, source: Source, opened: Opened, spool: "_Spool") -> Iterator[pa.Table]:
        columns = schema(self.named_episodes)
        episode = (
            str(source.episode) if self.named_episodes and source.episode is not None else source.episode
        )
        for rows in spool.parts():
            points, frames = pa.array(rows["point"]), rows["frame"]
            values = {
                "source": pa.repeat(source.file, len(rows)),
                "episode": pa.repeat(pa.scalar(episode, columns.field("episode").type), len(rows)),
                "track": pa.array(opened.marks.names).take(points)
                if opened.marks
                else points.cast(pa.string()),
                "frame": opened.start + frames.astype(np.int64),
                "seconds": opened.times[frames],
            }
            yield pa.table(values | {name: rows[name] for name in columns.names[len(values) :]}, columns)


class _Spool:
    """A video's entries, in a temporary file until its unit is written."""

    _ROW = np.dtype(
        [("point", "i4"), ("frame", "i4"), ("visible", "?")]
        + [(name, "f4") for name in ("x", "y", "visibility", "confidence")]
    )

    def __init__(self) -> None:
        self._file, self._rows = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, entries: Entries) -> None:
        rows, tracks = np.empty(len(entries.frames), self._ROW), entries.tracks
        rows["point"], rows["frame"], rows["visible"] = entries.points, entries.frames, tracks.visible
        rows["x"], rows["y"] = tracks.xy.T
        rows["visibility"], rows["confidence"] = (
            tracks.visibility * tracks.valid,
            tracks.confidence * tracks.valid,
        )
        try:
            self._file.write(rows.tobytes())
            self._file.flush()
        except OSError as error:
            raise StorageError(
                f"Cannot write in {tempfile.gettempdir()} (TMPDIR): {error.strerror}."
            ) from None
        self._rows += len(rows)

    def counts(self) -> dict[str, int]:
        return {"rows": self._rows, "parts": -(-self._rows // _ROWS_IN_A_GROUP)}

    def parts(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        while data := self._file.read(_ROWS_IN_A_GROUP * self._ROW.itemsize):
            yield np.frombuffer(data, self._ROW)


def _version(source: Source) -> str:
    """Empty if it is not known."""
    return version_now(source, Snapshot()) or ""


def _queries_beside(source: Source, snapshot: Snapshot) -> str | None:
    if source.url.startswith("http") or source.size is not None:
        return None
    stem = (
        source.url.rpartition(".")[0]
        if names.suffix(source.url) and not source.version.is_sequence
        else source.url
    )
    with suppress(*UNSEEN):
        return next((stem + ending for ending in _QUERIES_ENDINGS if snapshot.has_file(stem + ending)), None)
    return None

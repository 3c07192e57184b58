"""LeRobot's datasets, in which each episode of each camera is one video. Only `meta/` is read."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import pyarrow as pa

from pseudotrack import storage
from pseudotrack.dataset.index import read_parquet
from pseudotrack.errors import UsageError
from pseudotrack.pipeline.source import Source, Span
from pseudotrack.pipeline.versions import Snapshot

INFO = "meta/info.json"
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")
_VIDEO = re.compile(r"(.+)/videos/[^/]+/[^/]+/(file-|episode_)\d+\.\w+")


def as_episodes(sources: list[Source]) -> list[Source]:
    """For what was found in a part of a dataset, such as one camera's folder: each file's episodes."""

    @cache
    def by_file(root: str) -> dict[str, list[tuple[int, Span | None]]]:
        files = defaultdict(list)
        with suppress(PermissionError):  # which is above what the user has named
            for url, number, span in episodes(root) or ():
                files[url].append((number, span))
        return files

    def parts(source: Source) -> list[Source]:
        inside = source.episode is None and _VIDEO.fullmatch(source.url)
        own = by_file(inside[1]).get(source.url) if inside else None
        return [source.as_episode(*each) for each in own] if own else [source]

    return [part for source in sources for part in parts(source)]


def episodes(folder: str) -> list[tuple[str, int, Span | None]] | None:
    """Each one's file, number and place in that file. None unless it is a LeRobot dataset with videos."""
    try:
        info = json.loads(storage.read_bytes(f"{folder}/{INFO}"))
        version, template = str(info["codebase_version"]), info["video_path"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if not template:
        return None
    try:
        found = _version_3(folder) if version.startswith("v3") else _version_2(folder, info)
        return [
            (f"{folder}/{_filled(template, values)}", values["episode_index"], span) for values, span in found
        ]
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise UsageError(
            f"Cannot read the episodes in {storage.redact(folder)}/meta, of LeRobot {version}: "
            f"{type(error).__name__}: {storage.redact(str(error))}"
        ) from None


def _version_2(folder: str, info: dict[str, Any]) -> Iterator[tuple[dict[str, Any], None]]:
    """One file for each episode."""
    cameras = [name for name, feature in info["features"].items() if feature["dtype"] == "video"]
    for line in storage.read_bytes(f"{folder}/meta/episodes.jsonl").splitlines():
        if line.strip():
            number = int(json.loads(line)["episode_index"])
            place = {"episode_index": number, "episode_chunk": number // info.get("chunks_size", 1000)}
            yield from ((place | {"video_key": camera}, None) for camera in cameras)


def _version_3(folder: str) -> Iterator[tuple[dict[str, Any], Span]]:
    """By `length`, since some datasets' `to_timestamp` is the last frame's time and others' the next's."""
    files = [url for url, _ in Snapshot().tree(f"{folder}/meta/episodes") if url.endswith(".parquet")]
    if not files:
        raise FileNotFoundError("there is no episodes/*/*.parquet")
    for table in map(read_parquet, files):
        columns = [name for name in table.column_names if name.startswith("videos/")]
        cameras = [
            found[1] for name in columns if (found := re.fullmatch("videos/(.+)/from_timestamp", name))
        ]
        for row in table.select(["episode_index", "length", *columns]).to_pylist():
            for camera in cameras:
                place = {name: row[f"videos/{camera}/{name}"] for name in ("chunk_index", "file_index")}
                span = Span(float(row[f"videos/{camera}/from_timestamp"]), count=int(row["length"]))
                yield place | {"episode_index": int(row["episode_index"]), "video_key": camera}, span


def _filled(template: str, values: dict[str, Any]) -> str:
    """Not by `str.format`, with which a data file could reach into objects."""
    path = _PLACEHOLDER.sub(lambda found: format(values[found[1]], found[2] or ""), template)
    if ".." in path.split("/"):
        raise ValueError(f"{path} lies outside the dataset")
    return path

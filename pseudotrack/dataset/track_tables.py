"""The shards of `track` on many videos: Parquet files with a row for each track and frame.

As in a tar, a manifest inside the file lets it be checked, and its record rebuilt, from the file alone.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pseudotrack import storage
from pseudotrack.dataset.commit import measure
from pseudotrack.dataset.shard import (
    DamagedShard,
    EncodedClip,
    ShardFormat,
    UnitContent,
    manifest_of,
    record_of,
)

_MANIFEST = b"pseudotrack"


def schema(named_episodes: bool) -> pa.Schema:
    return pa.schema(
        {
            "source": pa.string(),
            "episode": pa.string() if named_episodes else pa.int64(),
            "track": pa.string(),
            "frame": pa.int64(),
            "seconds": pa.float64(),
            **dict.fromkeys(["x", "y"], pa.float32()),
            "visible": pa.bool_(),
            **dict.fromkeys(["visibility", "confidence"], pa.float32()),
        }
    )


@dataclass(frozen=True)
class TrackedVideo(EncodedClip):
    """It stands where a dataset has a clip. Its rows come as `row["parts"]` tables, one at a time."""

    tables: Callable[[], Iterator[pa.Table]]


class TrackTables(ShardFormat):
    folder, suffix = "tracks", ".parquet"

    def write(self, url: str, content: UnitContent, create_only: bool) -> dict[str, Any] | None:
        if not content.clips:
            return record_of(content, b"")
        tables = (
            table for video in content.clips if isinstance(video, TrackedVideo) for table in video.tables()
        )
        first = next(tables)
        try:
            with storage.staged(storage.join(url, self.name(content.unit)), create_only) as path:
                options = {
                    "compression": "zstd",
                    "use_dictionary": ["source", "episode", "track", "frame", "seconds"],
                }
                with pq.ParquetWriter(
                    path, first.schema.remove_metadata(), write_page_checksum=True, **options
                ) as file:
                    for table in chain([first], tables):
                        file.write_table(table, row_group_size=len(table))
                    file.add_key_value_metadata({_MANIFEST: json.dumps(manifest_of(content))})
                return _record(content, str(path))
        except FileExistsError:
            return None

    def read(self, url: str, unit: int) -> UnitContent:
        name = storage.join(url, self.name(unit))
        try:
            with storage.open_ranged(name) as file:
                manifest = json.loads(_parquet(file).metadata.metadata[_MANIFEST])
            rows = manifest.pop("rows")
            content = UnitContent(**manifest)
            for row, end in zip(rows, accumulate(row["parts"] for row in rows), strict=True):
                content.clips.append(
                    video := TrackedVideo(row, b"", partial(_parts, name, end - row["parts"], end))
                )
                if content.unit != unit or sum(map(len, video.tables())) != row["rows"]:
                    raise ValueError
        except (FileNotFoundError, PermissionError):
            raise
        except (OSError, ValueError, KeyError, TypeError, IndexError, pa.ArrowException):
            raise DamagedShard("it does not match the manifest inside it") from None
        return content

    def record(self, url: str, content: UnitContent) -> dict[str, Any]:
        return _record(content, storage.join(url, self.name(content.unit)))


TRACK_TABLES = TrackTables()


def _record(content: UnitContent, file: str) -> dict[str, Any]:
    size, sha256 = measure(file)
    return record_of(content, b"") | {"size": size, "sha256": sha256}


def _parquet(file: Any) -> pq.ParquetFile:
    # Without Arrow's threads, which abort the process if they hold our file while Python exits.
    return pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)


def _parts(name: str, first: int, end: int) -> Iterator[pa.Table]:
    with storage.open_ranged(name) as file:
        parquet = _parquet(file)
        for group in range(first, end):
            yield parquet.read_row_group(group, use_threads=False)

"""Lists of videos: one path a line, CSV or Parquet. The videos themselves are not opened."""

import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import repeat

import pyarrow as pa
import pyarrow.parquet as pq

from pseudotrack import storage, tables
from pseudotrack.errors import UsageError
from pseudotrack.media.names import VIDEO_SUFFIXES, suffix
from pseudotrack.pipeline.catalog.folders import add_folder, companions, exists
from pseudotrack.pipeline.source import Catalog, Span
from pseudotrack.pipeline.versions import UNKNOWN, Version

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".parquet")

# A column called `video` often holds only a title or an id, so those that surely hold a path come first.
_PATH_NAMES = "video_path file_path url video_url content_url uri video_file file_name file video source"
_PATH_NAMES += " paths urls files videos clips"
_PATH = {"path": _PATH_NAMES.split()}
_EXTRAS = {"mask": ["mask_path"], "geometry": ["geometry_path"], "size": [], "etag": []}
_EXTRAS |= {
    "episode": ["episode_index", "episode_id"],
    "start": ["start_time", "start_seconds", "from_timestamp"],
}
_EXTRAS |= {"end": ["end_time", "end_seconds", "to_timestamp"]}
_SEPARATOR = re.compile("[,;\t]")

Row = tuple[str, ...]  # a video and its `_EXTRAS`


def add_list(url: str, found: Catalog) -> None:
    folder = url.rpartition("/")[0] if storage.is_local(url) else url.partition("?")[0].rpartition("/")[0]
    is_parquet = suffix(storage.redact(url)) == ".parquet"
    stores = set()
    for video, mask, geometry, size, etag, *part in (
        _parquet_rows(url) if is_parquet else _text_rows(url, folder)
    ):
        if not video:
            continue
        video, before = _resolve(video, folder), len(found.sources)
        extras = _resolve(mask, folder) if mask else None, _resolve(geometry, folder) if geometry else None
        if video.startswith("/"):
            _add_local(video, *extras, found)
        else:
            if (store := video.partition("://")[0]) not in stores:
                stores.add(store)
                storage.filesystem(video)  # a missing package is one message now, not a reason for each video
            found.add(video, Version.hashed(size, etag) if etag and store == "s3" else UNKNOWN, *extras)
        if any(part):
            episode = _episode(part[0])
            span = _span(part[1], part[2], f"{storage.redact(url)}, at {storage.redact(video)}")
            found.sources[before:] = [source.as_episode(episode, span) for source in found.sources[before:]]


def _episode(cell: str) -> int | str | None:
    """A spreadsheet may have made `3.0` of 3."""
    return int(cell.partition(".")[0]) if re.fullmatch(r"[0-9]{1,18}(\.0+)?", cell) else cell or None


def _span(start: str, end: str, where: str) -> Span | None:
    if not start and not end:
        return None
    span = Span(_seconds(start or "0", where), _seconds(end, where) if end else None)
    if span.end is not None and span.end <= span.start:
        raise UsageError(f"{where}: the end, {end}, must come after the start, {start or 0}.")
    return span


def _seconds(cell: str, where: str) -> float:
    """`75.5`, `75,5` or `1:15.5`."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d\d?)?", cell):
        raise UsageError(
            f"{where}: start and end are in seconds from the first frame, which {cell!r} is not."
        )
    return sum(float(part) * 60**power for power, part in enumerate(cell.replace(",", ".").split(":")[::-1]))


def _add_local(listed: str, mask: str | None, geometry: str | None, found: Catalog) -> None:
    # A Mac and a spreadsheet may spell one accented name with different code points.
    spellings = [] if listed.isascii() else [unicodedata.normalize(form, listed) for form in ("NFC", "NFD")]
    path = next(filter(exists, [listed, *spellings]), None)
    if path is None:
        found.skip(listed, "not found")
    elif stat.S_ISDIR((status := os.stat(path)).st_mode):  # noqa: PTH116, a Path costs too much for a million
        inside = Catalog()
        add_folder(path, inside)
        found.skipped += inside.skipped
        for each in inside.sources:
            found.sources.append(replace(each, mask=mask or each.mask, geometry=geometry or each.geometry))
        if not inside.sources:
            found.skip(path, "not a video: a folder without videos")
    else:
        beside = companions(path)
        found.add(path, Version.local(status), mask or beside[0], geometry or beside[1])


def _resolve(entry: str, folder: str) -> str:
    """Relative paths start at the list's folder, and may be written as on Windows."""
    if "://" in entry and not entry.startswith("file://"):
        return entry
    path = posixpath.expanduser(entry.removeprefix("file://").replace("\\", "/"))
    if path.startswith("/"):
        return posixpath.normpath(path)
    store, mark, inside = folder.rpartition("://")
    return store + mark + posixpath.normpath(f"{inside}/{path}")


def _text_rows(url: str, folder: str) -> Iterable[Row]:
    text, name = tables.read_text(url), storage.redact(url)
    # Rows above a header are titles. Without a header every row is a video, or is listed as not found.
    first = next(filter(None, map(str.strip, text.splitlines())), "")
    if not (first and "://" not in first and exists(_resolve(first, folder))):
        with suppress(tables.NoHeader):
            return _rows(tables.parse_table(text, name, _PATH, _EXTRAS).columns)
    return _rows({"path": _lines(text, name, folder)})


def _rows(columns: Mapping[str, Iterable[str]]) -> Iterator[Row]:
    return zip(columns["path"], *(columns.get(name, repeat("")) for name in _EXTRAS), strict=False)


def _lines(text: str, name: str, folder: str) -> Iterator[str]:
    """Without a header, each line is one path."""
    for number, padded in enumerate(text.splitlines(), 1):
        line = padded.strip().rstrip(",;").strip()
        is_comment = line.startswith("# ") or (line.startswith("#") and suffix(line) not in VIDEO_SUFFIXES)
        if is_comment and not exists(_resolve(line, folder)):
            continue
        if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" and line[0] not in line[1:-1]:
            line = line[1:-1]
        elif _SEPARATOR.search(line) and _has_columns(line):
            raise UsageError(
                f"{name}, line {number} has several columns. Name the videos' one `path` in a header."
            )
        yield line


def _has_columns(line: str) -> bool:
    """A name may hold commas, but not after a video's extension, nor between a row number and the rest."""
    *cells, last = (cell.strip('" ') for cell in _SEPARATOR.split(line.partition("?")[0]))
    return any(suffix(cell) in VIDEO_SUFFIXES or cell.isdigit() for cell in cells) or (
        bool(cells) and "://" in last
    )


def _parquet_rows(url: str) -> Iterator[Row]:
    name = storage.redact(url)
    try:
        with storage.open_ranged(url) as file:
            # Without Arrow's threads, which abort the process if they hold our file while Python exits.
            parquet = pq.ParquetFile(file, pre_buffer=False)
            header = parquet.schema_arrow.names
            places = tables.find_columns(header, _PATH | _EXTRAS, name)
            if "path" not in places:
                raise UsageError(f"{name} needs a column called path or url. It has {', '.join(header)}.")
            if "etag" not in places:
                places.pop("size", None)  # which may then be anything, such as a pair of sides
            columns = {key: header[place] for key, place in places.items()}
            for batch in parquet.iter_batches(columns=list(columns.values()), use_threads=False):
                yield from _rows({key: _as_text(batch[name]) for key, name in columns.items()})
    except (pa.ArrowException, OSError) as error:
        raise UsageError(storage.redact(f"Cannot read the list {url}: {error}")) from None


def _as_text(column: pa.Array) -> list[str]:
    return column.cast(pa.string()).fill_null("").to_pylist()

"""What is committed. The records are the truth; `summaries.json` only saves reading them one by one."""

import json
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.shard import video_name

Records = dict[int, dict[str, Any]]


def read_record(url: str, unit: int) -> dict[str, Any] | None:
    """None if it is missing or unreadable: the unit is then not committed."""
    try:
        record = json.loads(storage.read_bytes(storage.join(url, layout.record_name(unit))))
    except (FileNotFoundError, ValueError):
        return None
    return (
        record if isinstance(record, dict) and {"sha256", "rows", "fingerprints"} <= record.keys() else None
    )


def read_records(url: str, units: Iterable[int]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The readable ones among these. They come as a stream, since all of them hold the whole index."""
    units = list(units)
    with ThreadPoolExecutor(storage.CONCURRENT_REQUESTS) as pool:
        records = (map if storage.is_local(url) else pool.map)(partial(read_record, url), units)
        yield from ((unit, record) for unit, record in zip(units, records, strict=True) if record)


def read_summaries(url: str, with_members: bool = False) -> Records:
    """Every committed unit's record without what grows with its videos, in order.

    What release 0.2.0 saved lacks the checksum of the `members`, for which the records are read again.
    """
    stamps = layout.numbered_files(url, layout.RECORDS, ".json")
    try:
        saved = json.loads(storage.read_bytes(storage.join(url, layout.SUMMARIES)))
    except (FileNotFoundError, ValueError):
        saved = {}
    summaries = {unit: saved[str(unit)] for unit in stamps if str(unit) in saved}
    summaries = {unit: each for unit, each in summaries.items() if each["stamp"] == stamps[unit]}
    summaries = {unit: each for unit, each in summaries.items() if "members" in each or not with_members}
    for unit, record in read_records(url, stamps.keys() - summaries.keys()):
        summaries[unit] = {**record, "stamp": stamps[unit], "members": checksum(members(record))}
        del summaries[unit]["rows"], summaries[unit]["fingerprints"]
    return dict(sorted(summaries.items()))


def members(record: dict[str, Any]) -> set[str]:
    """The names of all the videos that the unit had."""
    return {*record["fingerprints"], *record["skipped"], *map(video_name, record["rows"])}


def checksum(names: Iterable[str]) -> int:
    return zlib.crc32("\0".join(sorted(names)).encode())


def save_summaries(url: str, summaries: Records) -> None:
    storage.write_bytes(storage.join(url, layout.SUMMARIES), json.dumps(summaries).encode())

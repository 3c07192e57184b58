"""What is committed. The records are the truth; `summaries.json` only saves reading them one by one."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout

Records = dict[int, dict[str, Any]]

_CONCURRENT_REQUESTS = 32


def read_records(url: str, units: Iterable[int]) -> Records:
    """Whole records. One that is missing or unreadable is left out: its unit is then not committed."""

    def read(unit: int) -> dict[str, Any] | None:
        try:
            record = json.loads(storage.read_bytes(storage.join(url, layout.record_name(unit))))
        except (FileNotFoundError, ValueError):
            return None
        return (
            record
            if isinstance(record, dict) and {"sha256", "rows", "fingerprints"} <= record.keys()
            else None
        )

    units = list(units)
    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
        records = map(read, units) if storage.is_local(url) else pool.map(read, units)
        return {unit: record for unit, record in zip(units, records, strict=True) if record}


def read_summaries(url: str) -> Records:
    """Every committed unit's record without what grows with its videos, in order."""
    stamps = layout.numbered_files(url, layout.RECORDS, ".json")
    try:
        saved = json.loads(storage.read_bytes(storage.join(url, layout.SUMMARIES)))
    except (FileNotFoundError, ValueError):
        saved = {}
    summaries = {unit: saved[str(unit)] for unit in stamps if str(unit) in saved}
    summaries = {unit: summary for unit, summary in summaries.items() if summary["stamp"] == stamps[unit]}
    for unit, record in read_records(url, stamps.keys() - summaries.keys()).items():
        del record["rows"], record["fingerprints"]
        summaries[unit] = {**record, "stamp": stamps[unit]}
    return dict(sorted(summaries.items()))


def save_summaries(url: str, summaries: Records) -> None:
    storage.write_bytes(storage.join(url, layout.SUMMARIES), json.dumps(summaries).encode())

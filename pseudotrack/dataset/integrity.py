"""Finding shards that are not what was committed, and putting a dataset in order before work resumes."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout, shard
from pseudotrack.dataset.commit import adopt, restamp, set_aside
from pseudotrack.dataset.records import Records, read_record, read_summaries
from pseudotrack.errors import StorageError
from pseudotrack.progress import progress, say

_SHARDS_AT_ONCE = 4


def verify(url: storage.Url) -> dict[str, Any]:
    """Read every shard in full and compare it with its record or, lacking one, its own manifest."""
    layout.read_description(url)
    url = storage.absolute(url)
    recorded = {unit: summary for unit, summary in read_summaries(url).items() if summary["clips"]}
    units = sorted(recorded.keys() | layout.numbered_files(url, layout.SHARDS, ".tar").keys())
    damaged = []
    with progress("Verifying", len(units), "shards") as advance, ThreadPoolExecutor(_SHARDS_AT_ONCE) as pool:
        faults = pool.map(lambda unit: _fault(url, unit, recorded.get(unit)), units)
        for unit, fault in zip(units, faults, strict=True):
            advance()
            if fault:
                damaged.append({"shard": layout.shard_name(unit), "reason": fault})
                # Bit rot changes no stamp, so the next `label` needs telling. A read-only copy has no next.
                with suppress(StorageError):
                    storage.write_bytes(_mark(url, unit), fault.encode())
    return {"ok": not damaged, "shards": len(units), "damaged": damaged}


def recover(url: str) -> Records:
    """Adopt tars that lack a record and set damaged ones aside. Returns what is then committed.

    Only shards whose stamp has changed, or that `verify` has marked, are read.
    """
    # Records first: a shard that another driver commits meanwhile then looks unrecorded, not lost.
    summaries = read_summaries(url)
    stamps = layout.numbered_files(url, layout.SHARDS, ".tar")
    marked = layout.numbered_files(url, layout.DAMAGED, ".txt")
    recorded = {unit: summary for unit, summary in summaries.items() if summary["clips"]}
    unrecorded = stamps.keys() - recorded.keys()
    doubtful = [
        unit
        for unit, summary in recorded.items()
        if unit in marked or summary["shard_stamp"] != stamps.get(unit)
    ]
    unreadable = layout.numbered_files(url, layout.RECORDS, ".json").keys() - summaries.keys()
    for unit in unreadable:
        if not read_record(url, unit):  # rather than just written by another driver
            storage.remove(storage.join(url, layout.record_name(unit)))
    for unit in unrecorded:
        adopt(url, unit)
    with progress("Checking changed shards", len(doubtful), "shards") as advance:
        for unit in doubtful:
            if fault := _fault(url, unit, recorded[unit]):
                say(f"Redoing {layout.shard_name(unit)}: {fault}.")
                set_aside(url, unit)
            else:
                restamp(url, unit)
            advance()
    for unit in marked:
        storage.remove(_mark(url, unit))
    return read_summaries(url) if unrecorded or doubtful else summaries


def _fault(url: str, unit: int, summary: dict[str, Any] | None) -> str | None:
    try:
        tar = storage.read_bytes(storage.join(url, layout.shard_name(unit)))
        if summary is None:
            shard.unpack(tar, unit)
            return None
    except FileNotFoundError:
        return "it is missing"
    except shard.DamagedShard as error:
        return str(error)
    if len(tar) != summary["size"]:
        return f"it has {len(tar)} bytes instead of {summary['size']}"
    return None if hashlib.sha256(tar).hexdigest() == summary["sha256"] else "its content was altered"


def _mark(url: str, unit: int) -> str:
    return storage.join(url, layout.DAMAGED, f"{unit:06d}.txt")

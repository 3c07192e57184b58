"""Committing a unit: publish its shard, then its record. Both are create-only, so the first attempt wins."""

import hashlib
import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.records import read_record
from pseudotrack.dataset.shard import TARS, DamagedShard, ShardFormat, UnitContent
from pseudotrack.progress import timing

_CHUNK = 64 << 20


def is_committed(url: str, unit: int) -> bool:
    return storage.info(storage.join(url, layout.record_name(unit))) is not None


def commit(url: str, content: UnitContent, shards: ShardFormat = TARS) -> None:
    """Safe to repeat, from any process and at any later time."""
    unit = content.unit
    if is_committed(url, unit):
        return
    with timing(content.seconds, "upload"):
        record = shards.write(url, content, create_only=True)
    if record is None:  # an earlier attempt's shard is there
        try:
            record = shards.record(url, shards.read(url, unit))
        except (FileNotFoundError, DamagedShard) as error:
            if isinstance(error, DamagedShard):
                set_aside(url, unit, shards)
            commit(url, content, shards)
            return
    if not storage.publish(storage.join(url, layout.record_name(unit)), _stamped(url, unit, record, shards)):
        winner = read_record(url, unit)
        # An attempt without clips came first, so the unit's videos may be in another unit by now.
        if record["clips"] and winner and not winner["clips"]:
            keep_copy(url, shards.name(unit), "late")
            storage.remove(storage.join(url, shards.name(unit)))


def replace_record(url: str, unit: int, record: dict[str, Any], shards: ShardFormat) -> None:
    storage.write_bytes(storage.join(url, layout.record_name(unit)), _stamped(url, unit, record, shards))


def set_aside(url: str, unit: int, shards: ShardFormat) -> None:
    """Make a unit pending again. Its shard is kept, since its videos may be gone, and so is its record."""
    keep_copy(url, shards.name(unit), "damaged")
    keep_record(url, unit, read_record(url, unit))
    storage.remove(storage.join(url, shards.name(unit)))
    storage.remove(storage.join(url, layout.record_name(unit)))


def keep_copy(url: str, name: str, why: str) -> None:
    """Named by its content, so that it takes the place of no other."""
    file = storage.join(url, name)
    if storage.info(file):
        copy = f"{name.rpartition('/')[2]}.{measure(file)[1][:8]}.{why}"
        with storage.staged(storage.join(url, layout.DAMAGED, copy)) as path, path.open("wb") as kept:
            kept.writelines(_chunks(file))


def keep_record(url: str, unit: int, record: dict[str, Any] | None) -> None:
    """It vouches for the shard, should that come back from a backup."""
    if record and record["clips"]:
        storage.write_bytes(_kept_record(url, unit, record["sha256"]), json.dumps(record).encode())


def was_committed(url: str, unit: int, sha256: str) -> bool:
    return storage.info(_kept_record(url, unit, sha256)) is not None


def measure(file: str) -> tuple[int, str]:
    """Its size and SHA-256."""
    size, digest = 0, hashlib.sha256()
    for chunk in _chunks(file):
        size += len(chunk)
        digest.update(chunk)
    return size, digest.hexdigest()


def _chunks(file: str) -> Iterator[bytes]:
    for start in count(0, _CHUNK):
        yield (chunk := storage.read_bytes(file, start, start + _CHUNK))
        if len(chunk) < _CHUNK:
            return


def _kept_record(url: str, unit: int, sha256: str) -> str:
    return storage.join(url, layout.DAMAGED, f"{unit:06d}.{sha256[:16]}.json")


def _stamped(url: str, unit: int, record: dict[str, Any], shards: ShardFormat) -> bytes:
    """The record keeps the shard's stamp, so that a listing shows whether it was touched afterwards."""
    entry = storage.info(storage.join(url, shards.name(unit))) if record["clips"] else None
    return json.dumps({**record, "shard_stamp": entry and storage.stamp(entry)}).encode()

"""Committing a unit: publish its tar, then its record. Both are create-only, so the first attempt wins."""

import json
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout, shard
from pseudotrack.dataset.records import read_record
from pseudotrack.dataset.shard import DamagedShard, UnitContent
from pseudotrack.progress import timing


def is_committed(url: str, unit: int) -> bool:
    return storage.info(storage.join(url, layout.record_name(unit))) is not None


def commit(url: str, content: UnitContent) -> None:
    """Safe to repeat, from any process and at any later time."""
    if is_committed(url, content.unit):
        return
    if not content.clips:
        storage.publish(
            storage.join(url, layout.record_name(content.unit)), _json(shard.record_of(content, b""))
        )
        return
    with timing(content.seconds, "upload"):
        tar = shard.pack(content)
        first = storage.publish(storage.join(url, layout.shard_name(content.unit)), tar)
    if first:
        _record_tar(url, content, tar)
    elif not adopt(url, content.unit):
        commit(url, content)


def adopt(url: str, unit: int) -> bool:
    """Write the record of a tar that was published without one. A damaged tar is set aside instead."""
    try:
        tar = storage.read_bytes(storage.join(url, layout.shard_name(unit)))
        _record_tar(url, shard.unpack(tar, unit), tar)
    except FileNotFoundError:
        return False
    except DamagedShard:
        set_aside(url, unit)
        return False
    return True


def restamp(url: str, unit: int) -> None:
    """After a shard with a new date has turned out whole."""
    if record := read_record(url, unit):
        storage.write_bytes(storage.join(url, layout.record_name(unit)), _stamped(url, unit, record))


def set_aside(url: str, unit: int) -> None:
    """Make a unit pending again. What is left of its tar is kept, since its videos may be gone by now."""
    tar = storage.join(url, layout.shard_name(unit))
    if storage.info(tar):
        storage.write_bytes(
            storage.join(url, layout.DAMAGED, f"{unit:06d}.tar.damaged"), storage.read_bytes(tar)
        )
    storage.remove(tar)
    storage.remove(storage.join(url, layout.record_name(unit)))


def _record_tar(url: str, content: UnitContent, tar: bytes) -> None:
    unit = content.unit
    record = _stamped(url, unit, shard.record_of(content, tar))
    if not storage.publish(storage.join(url, layout.record_name(unit)), record):
        winner = read_record(url, unit)
        # An attempt without clips came first, so the unit's videos may be in another unit by now.
        if winner and not winner["clips"]:
            storage.remove(storage.join(url, layout.shard_name(unit)))


def _stamped(url: str, unit: int, record: dict[str, Any]) -> bytes:
    """The record keeps the tar's stamp, so that a listing shows whether it was touched afterwards."""
    entry = storage.info(storage.join(url, layout.shard_name(unit)))
    return _json({**record, "shard_stamp": entry and storage.stamp(entry)})


def _json(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode()

"""Committing a unit: publish its tar create-only, then write its record. The first tar wins."""

import json
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout, shard
from pseudotrack.dataset.shard import DamagedShard, UnitContent


def is_committed(url: str, unit: int) -> bool:
    return storage.info(storage.join(url, layout.record_name(unit))) is not None


def commit(url: str, content: UnitContent) -> None:
    """Safe to repeat, from any process and at any later time."""
    if not content.clips:
        # Create-only, so that it never hides a tar. A tar that comes later overrules it.
        record = json.dumps(shard.record_of(content, b"")).encode()
        storage.publish(storage.join(url, layout.record_name(content.unit)), record)
        return
    tar = shard.pack(content)
    if storage.publish(storage.join(url, layout.shard_name(content.unit)), tar):
        write_record(url, content.unit, shard.record_of(content, tar))
    elif not is_committed(url, content.unit) and not adopt(url, content.unit):
        commit(url, content)


def adopt(url: str, unit: int) -> bool:
    """Write the record of a tar that was published without one. A damaged tar is set aside instead."""
    tar = storage.read_bytes(storage.join(url, layout.shard_name(unit)))
    try:
        content = shard.unpack(tar, unit)
    except DamagedShard:
        set_aside(url, unit)
        return False
    write_record(url, unit, shard.record_of(content, tar))
    return True


def write_record(url: str, unit: int, record: dict[str, Any]) -> None:
    """The record keeps the tar's stamp, so that a listing shows whether it was touched afterwards."""
    entry = storage.info(storage.join(url, layout.shard_name(unit)))
    stamped = {**record, "shard_stamp": entry and storage.stamp(entry)}
    storage.write_bytes(storage.join(url, layout.record_name(unit)), json.dumps(stamped).encode())


def set_aside(url: str, unit: int) -> None:
    """Make a unit pending again. What is left of its tar is kept, since its videos may be gone by now."""
    tar = storage.join(url, layout.shard_name(unit))
    if storage.info(tar):
        storage.write_bytes(
            storage.join(url, layout.DAMAGED, f"{unit:06d}.tar.damaged"), storage.read_bytes(tar)
        )
    storage.remove(tar)
    storage.remove(storage.join(url, layout.record_name(unit)))

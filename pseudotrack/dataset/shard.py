"""One unit's tar file, which carries all that its record needs.

The manifest sits in a pax global header, where `git archive` puts its commit: every tar reader skips it.
"""

import hashlib
import io
import json
import tarfile
import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.errors import PseudotrackError

_FINDINGS = ("skipped", "drops", "fingerprints")
_END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)


class DamagedShard(PseudotrackError):
    """A shard's bytes are not the ones that were committed."""


@dataclass(frozen=True)
class EncodedClip:
    row: dict[str, Any]  # its line of the index, less its place in a shard
    data: bytes


@dataclass
class UnitContent:
    """All that a unit produced, or one of its videos."""

    unit: int
    clips: list[EncodedClip] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # source -> reason
    drops: dict[str, int] = field(default_factory=dict)  # reason -> clips
    fingerprints: dict[str, str | None] = field(default_factory=dict)  # each done video's identity
    # Times are not in the tar, which is repeatable.
    seconds: dict[str, float] = field(default_factory=dict)  # of work, by stage
    pace: dict[str, float] = field(default_factory=dict)  # of the actor's time, by what it was waiting for

    def add(self, video: "UnitContent") -> None:
        self.clips += video.clips
        self.fingerprints |= video.fingerprints
        self.drops = dict(Counter(self.drops) + Counter(video.drops))
        self.seconds = dict(Counter(self.seconds) + Counter(video.seconds))

    def leave_out(self, reasons: dict[str, str]) -> None:
        self.clips = [clip for clip in self.clips if video_name(clip.row) not in reasons]
        self.fingerprints = {name: mark for name, mark in self.fingerprints.items() if name not in reasons}
        self.skipped |= reasons


def video_name(row: dict[str, Any]) -> str:
    """What the plan calls a clip's video. That is its `source`, unless it is a part of that file."""
    return row.get("video", row["source"])


class ShardFormat:
    """Where a unit's file lies, and how it is written and read. This one is a dataset's tar."""

    folder, suffix = layout.SHARDS, ".tar"

    def name(self, unit: int) -> str:
        return f"{self.folder}/{unit:06d}{self.suffix}"

    def stamps(self, url: str) -> dict[int, str]:
        return layout.numbered_files(url, self.folder, self.suffix)

    def write(self, url: str, content: UnitContent, create_only: bool) -> dict[str, Any] | None:
        """The unit's record, or None if a file was in the way. A unit without clips has no file."""
        tar, file = pack(content) if content.clips else b"", storage.join(url, self.name(content.unit))
        if tar and not create_only:
            storage.write_bytes(file, tar)
        elif tar and not storage.publish(file, tar):
            return None
        return record_of(content, tar)

    def read(self, url: str, unit: int) -> UnitContent:
        """Raises `DamagedShard` unless the file agrees with the manifest inside it."""
        return unpack(storage.read_bytes(storage.join(url, self.name(unit))), unit)

    def record(self, url: str, content: UnitContent) -> dict[str, Any]:
        """Of what `read` gave."""
        return record_of(content, pack(content))


TARS = ShardFormat()


def manifest_of(content: UnitContent) -> dict[str, Any]:
    rows = [clip.row for clip in content.clips]
    return {"unit": content.unit, **{name: getattr(content, name) for name in _FINDINGS}, "rows": rows}


def pack(content: UnitContent) -> bytes:
    header = tarfile.TarInfo.create_pax_global_header({"comment": json.dumps(manifest_of(content))})
    return b"".join([header, *(clip.data for clip in content.clips), _END_OF_ARCHIVE])


def unpack(data: bytes, unit: int) -> UnitContent:
    """The content of a tar that is exactly what `pack` makes of it."""
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
            manifest = json.loads(tar.pax_headers["comment"])
        content = UnitContent(unit, [], **{name: manifest[name] for name in _FINDINGS})
        for row, offset in zip(manifest["rows"], _offsets(manifest["rows"], len(data)), strict=True):
            content.clips.append(EncodedClip(row, data[offset : offset + row["size"]]))
        whole = all(zlib.crc32(clip.data) == clip.row["crc32"] for clip in content.clips)
    except (tarfile.TarError, KeyError, ValueError, TypeError):
        whole = False
    if not whole or pack(content) != data:
        raise DamagedShard("it does not match the manifest inside it")
    return content


def record_of(content: UnitContent, tar: bytes) -> dict[str, Any]:
    """The unit's record. Pass no bytes for a unit that has no tar."""
    rows = [clip.row for clip in content.clips]
    return {
        "size": len(tar),
        "sha256": hashlib.sha256(tar).hexdigest(),
        "clips": len(rows),
        "frames": sum(row["frames"] for row in rows),
        **{name: getattr(content, name) for name in _FINDINGS},
        "seconds": content.seconds,
        "pace": content.pace,
        "rows": [{**row, "offset": at} for row, at in zip(rows, _offsets(rows, len(tar)), strict=True)]
        if tar
        else rows,
    }


def _offsets(rows: list[dict[str, Any]], tar_size: int) -> list[int]:
    offset = tar_size - len(_END_OF_ARCHIVE) - sum(row["size"] for row in rows)
    offsets = []
    for row in rows:
        offsets.append(offset)
        offset += row["size"]
    return offsets

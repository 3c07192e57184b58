"""Finding what is not as it was committed, and putting a dataset in order before work resumes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.commit import (
    keep_copy,
    keep_record,
    measure,
    replace_record,
    set_aside,
    was_committed,
)
from pseudotrack.dataset.keys import clip_identity
from pseudotrack.dataset.plans import ALREADY_DONE, LOST, WITHDRAWN, Entry, Plan, extend_plan, read_plan
from pseudotrack.dataset.records import Records, checksum, members, read_record, read_records, read_summaries
from pseudotrack.dataset.shard import TARS, DamagedShard, ShardFormat, video_name
from pseudotrack.dataset.track_tables import TRACK_TABLES
from pseudotrack.errors import StorageError
from pseudotrack.progress import counted, progress, say

_SHARDS_AT_ONCE = 4


def verify(url: storage.Url) -> dict[str, Any]:
    """Read every shard in full and compare it with its record or, lacking one, its own manifest."""
    shards, url = shard_format(layout.read_description(url)), storage.absolute(url)
    summaries = read_summaries(url, with_members=True)
    recorded = {unit: summary for unit, summary in summaries.items() if summary["clips"]}
    units = sorted(recorded.keys() | shards.stamps(url).keys())
    damaged = []
    with progress("Verifying", len(units), "shards") as advance, ThreadPoolExecutor(_SHARDS_AT_ONCE) as pool:
        faults = pool.map(lambda unit: _fault(url, unit, recorded.get(unit), shards), units)
        for unit, fault in zip(units, faults, strict=True):
            advance()
            if fault:
                damaged.append({"shard": shards.name(unit), "reason": fault})
                # Bit rot changes no stamp, so the next `label` needs telling. A read-only copy has no next.
                with suppress(StorageError):
                    storage.write_bytes(_mark(url, unit), fault.encode())
    if lost := _lost_entries(url, read_plan(url), summaries):
        reason = f"a file is missing or damaged, and with it the plan for {counted(len(lost), 'video')}"
        damaged.append({"shard": layout.PLANS, "reason": reason})
    return {"ok": not damaged, "shards": len(units), "damaged": damaged}


def shard_format(description: dict[str, Any]) -> ShardFormat:
    return TRACK_TABLES if layout.task_of(description) == "track" else TARS


def recover(url: str) -> tuple[Plan, Records]:
    """Adopt shards that lack a record, set damaged ones aside and mend the plan. Returns what is then there.

    Only shards whose stamp has changed, or that `verify` has marked, are read.
    """
    summaries = _recover_shards(url, shard_format(layout.read_description(url)))
    # The plan last: a unit that another driver commits meanwhile is then in it.
    while lost := _lost_entries(url, plan := read_plan(url), summaries):
        say(f"Part of {layout.PLANS}/ is missing or damaged. It is made again from the records.")
        if mended := extend_plan(url, plan, lost):
            return mended, summaries
    return plan, summaries


def leave_out(url: str, unit: int, reasons: dict[str, str], shards: ShardFormat, why: str) -> None:
    """Write a unit's shard again without these videos, which it then skips. The old one is kept."""
    content = shards.read(url, unit)
    keep_copy(url, shards.name(unit), why)
    keep_record(url, unit, shards.record(url, content))
    # Without its record, a shard is adopted as it is found, wherever this is interrupted.
    storage.remove(storage.join(url, layout.record_name(unit)))
    content.leave_out(reasons)
    record = shards.write(url, content, create_only=False)
    if not content.clips:
        storage.remove(storage.join(url, shards.name(unit)))
    assert record
    replace_record(url, unit, record, shards)


def _recover_shards(url: str, shards: ShardFormat) -> Records:
    # Records first: a shard that another driver commits meanwhile then looks unrecorded, not lost.
    summaries, stamps = read_summaries(url, with_members=True), shards.stamps(url)
    marked = layout.numbered_files(url, layout.DAMAGED, ".txt")
    recorded = {unit: summary for unit, summary in summaries.items() if summary["clips"]}
    found = stamps.keys() - recorded.keys()
    doubtful = [
        unit
        for unit, summary in recorded.items()
        if unit in marked or summary["shard_stamp"] != stamps.get(unit)
    ]
    for unit in layout.numbered_files(url, layout.RECORDS, ".json").keys() - summaries.keys():
        if not read_record(url, unit):  # rather than just written by another driver
            storage.remove(storage.join(url, layout.record_name(unit)))
    with progress("Checking changed shards", len(doubtful), "shards") as advance:
        for unit in doubtful:
            fault, file = _fault(url, unit, recorded[unit], shards), storage.join(url, shards.name(unit))
            if not fault:
                replace_record(url, unit, read_record(url, unit) or recorded[unit], shards)
            elif unit in stamps and was_committed(url, unit, measure(file)[1]):
                keep_record(url, unit, read_record(url, unit))
                storage.remove(storage.join(url, layout.record_name(unit)))
                found.add(unit)
            else:
                say(f"Redoing {shards.name(unit)}: {fault}.")
                set_aside(url, unit, shards)
            advance()
    if found:
        _adopt(url, sorted(found), shards)
    for unit in marked:
        storage.remove(_mark(url, unit))
    return read_summaries(url, with_members=True) if found or doubtful else summaries


def _adopt(url: str, units: list[int], shards: ShardFormat) -> None:
    """Record shards whose job was killed before that, or which are back after they were given up for lost."""
    done, recorded = _DoneVideos(), set()
    for unit, record in read_records(url, layout.numbered_files(url, layout.RECORDS, ".json")):
        done.add(record["fingerprints"], record["rows"])
        recorded |= {unit} if record["clips"] else set()  # by another driver, just now
    for unit in (unit for unit in units if unit not in recorded):
        try:
            content = shards.read(url, unit)
        except FileNotFoundError:
            continue
        except DamagedShard:
            set_aside(url, unit, shards)
            continue
        rows = [clip.row for clip in content.clips]
        if repeats := done.repeats(content.fingerprints, rows):
            say(f"{shards.name(unit)} is back, with {counted(len(repeats), 'video')} that others now hold.")
            leave_out(url, unit, repeats, shards, "restored")
        else:
            replace_record(url, unit, shards.record(url, content), shards)
        done.add(content.fingerprints, rows)


class _DoneVideos:
    """They are known by their identity. Where release 0.2.0 stored none, a clip that moves alike tells."""

    def __init__(self) -> None:
        self._by_mark: dict[Any, tuple[str, bool]] = {}

    def add(self, fingerprints: dict[str, str | None], rows: list[dict[str, Any]]) -> None:
        self._by_mark |= {mark: (name, decides) for name, mark, decides in self._marks(fingerprints, rows)}

    def repeats(self, fingerprints: dict[str, str | None], rows: list[dict[str, Any]]) -> dict[str, str]:
        """The reason to leave out each of these videos that is done."""
        return {
            name: f"{ALREADY_DONE} {self._by_mark[mark][0]}"
            for name, mark, decides in self._marks(fingerprints, rows)
            if mark in self._by_mark and (decides or self._by_mark[mark][1])
        }

    @staticmethod
    def _marks(
        fingerprints: dict[str, str | None], rows: list[dict[str, Any]]
    ) -> list[tuple[str, Any, bool]]:
        digests = {name: (stored or "").partition(":")[2] for name, stored in fingerprints.items()}
        clips = [(video_name(row), clip_identity(row.get("key", "")), row) for row in rows]
        return [(name, digest, True) for name, digest in digests.items() if digest] + [
            (name, (clip, row["start"], row["motion"]), not digests.get(name))
            for name, clip, row in clips
            if clip
        ]


def _lost_entries(url: str, plan: Plan, summaries: Records) -> list[Entry]:
    """What the plan needs in order to agree with the records on which videos each unit has."""
    planned: dict[int | None, dict[str, Entry]] = {}
    for entry in plan.entries:
        planned.setdefault(entry.unit, {})[entry.source] = entry
    differing = [
        unit for unit, each in summaries.items() if each["members"] != checksum(planned.get(unit, ()))
    ]
    current, lost = plan.units() if differing else {}, []
    for unit, record in read_records(url, differing):
        recorded = members(record)
        lost += [Entry(name, LOST, unit) for name in sorted(recorded - planned.get(unit, {}).keys())]
        strangers = [entry for entry in current.get(unit, []) if recorded and entry.source not in recorded]
        lost += [entry._replace(unit=None, reason=WITHDRAWN) for entry in strangers]
    return lost


def _fault(url: str, unit: int, summary: dict[str, Any] | None, shards: ShardFormat) -> str | None:
    try:
        if summary is None:
            shards.read(url, unit)
            return None
        size, sha256 = measure(storage.join(url, shards.name(unit)))
    except FileNotFoundError:
        return "it is missing"
    except DamagedShard as error:
        return str(error)
    if size != summary["size"]:
        return f"it has {size} bytes instead of {summary['size']}"
    return None if sha256 == summary["sha256"] else "its content was altered"


def _mark(url: str, unit: int) -> str:
    return storage.join(url, layout.DAMAGED, f"{unit:06d}.txt")

"""Which video belongs to which unit. Each call that brings new videos appends one create-only file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import pyarrow as pa

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.index import parquet_bytes, read_parquet

# A video with this reason is planned again as soon as a call names it.
WITHDRAWN = "replaced, or no longer among the inputs, when its turn came"
ALREADY_DONE = "duplicate: already labelled as"
LOST = "?"  # the version in an entry that was made again from its unit's record

_TEXT = pa.string()
_SCHEMA = pa.schema(
    {"source": _TEXT, "version": _TEXT, "unit": pa.int64(), "reason": _TEXT, "identity": _TEXT, "root": _TEXT}
)


class Entry(NamedTuple):
    """A video in a unit, or an input that was left out for `reason`."""

    source: str
    version: str | None
    unit: int | None
    reason: str | None = None
    identity: str | None = None  # of a duplicate
    root: str | None = None  # the id of the local folder within which `source` is a path


def file_of(name: str) -> str:
    """The name of the file of which this video may be an episode or another part."""
    return re.split("#(?:episode|seconds)-", name)[0]


@dataclass(frozen=True)
class Plan:
    files: int
    entries: list[Entry]  # oldest first

    @property
    def next_unit(self) -> int:
        return 1 + max((entry.unit for entry in self.entries if entry.unit is not None), default=-1)

    def by_source(self) -> dict[str, Entry]:
        """The latest word on each input."""
        return {entry.source: entry for entry in self.entries}

    def by_version(self) -> dict[tuple[str, str | None], Entry]:
        """The latest word on each version of each input. A retry takes a video over from its old unit."""
        return {entry[:2]: entry for entry in self.entries}

    def units(self) -> dict[int, list[Entry]]:
        members = defaultdict(list)
        for entry in self.by_version().values():
            if entry.unit is not None:
                members[entry.unit].append(entry)
        return dict(sorted(members.items()))


def read_plan(url: str) -> Plan:
    """Without any file that is lost or damaged: `integrity` finds what that leaves unplanned."""
    numbers = list(layout.numbered_files(url, layout.PLANS, ".parquet"))
    entries: list[Entry] = []
    for number in numbers:
        try:
            table = read_parquet(_file(url, number))
        except PermissionError:
            raise
        except (OSError, ValueError):
            continue
        columns = (table[name].to_pylist() for name in _SCHEMA.names if name in table.column_names)
        entries += starmap(Entry, zip(*columns, strict=True))
    return Plan(max(numbers, default=-1) + 1, entries)


def extend_plan(url: str, plan: Plan, entries: Sequence[Entry]) -> Plan | None:
    """The plan with these entries added, or None if another driver extended it first."""
    columns = [[entry[column] for entry in entries] for column in range(len(_SCHEMA))]
    if storage.publish(_file(url, plan.files), parquet_bytes(pa.table(columns, _SCHEMA))):
        return Plan(plan.files + 1, [*plan.entries, *entries])
    return None


def _file(url: str, number: int) -> str:
    return storage.join(url, layout.PLANS, f"{number:06d}.parquet")

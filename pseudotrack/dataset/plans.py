"""Which video belongs to which unit. Each call that brings new videos appends one create-only file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.index import parquet_bytes, read_parquet
from pseudotrack.errors import PseudotrackError

_SCHEMA = pa.schema(
    {"source": pa.string(), "version": pa.string(), "unit": pa.int64(), "reason": pa.string()}
)


class Entry(NamedTuple):
    """A video in a unit, or an input that was left out for `reason` and has neither version nor unit."""

    source: str
    version: str | None
    unit: int | None
    reason: str | None = None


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
    numbers = list(layout.numbered_files(url, layout.PLANS, ".parquet"))
    entries: list[Entry] = []
    for number in range(max(numbers, default=-1) + 1):
        try:
            table = read_parquet(_file(url, number))
        except (OSError, ValueError):
            raise PseudotrackError(f"{storage.redact(_file(url, number))} is damaged or missing.") from None
        entries += map(Entry._make, zip(*(table[name].to_pylist() for name in _SCHEMA.names), strict=True))
    return Plan(len(numbers), entries)


def extend_plan(url: str, plan: Plan, entries: Sequence[Entry]) -> Plan | None:
    """The plan with these entries added, or None if another driver extended it first."""
    columns = [[entry[column] for entry in entries] for column in range(len(_SCHEMA))]
    if storage.publish(_file(url, plan.files), parquet_bytes(pa.table(columns, _SCHEMA))):
        return Plan(plan.files + 1, [*plan.entries, *entries])
    return None


def _file(url: str, number: int) -> str:
    return storage.join(url, layout.PLANS, f"{number:06d}.parquet")

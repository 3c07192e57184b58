"""Reading a dataset, in order or at random."""

import operator
import sys
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import SupportsIndex

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.encoding import decode_sample
from pseudotrack.dataset.folders import full_names
from pseudotrack.dataset.index import read_index
from pseudotrack.dataset.plans import ALREADY_DONE, file_of, read_plan
from pseudotrack.dataset.records import read_summaries
from pseudotrack.dataset.sample import Sample
from pseudotrack.dataset.shard import DamagedShard
from pseudotrack.errors import UsageError


class Dataset:
    """The clips that were committed when it was opened. Every read is checked against the index.

    It is a map-style dataset for torch's `DataLoader`, whose batches are then lists of samples.
    """

    def __init__(self, url: storage.Url) -> None:
        self.url = storage.absolute(url)
        self.description = layout.read_description(url)
        if layout.task_of(self.description) != "label":
            raise UsageError(f"{storage.redact(url)} holds tracks and no clips. Read its tracks/*.parquet.")
        self.teachers = layout.teacher_infos(self.description)
        self.index = read_index(self.url, read_summaries(self.url))

    def __repr__(self) -> str:
        return f"<Dataset {storage.redact(self.url)}: {len(self):,} clips by {', '.join(self.teachers)}>"

    def __len__(self) -> int:
        return self.index.num_rows

    def __iter__(self) -> Iterator[Sample]:
        return map(self.read, range(len(self)))

    def __getitem__(self, row_number: SupportsIndex) -> Sample:
        if collate := sys.modules.get("torch.utils.data._utils.collate"):
            # torch's documented way to batch a type. Clips differ in length and shape, so none are stacked.
            collate.default_collate_fn_map.setdefault(Sample, lambda batch, **_: list(batch))
        return self.read(operator.index(row_number))

    def locate(self, source: str) -> str | None:
        """The full path or URL of a sample's `source`, if this computer has been given that video."""
        return self._full_names.get(source)

    @cached_property
    def _full_names(self) -> dict[str, str]:
        plan = read_plan(self.url)
        paths = full_names(plan)
        # A video that has moved, or was given on another computer, is listed there as a duplicate.
        for name, entry in plan.by_source().items():
            original = (entry.reason or "").partition(f"{ALREADY_DONE} ")[2]
            if original and name in paths and not _is_there(paths.get(original)):
                paths[original] = paths[name]
        return {file_of(name): file_of(path) for name, path in paths.items()}

    def read(self, row_number: int) -> Sample:
        """The clip in this row of `index`, fetched with one ranged read."""
        key, shard, offset, size, crc32 = (
            self.index[column][row_number].as_py() for column in ("key", "shard", "offset", "size", "crc32")
        )
        url = storage.join(self.url, shard)
        try:
            data = storage.read_bytes(url, offset, offset + size)
        except FileNotFoundError:
            data = b""
        if len(data) != size or zlib.crc32(data) != crc32:
            raise DamagedShard(
                f"The shard {storage.redact(url)} is damaged or missing. "
                "Run `pseudotrack verify`, and then `label` again to redo it."
            )
        return decode_sample(data, key, self.teachers)


def _is_there(url: str | None) -> bool:
    return url is not None and (not storage.is_local(url) or storage.info(file_of(url)) is not None)


def open_dataset(url: storage.Url) -> Dataset:
    return Dataset(url)

"""The Parquet index: one row per clip. It is derived from the records and brought up to date on reading."""

from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pseudotrack import storage
from pseudotrack.dataset import layout
from pseudotrack.dataset.records import Records, read_records

SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "shard": pa.string(),
        "offset": pa.int64(),
        "size": pa.int64(),
        "crc32": pa.uint32(),
        "source": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "frames": pa.int32(),
        "height": pa.int32(),
        "width": pa.int32(),
        "teachers": pa.list_(pa.string()),
        "motion": pa.float32(),
        "visible_share": pa.float32(),
        "agreement": pa.float32(),
        "cycle_error": pa.float32(),
        "shard_sha256": pa.string(),
        "episode": pa.string(),
    }
)

_RECORDS_AT_ONCE = 1000


def read_index(url: str, summaries: Records) -> pa.Table:
    """The rows of exactly these units, in shard order, whatever state the saved file is in."""
    wanted = {summary["sha256"]: unit for unit, summary in summaries.items() if summary["clips"]}
    saved = _saved_index(url)
    tables = [saved.filter(pc.is_in(saved["shard_sha256"], pa.array(wanted, pa.string())))]
    covered = set(pc.unique(tables[0]["shard_sha256"]).to_pylist())
    missing = (unit for sha256, unit in wanted.items() if sha256 not in covered)
    while batch := list(islice(missing, _RECORDS_AT_ONCE)):
        rows = [
            {**row, "shard": layout.shard_name(unit), "shard_sha256": record["sha256"]}
            for unit, record in read_records(url, batch)
            for row in record["rows"]
        ]
        tables.append(pa.Table.from_pylist(rows, SCHEMA))
    index = pa.concat_tables(tables)
    if len(tables) > 1:
        index = index.sort_by([("shard", "ascending"), ("offset", "ascending")])
    with suppress(pa.ArrowInvalid):  # numbers unless some are names, so that they join to the episodes' own
        index = index.set_column(SCHEMA.names.index("episode"), "episode", index["episode"].cast(pa.int64()))
    return index


def save_index(url: str, index: pa.Table) -> None:
    storage.write_bytes(storage.join(url, layout.INDEX), parquet_bytes(index))


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def read_parquet(url: str) -> pa.Table:
    # On this thread only: one of Arrow's that lets go of our bytes while Python exits aborts the process.
    file = pq.ParquetFile(
        pa.BufferReader(storage.read_bytes(url)), pre_buffer=False, page_checksum_verification=True
    )
    return file.read(use_threads=False)


def _saved_index(url: str) -> pa.Table:
    try:
        saved = read_parquet(storage.join(url, layout.INDEX))
        if "episode" not in saved.column_names:
            saved = saved.append_column("episode", pa.nulls(len(saved)))
        return saved.cast(SCHEMA)
    except (OSError, ValueError):
        return SCHEMA.empty_table()

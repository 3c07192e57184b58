"""Time and size of the report on a huge dataset, made by repeating the clips of a real one.

python benchmarks/report.py DATASET [--clips 1000000]
"""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer

from pseudotrack.dataset import layout
from pseudotrack.dataset.index import save_index
from pseudotrack.dataset.plans import Entry, Plan, extend_plan
from pseudotrack.dataset.reader import open_dataset
from pseudotrack.dataset.records import read_summaries, save_summaries
from pseudotrack.report.page import write_report

VIDEOS_IN_A_SHARD, CLIPS_OF_A_VIDEO = 8, 4


def inflate(dataset: Path, folder: Path, clips: int) -> None:
    """Plan, records and index are of full size. The rows all point into the real dataset's shards."""
    videos = clips // CLIPS_OF_A_VIDEO
    shutil.copy(dataset / layout.DESCRIPTION, folder)
    (folder / layout.SHARDS).symlink_to(dataset.resolve() / layout.SHARDS)
    (folder / layout.RECORDS).mkdir()
    entries = [Entry(f"/videos/{n}.mp4", "1", n // VIDEOS_IN_A_SHARD) for n in range(videos)]
    extend_plan(str(folder), Plan(0, []), entries)
    index = open_dataset(dataset).index
    record = next(each for each in read_summaries(str(dataset)).values() if each["clips"])
    record |= {"rows": [], "fingerprints": {}, "clips": VIDEOS_IN_A_SHARD * CLIPS_OF_A_VIDEO}
    for unit in range(videos // VIDEOS_IN_A_SHARD):
        (folder / layout.record_name(unit)).write_text(json.dumps(record))
    save_summaries(str(folder), read_summaries(str(folder)))
    index = index.take(np.arange(clips) % len(index)).drop_columns("shard_sha256")
    save_index(str(folder), index.append_column("shard_sha256", pa.repeat(record["sha256"], clips)))


def main(dataset: Path, clips: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        inflate(dataset, Path(scratch), clips)
        for source in (dataset, scratch):
            started = time.process_time()
            size = write_report(source, Path(scratch, "report.html"))["bytes"]
            seconds = time.process_time() - started
            print(f"{len(open_dataset(source)):,} clips: {seconds:.1f} CPU seconds, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    typer.run(main)

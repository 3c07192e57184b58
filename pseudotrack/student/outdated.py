"""Making way for a new run, where the one in a folder was given other clips than its dataset now holds."""

import itertools
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack import storage
from pseudotrack.dataset.reader import open_dataset
from pseudotrack.progress import say
from pseudotrack.student.order import _contents, chosen_clips
from pseudotrack.student.run_folder import RunFolder


def set_aside_if_outdated(run: storage.Url, dataset: storage.Url, condition: str | None) -> None:
    """Move the run to the first free name of `RUN-1`, `RUN-2`, and so on. `condition` is `student.filter`."""
    folder = RunFolder(run)
    if _is_outdated(folder, dataset, condition):
        free = next(url for number in itertools.count(1) if not storage.info(url := f"{folder.url}-{number}"))
        _move(folder.url, free)
        say(f"The dataset has changed, so a new student is trained. The earlier one is now in {free}")


def _is_outdated(folder: RunFolder, dataset: storage.Url, condition: str | None) -> bool:
    """A run's last pass over the dataset notes which clips it took."""
    passes = [name for name in storage.listing(storage.join(folder.url, "passes")) if name.startswith("0-")]
    if not passes:
        return False
    held_out = pa.array(folder.read_json("held-out.json")["sources"], pa.string())
    clips = chosen_clips(open_dataset(dataset), condition).filter(~pc.field("source").isin(held_out))
    return not _contents(clips).items() <= folder.read_json(f"passes/{max(passes)}").items()


def _move(folder: str, to: str) -> None:
    """In a bucket, every file is copied before any is removed."""
    (filesystem, path), (_, target) = storage.filesystem(folder), storage.filesystem(to)
    if storage.is_local(folder):
        filesystem.mv(path, target)
        return
    files = storage.retrying(folder, lambda: filesystem.find(path))
    for file in files:
        storage.retrying(to, partial(filesystem.cp_file, file, target + file.removeprefix(path)))
    for file in files:
        storage.remove(folder + file.removeprefix(path))

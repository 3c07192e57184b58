"""Making way for a new run, where the one in a folder was given other clips than its dataset now holds."""

import itertools

import pyarrow.compute as pc

from pseudotrack import storage
from pseudotrack.dataset.reader import open_dataset
from pseudotrack.progress import say
from pseudotrack.student.data.sampler import chosen_clips, contents
from pseudotrack.student.run_folder import RunFolder


def set_aside_if_outdated(run: str, dataset: str, condition: str | None) -> None:
    """Move the run to the first free name of `RUN-1`, `RUN-2`, and so on. `condition` is `student.filter`."""
    if _is_outdated(RunFolder(run), dataset, condition):
        number = next(number for number in itertools.count(1) if not storage.info(f"{run}-{number}"))
        storage.write_bytes(f"{run}.moving", str(number).encode())
        finish_setting_aside(run)


def finish_setting_aside(run: str) -> None:
    """A bucket moves a folder file by file, so the note `RUN.moving` says where to until all have gone."""
    note = f"{run}.moving"
    if storage.info(note):
        aside = f"{run}-{int(storage.read_bytes(note))}"
        # Copying over a bucket's files would destroy the earlier run, if a new one has begun since.
        owners = {RunFolder(each).read_json("owner.json") for each in (run, aside)}
        if len(owners - {None}) < 2:
            storage.move_folder(run, aside)
        storage.remove(note)
        say(f"The dataset has changed, so a new student is trained. The earlier one is now in {aside}")


def _is_outdated(folder: RunFolder, dataset: str, condition: str | None) -> bool:
    """An unfinished run goes on with its own clips, or a job that is often interrupted would never end."""
    names = sorted(name for name in storage.listing(storage.join(folder.url, "passes")) if name[:2] == "0-")
    if not names:
        return False
    epochs = [folder.read_json(f"passes/{name}") for name in names]
    clips = chosen_clips(open_dataset(dataset), condition, folder.read_json("held-out.json"))
    if contents(clips).items() <= epochs[-1].items():
        return False
    if folder.read_json("summary.json") or not storage.info(folder.checkpoint):
        return True
    own = clips.filter(pc.field("shard").isin([shard for epoch in epochs for shard in epoch["shards"]]))
    if not contents(own).items() <= epochs[-1].items():
        return True
    say("The unfinished training goes on with its own clips. Run again afterwards to learn the added ones.")
    return False

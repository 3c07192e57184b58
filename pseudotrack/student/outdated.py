"""Making way for a new run, where the one in a folder was given other clips than its dataset now holds."""

import itertools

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
        storage.move_folder(run, aside)
        storage.remove(note)
        say(f"The dataset has changed, so a new student is trained. The earlier one is now in {aside}")


def _is_outdated(folder: RunFolder, dataset: str, condition: str | None) -> bool:
    """A run's last pass over the dataset notes which clips it took."""
    passes = [name for name in storage.listing(storage.join(folder.url, "passes")) if name.startswith("0-")]
    if not passes:
        return False
    clips = chosen_clips(open_dataset(dataset), condition, folder.read_json("held-out.json")["sources"])
    return not contents(clips).items() <= folder.read_json(f"passes/{max(passes)}").items()

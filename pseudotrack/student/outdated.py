"""Making way for a new run, where the one in a folder was given other clips than its dataset now holds."""

import itertools

from pseudotrack import storage
from pseudotrack.dataset.reader import open_dataset
from pseudotrack.progress import say
from pseudotrack.student.order import chosen_clips, contents
from pseudotrack.student.run_folder import RunFolder


def set_aside_if_outdated(run: storage.Url, dataset: storage.Url, condition: str | None) -> None:
    """Move the run to the first free name of `RUN-1`, `RUN-2`, and so on. `condition` is `student.filter`."""
    folder = RunFolder(run)
    if _is_outdated(folder, dataset, condition):
        free = next(url for number in itertools.count(1) if not storage.info(url := f"{folder.url}-{number}"))
        storage.move_folder(folder.url, free)
        say(f"The dataset has changed, so a new student is trained. The earlier one is now in {free}")


def _is_outdated(folder: RunFolder, dataset: storage.Url, condition: str | None) -> bool:
    """A run's last pass over the dataset notes which clips it took."""
    passes = [name for name in storage.listing(storage.join(folder.url, "passes")) if name.startswith("0-")]
    if not passes:
        return False
    clips = chosen_clips(open_dataset(dataset), condition, folder.read_json("held-out.json")["sources"])
    return not contents(clips).items() <= folder.read_json(f"passes/{max(passes)}").items()

"""`train` and `pretrain`: check everything, claim the run folder, launch, and return the summary."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pseudotrack import storage
from pseudotrack.configs.loading import Config, load_recipe, public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.configs.student import FREE_ON_RESUME
from pseudotrack.dataset.reader import Dataset, open_dataset
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.student_file import StudentCard, save_student
from pseudotrack.progress import say
from pseudotrack.student import inputs
from pseudotrack.student.data import held_out
from pseudotrack.student.finetuning import FineTuning
from pseudotrack.student.launch import check_launch, launch
from pseudotrack.student.pretraining import Pretraining
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.work import Job


def train(
    datasets: storage.Url | Sequence[storage.Url], out: storage.Url, config: Config = None
) -> dict[str, Any]:
    """Fine-tune a student on the datasets into the folder `out`. The same call again resumes."""
    recipe, folder = load_recipe(config), RunFolder(out)
    settings = recipe.student
    opened = [
        open_dataset(url) for url in ([datasets] if isinstance(datasets, str | os.PathLike) else datasets)
    ]
    network, card, identity = _checked_start(recipe, folder, len(opened))
    tables = [inputs.usable_clips(dataset, settings.filter) for dataset in opened]
    folder.claim({**identity, "datasets": [_fingerprint(dataset, folder) for dataset in opened]})

    proposal = held_out.split(tables, settings.held_out_share, settings.clips_per_validation, recipe.seed)
    split = folder.agree_on("held-out.json", proposal)
    # Workers may have another working directory.
    settings = replace(settings, annotations=settings.annotations and storage.absolute(settings.annotations))
    job = FineTuning(settings, recipe.seed, type(network), [dataset.url for dataset in opened], split)
    card = inputs.taught_by(card, [info for dataset in opened for info in dataset.teachers.values()])
    return _run(job, folder, recipe, network, card)


def check_training(out: storage.Url, config: Config = None) -> None:
    """Raise now what `train` on one dataset, yet to be made, would find wrong with the recipe or `out`."""
    _checked_start(load_recipe(config), RunFolder(out), datasets=1)


def pretrain(out: storage.Url, config: Config = None) -> dict[str, Any]:
    """Train a network on synthetic clips into the folder `out`. The same call again resumes."""
    recipe, folder = load_recipe(config), RunFolder(out)
    check_launch(recipe.pretrain, recipe.cluster)
    job = Pretraining(recipe.pretrain, recipe.seed)
    network, card = job.start()
    folder.claim(_identity("pretrain", recipe))
    return _run(job, folder, recipe, network, card)


def _checked_start(
    recipe: Recipe, folder: RunFolder, datasets: int
) -> tuple[StudentNetwork, StudentCard, dict[str, Any]]:
    identity = _identity("student", recipe)
    inputs.check_settings(recipe.student, datasets)
    check_launch(recipe.student, recipe.cluster)
    folder.check(identity)  # before any download
    network, card, identity["starting weights"] = inputs.load_start(recipe.student, recipe.seed)
    folder.check(identity)
    return network, card, identity


def _identity(section: str, recipe: Recipe) -> dict[str, Any]:
    """What must be the same for a run to be resumed. Mappings become text, so that a new key differs too."""
    kept = {
        key: json.dumps(value, sort_keys=True) if isinstance(value, dict) else value
        for key, value in public_form(getattr(recipe, section)).items()
        if key not in FREE_ON_RESUME and key != "weights"  # which count by their hash, not their place
    }
    return {"format": f"pseudotrack {section} run 1", "seed": recipe.seed, section: kept}


def _fingerprint(dataset: Dataset, folder: RunFolder) -> str:
    """Its place, and a hash of what decides its labels. A dataset beside the run may be moved with it."""
    parent, _, name = dataset.url.rpartition("/")
    place = f"../{name}" if parent == folder.url.rpartition("/")[0] else storage.redact(dataset.url)
    digest = hashlib.sha256(json.dumps(dataset.description, sort_keys=True).encode()).hexdigest()
    return f"{place} ({digest[:8]})"


def _run(
    job: Job, folder: RunFolder, recipe: Recipe, network: StudentNetwork, card: StudentCard
) -> dict[str, Any]:
    if folder.read_json("summary.json") and storage.info(folder.student):
        say(f"The run in {folder} has already finished. To train again, give a new folder.")
    else:
        if not storage.info(folder.snapshot(0)):
            save_student(folder.snapshot(0), network, card)
        launch(job, folder, recipe.cluster)
    return folder.read_json("summary.json") | folder.places()

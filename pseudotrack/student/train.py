"""`train` and `pretrain`: check everything, claim the run folder, launch, and return the summary."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack import storage
from pseudotrack.configs.earlier import as_begun
from pseudotrack.configs.loading import Config, load_recipe, public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.configs.student import FREE_ON_RESUME, StudentSettings
from pseudotrack.dataset.keys import is_marked, video_signature
from pseudotrack.dataset.layout import SHARDS
from pseudotrack.dataset.reader import Dataset, open_dataset
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.tools.locating import stem
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.student_file import StudentCard, student_bytes
from pseudotrack.progress import counted, say
from pseudotrack.student.data import held_out
from pseudotrack.student.data.filter import parse_filter
from pseudotrack.student.data.sampler import chosen_clips
from pseudotrack.student.data.synthetic import check_scenes
from pseudotrack.student.finetuning import FineTuning
from pseudotrack.student.launch import check_launch, launch
from pseudotrack.student.pretraining import Pretraining
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.start import load_start, taught_by, users_class
from pseudotrack.student.summary import deliver
from pseudotrack.student.worker import Job
from pseudotrack.teachers.registry import BUILT_IN


def train(
    datasets: storage.Url | Sequence[storage.Url], out: storage.Url, config: Config = None
) -> dict[str, Any]:
    """Fine-tune a student on the datasets into the folder `out`. The same call again resumes."""
    folder = RunFolder(out)
    recipe = _recipe_for(folder, config)
    settings = recipe.student
    opened = [
        open_dataset(url) for url in ([datasets] if isinstance(datasets, str | os.PathLike) else datasets)
    ]
    network, card, identity = _checked_start(recipe, folder, len(opened))
    tables = [_usable_clips(dataset, settings.filter) for dataset in opened]
    _claim(folder, identity | {"datasets": [_fingerprint(dataset, folder) for dataset in opened]})

    proposal = held_out.split(tables, settings.held_out_share, settings.clips_per_validation, recipe.seed)
    split = folder.agree_on("held-out.json", proposal)
    marked = tuple(sorted({mark for table in tables for mark in _marked_videos(table)}))
    settings = replace(settings, annotations=_annotations_for_the_verdict(settings.annotations, marked))
    job = FineTuning(
        settings, recipe.seed, users_class(type(network)), [dataset.url for dataset in opened], split, marked
    )
    card = taught_by(card, [info for dataset in opened for info in dataset.teachers.values()])
    return _run(job, folder, recipe, network, card)


def check_training(out: storage.Url, config: Config = None) -> None:
    """Raise now what `train` on one dataset, yet to be made, would find wrong with the recipe or `out`."""
    folder = RunFolder(out)
    _checked_start(_recipe_for(folder, config), folder, datasets=1)


def pretrain(out: storage.Url, config: Config = None) -> dict[str, Any]:
    """Train a network on synthetic clips into the folder `out`. The same call again resumes."""
    recipe, folder = load_recipe(config), RunFolder(out)
    check_launch(recipe.pretrain, recipe.cluster)
    job = Pretraining(recipe.pretrain, recipe.seed)
    network, card = job.start()
    _claim(folder, _identity("pretrain", recipe))
    return _run(job, folder, recipe, network, card)


def _recipe_for(folder: RunFolder, config: Config) -> Recipe:
    recipe, stored = load_recipe(config), folder.read_json("run.json")
    return as_begun(recipe, stored) if isinstance(stored, dict) else recipe


def _checked_start(
    recipe: Recipe, folder: RunFolder, datasets: int
) -> tuple[StudentNetwork, StudentCard, dict[str, Any]]:
    identity = _identity("student", recipe)
    _check_settings(recipe.student, datasets)
    check_launch(recipe.student, recipe.cluster)
    _check(folder, identity)  # before any download
    settings = recipe.student
    network, card, identity["starting weights"] = load_start(settings, recipe.seed)
    named = settings.init in BUILT_IN and not (settings.weights or settings.options.get("weights"))
    if named and storage.info(folder.snapshot(0)):
        # A new release may give the name other weights. The run goes on from its own copy of the old ones.
        del identity["starting weights"]
    _check(folder, identity)
    return network, card, identity


def _check(folder: RunFolder, identity: dict[str, Any]) -> None:
    section = "student" if "student" in identity else "pretrain"
    folder.check(identity, {section: _identity(section, Recipe())[section]})


def _claim(folder: RunFolder, identity: dict[str, Any]) -> None:
    _check(folder, identity)
    folder.agree_on("run.json", identity)
    _check(folder, identity)  # another job may have been first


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
    with folder.locked():
        if summary := folder.read_json("summary.json"):
            say(f"The run in {folder} has already finished. To train again, give a new folder.")
            if not storage.info(folder.student):
                deliver(folder, summary["chosen_step"])
        else:
            if os.environ.get("RANK", "0") == "0":  # under torchrun, every rank comes this way
                folder.take_over()
            if not storage.info(folder.snapshot(0)):
                storage.publish(folder.snapshot(0), student_bytes(network, card))
            launch(job, folder, recipe.cluster)
            folder.check_owner()
        return folder.read_json("summary.json") | folder.places()


def _check_settings(settings: StudentSettings, datasets: int) -> None:
    if not datasets:
        raise UsageError("Give at least one dataset to train on.")
    if settings.dataset_weights and len(settings.dataset_weights) != datasets:
        raise UsageError(f"student.dataset_weights must hold one weight for each dataset: {datasets}.")
    if settings.crop and len(settings.crop) != 2:
        raise UsageError("student.crop must be [height, width], or null.")
    parse_filter(settings.filter)
    if settings.synthetic_share != 0:
        check_scenes(settings, "student")
    if settings.annotations:
        read_benchmark(settings.annotations)


def _marked_videos(clips: pa.Table) -> Iterator[str]:
    """The signature and the name of each video whose keyframes are among the clips."""
    for key, source in zip(clips["key"].to_pylist(), clips["source"].to_pylist(), strict=True):
        if is_marked(key):
            yield from (video_signature(key), stem(source))


def _annotations_for_the_verdict(url: str | None, marked: tuple[str, ...]) -> str | None:
    """As workers in any directory find them. None if all their videos' keyframes are trained on."""
    if url and marked:
        given = read_benchmark(url)
        left = given.without(marked).files
        if count := len(given.files) - len(left):
            say(f"The verdict leaves out {counted(count, 'annotated video')} whose keyframes are trained on.")
        url = url if left else None
    return url and storage.absolute(url)


def _usable_clips(dataset: Dataset, condition: str | None) -> pa.Table:
    """The clips that pass the filter. A cut or missing shard is refused now, an altered one on reading."""
    shown = storage.redact(dataset.url)
    if not len(dataset):
        raise UsageError(f"{shown} holds no clips yet.")
    clips = chosen_clips(dataset, condition)
    if not len(clips):
        raise UsageError(f"None of the {len(dataset)} clips of {shown} passes student.filter.")
    index = dataset.index
    ends = pa.table({"shard": index["shard"], "end": pc.add(index["offset"], index["size"])})
    files = storage.listing(storage.join(dataset.url, SHARDS))
    for row in ends.group_by("shard").aggregate([("end", "max")]).to_pylist():
        if files.get(row["shard"].rpartition("/")[2], {"size": 0})["size"] < row["end_max"]:
            raise PseudotrackError(
                f"The shard {shown}/{row['shard']} is cut or missing. Run `label` again to redo it."
            )
    return clips

"""Do pseudo-labels improve a student? Label, fine-tune, and score against the start on annotated video.

    python benchmarks/student_gain.py UNLABELLED LABELLED --out DIR [--control] [--ablate NAME... | all]

Differences are paired by video, with 95% intervals. Choose settings on half A and confirm them on half B.
DIR keeps every dataset, student and score, so the same call resumes and a further variant costs one run.
"""

import argparse
import hashlib
import json
import shlex
import time
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

import pseudotrack
from pseudotrack.configs.loading import load_recipe, public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.status import dataset_status
from pseudotrack.evaluation.comparison import COMPARED, compare
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.networks.student_file import load_student
from pseudotrack.progress import say
from pseudotrack.student.run_folder import RunFolder

CONTROL = "student.synthetic_share=1"
# Both sides of each choice. The side that the recipe already takes is not run again.
ABLATIONS = {
    "teachers": ["teachers.pool=[flow_warp]", "teachers.pool=[flow_warp,lucas_kanade]"],
    "queries": ["queries.sampler=sift", "queries.sampler=uniform queries.moving_share=0"],
    "head": ["student.freeze_visibility=true", "student.freeze_visibility=false"],
    "augmentation": ["student.augment=true", "student.augment=false"],
    "synthetic": ["student.synthetic_share=0", "student.synthetic_share=0.3"],
    "holding": ["student.hold_visibility=0", "student.hold_visibility=1"],
    "labels": ["student.labels=random", "student.labels=filtered", "student.labels=fused"],
}

VideoScores = dict[str, dict[str, float]]


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(public_form(parts), sort_keys=True).encode()).hexdigest()[:10]


def fine_tune(videos: str, out: Path, recipe: Recipe) -> Path:
    """The run folder of this recipe. Recipes that label alike share a dataset."""
    labelling = digest(videos, recipe.seed, recipe.clips, recipe.queries, recipe.teachers, recipe.shards)
    dataset, run = out / f"dataset-{labelling}", out / f"run-{digest(labelling, recipe.student)}"
    if not (dataset / "dataset.json").exists() or not dataset_status(dataset)["complete"]:
        pseudotrack.label([videos], dataset, recipe)
    pseudotrack.train([dataset], run, recipe)
    return run


def score(weights: Path, data: str, out: Path) -> VideoScores:
    content = load_file(weights)
    tensors = hashlib.sha256(b"".join(content[name].tobytes() for name in sorted(content))).hexdigest()
    saved = out / f"scores-{digest(tensors, load_student(weights)[1], data)}.json"
    if not saved.exists():
        result = evaluate({"student": pseudotrack.load_tracker(weights)}, data)
        saved.write_text(json.dumps(result["trackers"]["student"]["videos"]))
    return json.loads(saved.read_text())


def cells(scores: VideoScores, baseline: VideoScores, videos: list[str]) -> str:
    changes = compare({video: scores[video] for video in videos}, baseline)
    texts = []
    for figure in COMPARED:
        mean = f"{np.nanmean([scores[video][figure] for video in videos]):.1f}"
        interval = " ({low:+.1f} to {high:+.1f})" if np.isfinite(changes[figure]["low"]) else ""
        change = ("{difference:+.1f}" + interval).format(**changes[figure])
        texts.append(mean if scores is baseline else f"{mean}, {change}")
    return " | ".join(texts)


def rows(name: str, scores: VideoScores, start: VideoScores) -> list[str]:
    videos = sorted(scores)
    return [
        f"| {name} | all | {cells(scores, start, videos)} |",
        f"| | half A | {cells(scores, start, videos[::2])} |",
        f"| | half B | {cells(scores, start, videos[1::2])} |",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unlabelled", help="videos to learn from")
    parser.add_argument("labelled", help="annotated videos, as `evaluate --data` takes them")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--config", default="builtin")
    parser.add_argument("--init", help="the student to start from, such as an early pretraining snapshot")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run")
    parser.add_argument(
        "--control", action="store_true", help="also the same steps on synthetic scenes alone"
    )
    parser.add_argument("--ablate", nargs="+", default=[], choices=[*ABLATIONS, "all"])
    parser.add_argument(
        "--variant", action="append", default=[], metavar="'KEY=VALUE ...'", help="one more run"
    )
    options = parser.parse_args()
    if options.init:
        options.set.append(f"student.init={json.dumps(options.init)}")

    ablations = [
        side for name, sides in ABLATIONS.items() if {name, "all"} & {*options.ablate} for side in sides
    ]
    recipes = {"fine-tuned": load_recipe(options.config, options.set)}
    for variant in [CONTROL] * options.control + ablations + options.variant:
        recipe = load_recipe(options.config, [*options.set, *shlex.split(variant)])
        if recipe not in recipes.values():
            recipes[f"`{variant}`"] = recipe
    read_benchmark(options.labelled)  # a wrong path should not cost a training run

    table = ["| student | videos | AJ | delta_avg | OA |", "|---|---|---|---|---|"]
    for name, recipe in recipes.items():
        began = time.monotonic()
        run = fine_tune(options.unlabelled, options.out, recipe)
        say(f"{name}: {run}, labelled and trained in {(time.monotonic() - began) / 60:.1f} min")
        start = score(Path(RunFolder(run).snapshot(0)), options.labelled, options.out)
        scores = score(run / "student.safetensors", options.labelled, options.out)
        lines = rows(name, scores, start)
        if name == "fine-tuned":
            table += rows("start", start, start)
            unvaried = scores
        else:
            lines.append(f"| | all, against fine-tuned | {cells(scores, unvaried, sorted(scores))} |")
        say("\n".join(lines))
        table += lines
    print("\n".join(table))


if __name__ == "__main__":
    main()

"""Do pseudo-labels improve a student? Score it beside its start, a control and its teachers.

    python benchmarks/student_gain.py VIDEOS... --score ANNOTATED --out DIR [--seeds 0 1 2] [--control]

DIR keeps every dataset, student and score, so the same call resumes and a further variant costs one run.
"""

import argparse
import hashlib
import json
import shlex
from dataclasses import replace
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
from pseudotrack.progress import say

Scores = dict[str, Any]  # "videos" and "left_out", as `compare` takes them


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(public_form(parts), sort_keys=True).encode()).hexdigest()[:10]


def labelled(videos: list[str], out: Path, recipe: Recipe) -> Path:
    """Recipes that label alike share a dataset."""
    dataset = out / f"dataset-{digest(videos, recipe.seed, recipe.clips, recipe.queries, recipe.teachers)}"
    if not (dataset / "dataset.json").exists() or not dataset_status(dataset)["complete"]:
        pseudotrack.label(videos, dataset, recipe)
    return dataset


def fine_tuned(videos: list[str], out: Path, recipe: Recipe) -> Path:
    """The run folder. A control sees no footage, so one serves for all videos."""
    is_control = recipe.student.synthetic_share == 1
    data = recipe.seed if is_control else labelled(videos, out, recipe).name
    run = out / f"run-{digest(data, recipe.student)}"
    if not (run / "summary.json").exists():
        pseudotrack.train([labelled(videos, out, recipe)], run, recipe)
    return run


def score(out: Path, data: str, tracker: str | Path, **options: Any) -> Scores:
    identity = str(tracker)
    if isinstance(tracker, Path):
        content = load_file(tracker)
        identity = hashlib.sha256(b"".join(content[name].tobytes() for name in sorted(content))).hexdigest()
    if not (saved := out / f"scores-{digest(identity, options, data)}.json").exists():
        result = evaluate({"": pseudotrack.load_tracker(tracker, **options)}, data)
        saved.write_text(
            json.dumps({"videos": result["trackers"][""]["videos"], "left_out": result["left_out"].get("")})
        )
    return json.loads(saved.read_text())


def averaged(seeds: list[Any]) -> Any:
    if isinstance(seeds[0], dict):
        return {key: averaged([each[key] for each in seeds]) for key in seeds[0]}
    return seeds[0] and np.mean(seeds, axis=0)


def mean(scores: Scores, figure: str) -> float:
    return np.nanmean([video[figure] for video in scores["videos"].values()])


def row(name: str, seeds: list[Scores], student: Scores) -> str:
    """Intervals are over videos, or with under six of them over tracks, for the mean of the seeds."""
    scores = averaged(seeds)
    left_out = scores["left_out"] and (student["left_out"], scores["left_out"])
    lead = compare(student["videos"], scores["videos"], left_out=left_out)
    cells = [f"{mean(scores, figure):.1f}" for figure in (*COMPARED, "kept")]
    cells += ["{difference:+.1f} ({low:+.1f} to {high:+.1f})".format(**lead[figure]) for figure in COMPARED]
    cells.append(" ".join(f"{mean(each, 'delta_avg'):.1f}" for each in seeds))
    cells.append(" ".join(f"{video['delta_avg']:.1f}" for video in scores["videos"].values()))
    return f"| {name} | {' | '.join(cells)} |"


def evidence(run: Path, out: Path, data: str) -> str:
    """What the run could see of its last weights, beside how they truly changed."""
    summary = json.loads((run / "summary.json").read_text())
    first, last = summary["validations"][0], summary["validations"][-1]
    before, after = (score(out, data, snapshot(run, each["step"])) for each in (first, last))
    figures = {"pseudo_labels": "delta_avg", "cycle": "returned", "synthetic": "delta_avg"}
    seen = [
        f"{kind} {last[kind][key] - first[kind][key]:+.1f}" for kind, key in figures.items() if kind in last
    ]
    true = mean(after, "delta_avg") - mean(before, "delta_avg")
    return f"true change {true:+.1f}; {', '.join(seen)}; delivered step {summary['chosen_step']}"


def snapshot(run: Path, step: int) -> Path:
    return run / f"snapshots/step-{step:06d}.safetensors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="+", help="videos to learn from")
    parser.add_argument("--score", nargs="+", required=True, help="each as `evaluate --data` takes it")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--config", default="builtin")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run")
    parser.add_argument("--control", action="store_true", help="also the same steps on generated scenes")
    parser.add_argument("--teachers", action="store_true", help="also each teacher, and all of them fused")
    parser.add_argument(
        "--variant", action="append", default=[], metavar="'KEY=VALUE ...'", help="another run"
    )
    given = parser.parse_args()
    for data in given.score:
        read_benchmark(data)  # a wrong path should not cost a training run

    recipe = load_recipe(given.config, given.set)
    recipes = {"student": recipe}
    if given.control:  # without validation, which might hand back the starting weights
        recipes["control"] = load_recipe(recipe, ["student.synthetic_share=1", "student.validation_clips=0"])
    recipes |= {f"`{variant}`": load_recipe(recipe, shlex.split(variant)) for variant in given.variant}
    runs = {
        name: [fine_tuned(given.videos, given.out, replace(each, seed=seed)) for seed in given.seeds]
        for name, each in recipes.items()
    }
    for data in given.score:
        rows = {
            name: [score(given.out, data, run / "student.safetensors") for run in own]
            for name, own in runs.items()
        }
        rows["start"] = [score(given.out, data, snapshot(runs["student"][0], 0))]
        if given.teachers:
            for teacher in recipe.teachers.parsed_pool():
                if teacher.tracker != recipe.student.init:
                    rows[teacher.name] = [score(given.out, data, teacher.tracker, **teacher.options)]
            rows["fused"] = [score(given.out, data, "consensus", pool=recipe.teachers.pool)]
        print(f"\n{data}\n| | AJ | delta_avg | OA | kept | the student's lead ||| by seed | by video |")
        print(*(row(name, seeds, averaged(rows["student"])) for name, seeds in rows.items()), sep="\n")
        for name, own in runs.items():
            for run in own if name != "control" else ():
                say(f"{name}, {run.name}: {evidence(run, given.out, data)}")


if __name__ == "__main__":
    main()

"""The section about a finished training run, from the files that it left. No network is run here."""

import io
import json
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow.compute as pc

from pseudotrack import run_layout, storage
from pseudotrack.dataset.reader import Dataset
from pseudotrack.dataset.shard import DamagedShard
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.comparison import has_interval
from pseudotrack.report.charts import curve
from pseudotrack.report.labelling import stage_table
from pseudotrack.report.markup import Content, number, section, table, tag
from pseudotrack.report.players import player
from pseudotrack.tracks import Tracks, VisibilityRule

Summary = dict[str, Any]

_MAX_CLIPS = 3
# By kind of validation: its name, the figure that is plotted, and what that figure is evidence of.
_EVIDENCE = {
    "annotations": ("Your annotations", "delta_avg", "Accuracy on your footage"),
    "pseudo_labels": (
        "Held-out labels",
        "delta_avg",
        "Agreement with the teachers shows harm, but not gains",
    ),
}
_FIGURES = {"aj": "AJ", "oa": "OA"}


def read_summary(run: storage.Url) -> Summary:
    try:
        summary = json.loads(storage.read_bytes(storage.join(run, run_layout.SUMMARY)))
    except (OSError, ValueError):
        summary = None
    if not isinstance(summary, dict) or "validations" not in summary:
        raise UsageError(
            f"{storage.redact(run)} is not a finished training run: it has no summary.json of one."
        )
    return summary


def training_section(run: storage.Url, summary: Summary, dataset: Dataset) -> Element:
    terms = "" if summary["commercial_use"] else ", for non-commercial use only"
    note = (
        f"{summary['steps']:,} steps. The student holds the weights of step {summary['chosen_step']:,}. "
        f"Licence: {summary['licence']}{terms}."
    )
    return section(
        "training",
        "Training",
        note,
        tag("p.card.verdict", storage.redact(summary["verdict"])),
        tag("div.charts", *_curves(summary)),
        tag("h3", "The student beside its starting point"),
        _changes(summary),
        *_examples(run, summary, dataset),
        tag("h3", "Where the time went"),
        stage_table(summary["seconds"], dict.fromkeys(summary["seconds"], int(summary["steps"])), "Steps"),
    )


def _curves(summary: Summary) -> list[Element]:
    taken, losses = ([point[key] for point in summary["loss_curve"]] for key in ("step", "loss"))
    charts = [
        curve("Loss", "Training loss by step, and its mean in the first and last quarter.", taken, losses)
    ]
    for kind, (title, figure, meaning) in _EVIDENCE.items():
        if points := [(each["step"], each[kind][figure]) for each in summary["validations"] if kind in each]:
            steps, scores = zip(*points, strict=True)
            note = f"{_FIGURES.get(figure, figure)} by step. {meaning}."
            charts.append(curve(title, note, steps, scores, is_score=True))
    return charts


def _changes(summary: Summary) -> Element:
    by_step = {each["step"]: each for each in summary["validations"]}
    start, end = summary["validations"][0], by_step[summary["chosen_step"]]
    rows: list[list[Content]] = []
    for kind, (title, _, _) in _EVIDENCE.items():
        for place, (figure, change) in enumerate(summary["changes"].get(kind, {}).items()):
            enough = has_interval(change)
            rows.append(
                [
                    None if place else title,
                    _FIGURES.get(figure, figure),
                    number(start[kind][figure]),
                    number(end[kind][figure]),
                    number(change["difference"], "+z.1f"),
                    f"{change['low']:+z.1f} to {change['high']:+z.1f}" if enough else "n/a",
                    str(change["videos"]),
                    tag(f"span.{change['verdict']}", change["verdict"]) if enough else "too few videos",
                ]
            )
    header = ["Evidence", "Figure", "Start", "Student", "Change", "95% interval", "Videos", "Verdict"]
    return table(header, rows, numeric=range(2, 7)) if rows else tag("p.note", "This run was not validated.")


def _examples(run: storage.Url, summary: Summary, dataset: Dataset) -> list[Element]:
    """Players for the clips on which validation kept its answers, as far as they are in this dataset."""
    start, end = (_answers(run, step) for step in (0, summary["chosen_step"]))
    cards = []
    for key in [key for key in start if key in end][:_MAX_CLIPS]:
        row = pc.index(dataset.index["key"], key).as_py()
        try:
            sample = dataset.read(row) if row >= 0 else None
        except DamagedShard:
            continue
        queries, tracks = start[key]
        if sample and len(sample.frames) == len(tracks.xy):
            cards.append(player(sample, queries, {"starting point": tracks, "student": end[key][1]}))
    seen = "were held out of training" if summary.get("examples_held_out") else "were also trained on"
    return [tag("p.note", f"These clips {seen}."), tag("div.gallery", *cards)] if cards else []


def _answers(run: storage.Url, step: int) -> dict[str, tuple[np.ndarray, Tracks]]:
    """By clip, the queries and the network's tracks at this step."""
    try:
        arrays = np.load(io.BytesIO(storage.read_bytes(run_layout.examples_url(run, step))))
    except FileNotFoundError:
        return {}
    return {
        key: (
            arrays[f"{key}.queries"],
            VisibilityRule().tracks(*(arrays[f"{key}.{name}"] for name in ("xy", "visible", "confidence"))),
        )
        for key in dict.fromkeys(name.partition(".")[0] for name in arrays)
    }

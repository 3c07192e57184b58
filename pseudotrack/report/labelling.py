"""The sections about the dataset as a whole. Their size does not depend on the dataset's."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow.compute as pc
import yaml
from rich.filesize import decimal

from pseudotrack.configs.loading import public_form
from pseudotrack.dataset.quality import AGREEMENT_PIXELS
from pseudotrack.dataset.reader import Dataset
from pseudotrack.report.charts import histogram, share_bar
from pseudotrack.report.gallery import column
from pseudotrack.report.markup import Content, number, quoted, section, table, tag

Status = Mapping[str, Any]

_MAX_REASONS, _MAX_EXAMPLES = 20, 25
_MAX_RECIPE = 50_000


def overview(status: Status) -> Element:
    figures = {
        "videos labelled": f"{status['labelled']:,}",
        "videos skipped": f"{len(status['skipped']):,}",
        "clips": f"{status['clips']:,}",
        "frames": f"{status['frames']:,}",
        "shards": f"{status['shards']:,}",
        "stored": decimal(status["bytes"]),
    }
    warnings = []
    if status["pending"]:
        warnings.append(f"Labelling is not finished: {status['pending']:,} videos are pending.")
    if status["non_commercial"]:
        warnings.append("These labels, and models trained on them, are for non-commercial use only.")
    tiles = (tag("div.card", tag("dt", name), tag("dd", value)) for name, value in figures.items())
    return tag("div", tag("dl.tiles", *tiles), *(tag("p.warning", text) for text in warnings))


def distributions(dataset: Dataset) -> Element:
    near = f"Percent of visible labels that another teacher puts within {AGREEMENT_PIXELS:g} px."
    back = "Distance from the query after tracking a point away and back (cycle_error)."
    charts = [
        histogram(
            "Motion", "Speed of the visible points, in pixels per frame.", column(dataset, "motion"), False
        ),
        histogram("Visibility", "Percent of labels called visible.", column(dataset, "visible_share"), True),
        histogram("Agreement", near, column(dataset, "agreement"), True),
        histogram("Round-trip error", back, column(dataset, "cycle_error"), False),
    ]
    note = "Each chart counts clips. Agreement is not accuracy: teachers can make the same mistake."
    return section("distributions", "Distributions", note, tag("div.charts", *charts))


def teachers(dataset: Dataset) -> Element:
    rows = [
        [
            quoted(name),
            f"{len(_rows_of(dataset, name)):,}",
            quoted(teacher["licence"]),
            "allowed" if teacher["commercial_use"] else tag("strong.worse", "not allowed"),
            "trusted" if teacher["trusts_occluded"] else "not used",
            tag("code", (teacher["weights_sha256"] or "none")[:16]),
        ]
        for name, teacher in dataset.description["teachers"].items()
    ]
    header = ["Teacher", "Clips", "Licence", "Commercial use", "Hidden positions", "SHA-256 of weights"]
    note = "These labels were made by models. The frames keep the licences of their videos."
    return section("teachers", "Teachers and licences", note, table(header, rows, numeric=[1]))


def skipped(status: Status) -> Element:
    by_cause = defaultdict(list)
    for entry in status["skipped"]:
        by_cause[entry["reason"].partition(":")[0]].append(entry)  # what follows a colon is detail
    causes = sorted(by_cause.items(), key=lambda item: -len(item[1]))
    parts = [_cause(cause, entries) for cause, entries in causes[:_MAX_REASONS]]
    if others := [entry for _, entries in causes[_MAX_REASONS:] for entry in entries]:
        parts.append(_cause("other reasons", others))
    if status["drops"]:
        rows: list[list[Content]] = [
            [quoted(why), f"{n:,}"] for why, n in islice(status["drops"].items(), _MAX_REASONS)
        ]
        parts += [tag("h3", "Clips dropped"), table(["Reason", "Clips"], rows, numeric=[1])]
    note = (
        f"{len(status['skipped']):,} of {status['videos']:,} videos gave no clip, and "
        f"{sum(status['drops'].values()):,} candidate clips were dropped."
    )
    return section("skipped", "Skipped and dropped", note, *parts)


def throughput(status: Status, dataset: Dataset) -> Element:
    frames = dict.fromkeys(status["seconds"], int(status["frames"]))
    for name in dataset.teachers:  # each sees only the clips that it was drawn for
        frames[f"track {name}"] = int(column(dataset, "frames")[_rows_of(dataset, name)].sum())
    note = "Times are summed over all workers. A rate is the speed of one worker in that stage."
    return section("throughput", "Throughput", note, stage_table(status["seconds"], frames, "Frames"))


def stage_table(seconds: Mapping[str, float], done: Mapping[str, int], unit: str) -> Element:
    total = sum(seconds.values()) or 1
    rows: list[list[Content]] = [
        [quoted(stage), number(busy), number(done[stage] / busy if busy else None), share_bar(busy / total)]
        for stage, busy in sorted(seconds.items(), key=lambda item: -item[1])
    ]
    return table(["Stage", "Seconds", f"{unit} per second", "Share of the time"], rows, numeric=[1, 2])


def recipe(dataset: Dataset) -> Element:
    text = yaml.safe_dump(public_form(dataset.description["recipe"]), sort_keys=False, allow_unicode=True)
    details = tag("details.card", tag("summary", "All settings"), tag("pre", text[:_MAX_RECIPE]))
    return section("recipe", "Recipe", "The settings that made these labels.", details)


def _rows_of(dataset: Dataset, teacher: str) -> np.ndarray:
    drawn = dataset.index["teachers"]
    return pc.list_parent_indices(drawn).filter(pc.equal(pc.list_flatten(drawn), teacher)).to_numpy()


def _cause(cause: str, entries: list[dict[str, str]]) -> Element:
    rows = [[quoted(entry["source"]), quoted(entry["reason"])] for entry in entries[:_MAX_EXAMPLES]]
    more = len(entries) - len(rows)
    return tag(
        "details.card",
        tag("summary", quoted(cause), tag("span.count", f"{len(entries):,}")),
        table(["Video", "Reason"], rows),
        tag("p.note", f"And {more:,} more: pseudotrack status --json lists them all.") if more else None,
        **({"open": ""} if len(entries) <= 5 else {}),
    )

"""Which clips the page shows: a random sample, the best and the worst."""

import time
from itertools import zip_longest
from xml.etree.ElementTree import Element

import numpy as np

from pseudotrack.dataset.quality import agreement
from pseudotrack.dataset.reader import Dataset
from pseudotrack.dataset.shard import DamagedShard
from pseudotrack.report.markup import quoted, section, tag
from pseudotrack.report.players import player
from pseudotrack.seeds import generator

_RANDOM, _EXTREME = 8, 4
_CANDIDATES = 200
_PATIENCE = 15  # seconds, after which huge clips or a slow store cost the page some clips
# The evidence by which clips are ranked, the strongest first: column, sign that makes it a merit, name.
_RANKINGS = (
    ("agreement", 1, "agreement between teachers"),
    ("cycle_error", -1, "round-trip error"),
    ("visible_share", 1, "share of visible points"),
)
_FACTS = {
    "motion": "motion {:.1f} px per frame",
    "visible_share": "{:.0%} visible",
    "agreement": "{:.0%} agreement",
    "cycle_error": "round-trip error {:.1f} px",
}


def clip_section(dataset: Dataset) -> Element:
    if not len(dataset):
        return section("clips", "Clips", "No clip has been labelled yet.")
    groups = _choose(dataset)
    galleries = [tag("div.gallery") for _ in groups]
    deadline = time.monotonic() + _PATIENCE
    for rows in zip_longest(*(rows for _, _, rows in groups)):
        for gallery, row in zip(galleries, rows, strict=True):
            if row is not None and time.monotonic() < deadline:
                gallery.append(_card(dataset, row))
    parts: list[Element] = []
    for (title, note, _), gallery in zip(groups, galleries, strict=True):
        parts += [tag("h3", title), tag("p.note", note), gallery] if len(gallery) else []
    alone = len(dataset.teachers) > 1 and dataset.index["agreement"].null_count == len(dataset)
    teachers = (
        "Set teachers.per_clip to 2 or more to see teachers side by side."
        if alone
        else "A clip's teachers are shown side by side."
    )
    return section(
        "clips",
        "Clips",
        f"Each clip shows a sample of its stored points. {teachers} Click a clip for full screen.",
        *parts,
    )


def column(dataset: Dataset, name: str) -> np.ndarray:
    """One figure of every clip, NaN where it has none."""
    return dataset.index[name].to_numpy().astype(float)


def _choose(dataset: Dataset) -> list[tuple[str, str, list[int]]]:
    name, sign, evidence = next(
        (each for each in _RANKINGS if np.isfinite(column(dataset, each[0])).any()), _RANKINGS[-1]
    )
    merit, motion = sign * column(dataset, name), np.nan_to_num(column(dataset, "motion"))
    ranked = np.argsort(merit, kind="stable")[: np.isfinite(merit).sum()]
    count = min(_EXTREME, len(ranked) // 2)
    worst = _varied(dataset, ranked[: len(ranked) // 2], count)
    # Anything can track a still picture.
    better = ranked[len(ranked) // 2 :][::-1]
    best = _varied(dataset, better[motion[better] >= np.median(motion[better])], count) if count else []
    rng = generator(dataset.description["recipe"]["seed"], "report")
    others = np.delete(np.arange(len(dataset)), best + worst)
    random = rng.choice(others, min(_RANDOM, len(others)), replace=False).tolist()
    return [
        ("A random sample", "Chosen at random from the clips that are not shown below.", random),
        ("The best", f"Ranked by {evidence}, among clips that have motion.", best),
        ("The worst", f"Ranked by {evidence}. If many look like these, set student.filter.", worst),
    ]


def _varied(dataset: Dataset, rows: np.ndarray, count: int) -> list[int]:
    """The first rows, from different videos as far as possible."""
    rows = rows[:_CANDIDATES]
    sources = dataset.index["source"].take(rows).to_pylist()
    repeats = [sources[:place].count(source) for place, source in enumerate(sources)]
    return rows[np.sort(np.argsort(repeats, kind="stable")[:count])].tolist()


def _card(dataset: Dataset, row: int) -> Element:
    try:
        sample = dataset.read(row)
    except DamagedShard as error:
        return tag("article.card", tag("p.warning", quoted(str(error))))
    figures = {form: dataset.index[name][row].as_py() for name, form in _FACTS.items()}
    facts = " · ".join(form.format(value) for form, value in figures.items() if value is not None)
    return player(sample, sample.queries, sample.labels, facts, agreement(sample))

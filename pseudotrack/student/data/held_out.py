"""Keeping whole source videos out of training, to validate on."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack.seeds import generator


def split(tables: Sequence[pa.Table], share: float, clips: int, seed: int) -> dict[str, Any]:
    """The `sources` to hold out of every dataset, and at most `clips` of their `clips` as [dataset, key].

    No more videos are held out than get used, and no dataset gives up its last. If none can be spared, the
    clips are training clips, good only for checks that need no labels.
    """
    rng = generator(seed, "held out")
    remaining = [set(table["source"].unique().to_pylist()) for table in tables]
    everything = sorted(set().union(*remaining))
    wanted = min(clips, max(1, round(share * len(everything)))) if share else 0
    sources: list[str] = []
    for source in map(everything.__getitem__, rng.permutation(len(everything))):
        if len(sources) == wanted:
            break
        if {source} not in remaining:
            sources.append(source)
            for each in remaining:
                each.discard(source)

    by_source: dict[str, list[tuple[int, str]]] = {source: [] for source in sources or everything[:clips]}
    for number, table in enumerate(tables):
        for row in table.filter(pc.field("source").isin(pa.array(list(by_source), pa.string()))).to_pylist():
            by_source[row["source"]].append((number, row["key"]))
    # Each video's first clip, then each one's second, and so on.
    turns = sorted((turn, clip) for each in by_source.values() for turn, clip in enumerate(each))
    return {"sources": sources, "clips": [clip for _, clip in turns[:clips]]}

"""Keeping whole videos out of training, to validate on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pseudotrack.dataset.keys import is_marked, video_signature
from pseudotrack.seeds import generator


def split(tables: Sequence[pa.Table], share: float, clips: int, seed: int) -> dict[str, Any]:
    """The `sources` to hold out of every dataset, their `marks`, and some of their `clips` as [dataset, key].

    Videos that share a mark go together. No more groups are held out than `clips`, and no dataset gives up
    its last, or one with keyframes. If none can be spared, the clips are training clips, good only for checks
    that need no labels.
    """
    marks = [_marks(table) for table in tables]
    group_of = _groups([each for table in marks for each in table])
    members: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for number, table in enumerate(tables):
        for key, (video, *_) in zip(table["key"].to_pylist(), marks[number], strict=True):
            members[group_of[video]].append((number, key))
    remaining = [{group_of[video] for video, *_ in table} for table in marks]
    everything = sorted(members)
    wanted = min(clips, max(1, round(share * len(everything)))) if share else 0
    with_keyframes = {group for group, own in members.items() if any(is_marked(key) for _, key in own)}
    groups: list[str] = []
    for group in map(everything.__getitem__, generator(seed, "held out").permutation(len(everything))):
        if len(groups) == wanted:
            break
        if {group} not in remaining and group not in with_keyframes:
            groups.append(group)
            for each in remaining:
                each.discard(group)

    # Each group's first clip, then each one's second, and so on.
    turns = sorted(
        (turn, clip) for each in groups or everything[:clips] for turn, clip in enumerate(members[each])
    )
    held = sorted(mark for mark, group in group_of.items() if group in groups)
    videos = {video for table in marks for video, *_ in table}
    return {
        "sources": [mark for mark in held if mark in videos],
        "marks": held,
        "clips": [clip for _, clip in turns[:clips]],
    }


def held_marks(agreed: Mapping[str, Any]) -> list[str]:
    """Of what `split` returned. A run of release 0.2.0 went by names alone."""
    return agreed.get("marks", agreed["sources"])


def without(clips: pa.Table, held: Sequence[str]) -> pa.Table:
    """The clips that have none of these marks. That keeps out copies which come later, too."""
    if not held:
        return clips
    return clips.filter(pa.array(map(set(held).isdisjoint, _marks(clips)), pa.bool_()))


def _marks(clips: pa.Table) -> list[list[str]]:
    """For each clip its video's name, its content, and the episode that its cameras share."""
    sources, keys = clips["source"].to_pylist(), clips["key"].to_pylist()
    episodes = clips["episode"].to_pylist() if "episode" in clips.column_names else [None] * len(clips)
    marks = []
    for source, key, episode in zip(sources, keys, episodes, strict=True):
        names = [source] if episode is None else [f"{source}#episode-{episode}", f"episode {episode}"]
        marks.append([*names, f"content {signature}"] if (signature := video_signature(key)) else names)
    return marks


def _groups(linked: list[list[str]]) -> dict[str, str]:
    """For each mark, the first of those that clips link it to."""
    parent: dict[str, str] = {}

    def root(mark: str) -> str:
        while parent.setdefault(mark, mark) != mark:
            parent[mark] = mark = parent[parent[mark]]
        return mark

    for first, *others in linked:
        joined = root(first)
        for other in others:
            parent[root(other)] = joined
    return {mark: root(mark) for mark in list(parent)}

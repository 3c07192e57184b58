"""Keeping whole videos out of training, or the ends of a few videos, to validate on."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from pseudotrack.dataset.keys import is_marked, video_signature
from pseudotrack.dataset.sample import Sample
from pseudotrack.seeds import generator

Split = Mapping[str, Any]


class _Clip(NamedTuple):
    start: float
    end: float
    dataset: int
    key: str


def split(tables: Sequence[pa.Table], share: float, clips: int, seed: int) -> dict[str, Any]:
    """What to hold out of every dataset, and up to `clips` of its `clips`, as [dataset, key].

    Whole videos are listed as `sources`, with their `marks`. Where `share` of the videos is less than one,
    `cuts` gives instead, by mark, the second from which a video is held out.

    Videos that share a mark go together. No dataset gives up its last video, or any part of one with
    keyframes. If nothing can be spared, the clips are training clips, good only for checks without labels.
    """
    marks = [_marks(table) for table in tables]
    group_of = _groups([each for table in marks for each in table])
    members: dict[str, list[_Clip]] = defaultdict(list)
    for number, table in enumerate(tables):
        rows = zip(*(table[name].to_pylist() for name in ("start", "end", "key")), marks[number], strict=True)
        for start, end, key, (video, *_) in rows:
            members[group_of[video]].append(_Clip(start, end, number, key))
    everything = sorted(members)
    shuffled = map(everything.__getitem__, generator(seed, "held out").permutation(len(everything)))
    spare = [group for group in shuffled if not any(is_marked(clip.key) for clip in members[group])]

    if 0 < share * len(everything) < 1:
        wanted = min(clips, math.ceil(share * sum(map(len, tables))))
        if ends := _last_clips({group: members[group] for group in spare}, wanted):
            return {
                "sources": [],
                "cuts": {mark: ends[group][-1].start for mark, group in group_of.items() if group in ends},
                "clips": [(clip.dataset, clip.key) for own in ends.values() for clip in own],
            }

    remaining = [{group_of[video] for video, *_ in table} for table in marks]
    wanted = min(clips, max(1, round(share * len(everything)))) if share else 0
    groups: list[str] = []
    for group in spare:
        if len(groups) == wanted:
            break
        if {group} not in remaining:
            groups.append(group)
            for each in remaining:
                each.discard(group)

    # Each group's first clip, then each one's second, and so on.
    turns = sorted(
        (turn, (clip.dataset, clip.key))
        for each in groups or everything[:clips]
        for turn, clip in enumerate(members[each])
    )
    held = sorted(mark for mark, group in group_of.items() if group in groups)
    videos = {video for table in marks for video, *_ in table}
    return {
        "sources": [mark for mark in held if mark in videos],
        "marks": held,
        "clips": [clip for _, clip in turns[:clips]],
    }


def holds_any(agreed: Split) -> bool:
    return bool(agreed["sources"] or agreed.get("cuts"))


def without(clips: pa.Table, agreed: Split) -> pa.Table:
    """The clips that are for the most part not held out. That keeps out copies which come later, too."""
    if not holds_any(agreed):
        return clips
    held = set(agreed.get("marks", agreed["sources"]))  # a run of release 0.2.0 went by names alone
    rows = zip(_marks(clips), clips["start"].to_pylist(), clips["end"].to_pylist(), strict=True)
    kept = [held.isdisjoint(own) and (start + end) / 2 < _cut(own, agreed) for own, start, end in rows]
    return clips.filter(pa.array(kept, pa.bool_()))


def held_from(sample: Sample, agreed: Split) -> float:
    """The second from which this clip's labels must not be learnt."""
    return _cut(_marks_of(sample.source, sample.key, sample.episode), agreed)


def _cut(marks: list[str], agreed: Split) -> float:
    return min(agreed.get("cuts", {}).get(mark, math.inf) for mark in marks)


def _last_clips(members: Mapping[str, list[_Clip]], wanted: int) -> dict[str, list[_Clip]]:
    """Each group's last clip, then its last but one, and so on, while each dataset keeps a clip before it."""
    candidates = []
    for place, (group, own) in enumerate(members.items()):
        earliest = {clip.dataset: clip.end for clip in sorted(own, key=lambda clip: -clip.end)}
        latest_first = [clip for clip in sorted(own, reverse=True) if clip.start > max(earliest.values())]
        candidates += [(turn, place, group, clip) for turn, clip in enumerate(latest_first)]
    chosen = defaultdict(list)
    for *_, group, clip in sorted(candidates)[:wanted]:
        chosen[group].append(clip)
    return chosen


def _marks(clips: pa.Table) -> list[list[str]]:
    episodes = clips["episode"].to_pylist() if "episode" in clips.column_names else [None] * len(clips)
    return list(map(_marks_of, clips["source"].to_pylist(), clips["key"].to_pylist(), episodes))


def _marks_of(source: str, key: str, episode: int | str | None) -> list[str]:
    """A clip's video's name, its content, and the episode that its cameras share."""
    names = [source] if episode is None else [f"{source}#episode-{episode}", f"episode {episode}"]
    return [*names, f"content {signature}"] if (signature := video_signature(key)) else names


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

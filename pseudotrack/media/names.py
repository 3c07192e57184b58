"""What a file's name says: a video, an image of a numbered sequence, or something to pass over."""

import re
from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal

_VIDEO_ENDINGS = """
    264 265 3g2 3gp apng asf avi cine dav divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mjpg
    mkv mod mov mp4 mpeg mpg mts mxf nut ogv qt rm rmvb ser ts vob webm wmv wtv y4m
"""
VIDEO_SUFFIXES = frozenset(f".{ending}" for ending in _VIDEO_ENDINGS.split())
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".bmp", ".dpx", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}
MASK_ENDING = ".mask.png"

_WHOLE, _DECIMAL = re.compile(r"([0-9]+)"), re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def suffix(name: str) -> str:
    """The lower-case extension of a name or URL, with its dot."""
    stem, dot, ending = name.rpartition("/")[2].rpartition(".")
    return dot + ending.lower() if stem else ""


def is_hidden(name: str) -> bool:
    """What operating systems and file servers leave among users' files."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle")


def sequences(names: Collection[str]) -> dict[str, list[str]]:
    """The numbered images among a folder's names, in natural order, by pattern such as `cam2_*.png`."""
    # 7.25 is a time before 7.5. But no way of writing times gives both .9 and .10: those count frames.
    counted = all(any(mark in name for name in names) for mark in (".9.", ".10."))
    number = _WHOLE if counted else _DECIMAL
    alike = defaultdict(list)
    for name in names:
        ending = suffix(name)
        if ending in IMAGE_SUFFIXES and not is_hidden(name) and not name.lower().endswith(MASK_ENDING):
            parts = number.split(name[: -len(ending)])  # text, number, text, ...
            parts[-1] += ending
            alike[tuple(parts[::2])].append((name, parts))
    found: dict[str, list[str]] = {}
    for group in alike.values():
        if len(group) > 1 and len(group[0][1]) > 1:
            found |= _split_by_counter(group)
    return found


def _split_by_counter(group: list[tuple[str, list[str]]]) -> dict[str, list[str]]:
    """Of several numbers in a name, the one with the most values counts frames.

    If its values repeat, the others tell cameras or channels apart. If not, they are part of the count.
    """
    group.sort(key=lambda item: ([Decimal(number) for number in item[1][1::2]], item[0]))
    values = {place: len({parts[place] for _, parts in group}) for place in range(1, len(group[0][1]), 2)}
    counter = max(values, key=lambda place: (values[place], place))
    varying = {counter} if values[counter] < len(group) else {place for place in values if values[place] > 1}
    found = defaultdict(list)
    for name, parts in group:
        found["".join("*" if place in varying else part for place, part in enumerate(parts))].append(name)
    return {pattern: members for pattern, members in found.items() if len(members) > 1}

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

_WHOLE, _DECIMAL = r"\d+", r"\d+(?:\.\d+)?"
# A date or a time of day is one number, though it is written as several.
_YEAR = r"(?:19|20)\d\d"
_YEAR_LAST = re.compile(rf"(\d\d)[-_.](\d\d)[-_.]({_YEAR})(?!\d)")
_DATE = rf"(?:{_YEAR}[-_.]\d\d[-_.]\d\d|{_YEAR}\d{{4}}|\d\d[-_.]\d\d[-_.]{_YEAR})"
_TIME = r"\d\d?[-_.:h]\d\d(?:[-_.:m]\d\d)?"
_TIME_ALONE = r"\d\d?(?:-\d\d-\d\d|\.\d\d\.\d\d|:\d\d(?::\d\d)?|h\d\d(?:m\d\d)?)"
_CLOCK = rf"(?:{_DATE}(?:(?:[-_T, ]+| at ){_TIME})?|{_TIME_ALONE})(?!\d)"
_UNDERSCORED = re.compile(r"(?<!\d)\d\d_(\d\d)_(\d\d)(?!\d)")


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
    clock = f"{_CLOCK}|\\d\\d_\\d\\d_\\d\\d(?!\\d)" if _has_underscored_times(names) else _CLOCK
    number = re.compile(f"({clock}|{_WHOLE if counted else _DECIMAL})", re.ASCII)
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
            found |= _split_by_counter(group, re.compile(clock))
    return found


def _has_underscored_times(names: Collection[str]) -> bool:
    """`10_15_58` may also be a well, a plane and a frame. Those count without gaps, and seldom wrap at 60."""
    found = [(int(each[1]), int(each[2])) for each in map(_UNDERSCORED.search, names) if each]
    minutes, seconds = ({pair[place] for pair in found} for place in (0, 1))
    counts = _is_gapless(seconds) and len(seconds) != 60 and (len(seconds) > 1 or len(minutes) != 60)
    return bool(found) and 30 <= max(minutes | seconds) < 60 and not (counts and min(seconds) <= 1)


def _is_gapless(numbers: set[int]) -> bool:
    return not numbers or max(numbers) - min(numbers) < len(numbers)


def _split_by_counter(group: list[tuple[str, list[str]]], clock: re.Pattern[str]) -> dict[str, list[str]]:
    """Of several numbers in a name, the one with the most values counts frames.

    If its values repeat, the others tell cameras or channels apart. If not, they are part of the count.
    """
    dates = [date for _, parts in group for part in parts[1::2] if (date := _YEAR_LAST.match(part))]
    year_first = r"\3-\1-\2" if any(int(date[2]) > 12 for date in dates) else r"\3-\2-\1"

    def order(number: str) -> list[Decimal]:
        if not clock.fullmatch(number):
            return [Decimal(number)]
        return [Decimal(each) for each in re.findall(r"\d+", _YEAR_LAST.sub(year_first, number))]

    group.sort(key=lambda item: ([order(number) for number in item[1][1::2]], item[0]))
    fields = _fields([parts for _, parts in group], clock)
    values = {field: len({tuple(parts[place] for place in field) for _, parts in group}) for field in fields}
    counter = max(values, key=lambda field: (values[field], field))
    places = counter if values[counter] < len(group) else [place for field in fields for place in field]
    varying = {place for place in places if len({parts[place] for _, parts in group}) > 1} or set(counter)
    found = defaultdict(list)
    for name, parts in group:
        found["".join("*" if place in varying else part for place, part in enumerate(parts))].append(name)
    return {pattern: members for pattern, members in found.items() if len(members) > 1}


def _fields(group: list[list[str]], clock: re.Pattern[str]) -> list[tuple[int, ...]]:
    """The places of each number. After a clock, `101558` or `250` is more of it, unless it counts frames."""
    first, fields = group[0], list[tuple[int, ...]]()
    for place in range(1, len(first), 2):
        follows = fields and clock.fullmatch(first[fields[-1][0]]) and first[place - 1] in tuple("-_.,T ")
        numbers = {parts[place].replace(".", "") for parts in group}
        is_long = follows and all(len(number) >= 3 and number.isdigit() for number in numbers)
        if is_long and (len(numbers) == 1 or not _is_gapless(set(map(int, numbers)))):
            fields[-1] += (place,)
        else:
            fields.append((place,))
    return fields

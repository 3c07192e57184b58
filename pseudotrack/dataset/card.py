"""The README that travels with a dataset."""

import html
import zlib
from importlib.resources import files
from string import Template
from typing import Any

import yaml

from pseudotrack import storage
from pseudotrack.dataset import layout

_LABELLING = ("seed", "clips", "queries", "teachers")


def write_card(url: str, description: dict[str, Any], status: dict[str, Any]) -> None:
    """Publishers add to the card, so it is only replaced while it still ends in its own checksum."""
    card = storage.join(url, layout.CARD)
    if storage.info(card):
        stored = storage.read_bytes(card)
        if stored != _sealed(stored.rpartition(b"\n<!--")[0]):
            return
    storage.write_bytes(card, _sealed(_card(description, status).encode()))


def _sealed(text: bytes) -> bytes:
    return text + b"\n<!-- Written by pseudotrack, and kept up to date until edited: %08x -->\n" % zlib.crc32(
        text
    )


def _card(description: dict[str, Any], status: dict[str, Any]) -> str:
    teachers = description["teachers"]
    rows = [
        f"| {_cell(name)} | {_cell(teacher['licence'])} | {teacher['weights_sha256'] or 'no weights'} |"
        for name, teacher in teachers.items()
    ]
    terms = (
        "**These labels, and models trained on them, are for non-commercial use only.**"
        if status["non_commercial"]
        else "No teacher's licence bars commercial use of the labels."
    )
    recipe = yaml.safe_dump({key: description["recipe"][key] for key in _LABELLING}, sort_keys=False)
    return Template((files(__package__) / "card.md").read_text()).substitute(
        clips=f"{status['clips']:,}",
        videos=f"{status['labelled']:,}",
        shards=f"{status['shards']:,}",
        format=description["format"],
        teachers="\n".join(rows),
        terms=terms,
        recipe="".join(f"    {line}\n" for line in recipe.splitlines()).rstrip(),
    )


def _cell(text: str) -> str:
    """Names come from users: neither Markdown nor HTML may act on them."""
    return "".join(f"&#{ord(each)};" if each in "|[]*`\\\n" else each for each in html.escape(text))

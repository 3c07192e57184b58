"""The README that travels with a dataset."""

import html
import zlib
from importlib.resources import files
from string import Template
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from pseudotrack import storage
from pseudotrack.dataset import layout

_LABELLING = ("seed", "clips", "queries", "teachers")
_HUB_LICENCES = {
    "apache-2.0",
    "mit",
    "bsd-3-clause",
    "cc-by-4.0",
    "cc-by-nc-4.0",
    "cc-by-nc-sa-4.0",
    "cc0-1.0",
}
# All that `encoding.py` may store of a clip besides its frames: each field's type, and its dimensions if any.
_MEMBERS = {
    "json": {
        **dict.fromkeys(["source", "episode"], "string"),
        **{"timestamps": "float64 1", "teachers": "string 1"},
        **dict.fromkeys(["frame_numbers", "source_size", "resized_size"], "int64 1"),
        **dict.fromkeys(["top", "left", "seed"], "int64"),
    },
    "labels.npz": {
        **dict.fromkeys(["queries", "cycle_error"], "float32 2"),
        **dict.fromkeys(["xy", "xyz"], "float32 4"),
        **dict.fromkeys(["visibility", "confidence", "agreement", "depth", "keyframes"], "float32 3"),
        **dict.fromkeys(["valid", "dynamic"], "bool 3"),
        "hidden": "bool 2",
        **dict.fromkeys(["intrinsics", "extrinsics"], "float64 3"),
    },
}


def write_card(url: str, description: dict[str, Any], status: dict[str, Any], index: pa.Table) -> None:
    """Publishers add to the card, so it is only replaced while it still ends in its own checksum."""
    card = storage.join(url, layout.CARD)
    if storage.info(card):
        stored = storage.read_bytes(card)
        if stored != _sealed(stored.rpartition(b"\n<!--")[0]):
            return
    header = yaml.safe_dump(_header(description, index), sort_keys=False)
    text = f"---\n{header}---\n{_card(description, status)}"
    storage.write_bytes(card, _sealed(text.encode()))


def _header(description: dict[str, Any], index: pa.Table) -> dict[str, Any]:
    """For the Hugging Face Hub. Without `features`, `datasets` would keep only what the first clip has."""
    licences = {teacher["licence"].lower() for teacher in description["teachers"].values()}
    restricted = {
        each["licence"].lower() for each in description["teachers"].values() if not each["commercial_use"]
    }
    governing = restricted or licences
    is_known = len(governing) == 1 and governing <= _HUB_LICENCES
    licence = (
        {"license": governing.pop()} if is_known else {"license": "other", "license_name": "see-teachers"}
    )
    # Also the frames of clips that are still to come, since an edited card is not written again.
    longest = max(pc.max(index["frames"]).as_py() or 0, description["recipe"]["clips"]["frames"])
    frames = [{"name": f"{t:03d}.jpg", "dtype": "image"} for t in range(longest)]
    members = [{"name": name, "struct": _features(fields)} for name, fields in _MEMBERS.items()]
    others = _features({"short.json": "string 1", "__key__": "string", "__url__": "string"})
    return {
        **licence,
        "tags": ["point-tracking", "model-labelled", "webdataset"],
        "configs": [{"config_name": "default", "data_files": [{"split": "train", "path": "shards/*.tar"}]}],
        "dataset_info": {"features": [*members, *frames, *others]},
    }


def _features(fields: dict[str, str]) -> list[dict[str, Any]]:
    features = []
    for name, kind in fields.items():
        dtype, _, dimensions = kind.partition(" ")
        feature: Any = dtype if dimensions else {"dtype": dtype}
        for _ in range(int(dimensions or 0)):
            feature = {"sequence": feature}
        features.append({"name": name, **feature})
    return features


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

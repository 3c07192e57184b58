"""The table of settings in the configuration page: `python -m pseudotrack.configs.reference` prints it."""

import json
from collections import defaultdict
from dataclasses import Field, fields
from typing import Any

from pseudotrack.configs.fields import walk
from pseudotrack.configs.recipe import Recipe
from pseudotrack.configs.student import TrainingSettings

_SHARED = "student and pretrain"
_SHARED_NOTE = "Put `student.` or `pretrain.` before each key, as in `student.steps`."


def reference() -> str:
    recipe, shared = Recipe(), {entry.name for entry in fields(TrainingSettings)}
    tables = defaultdict(list)
    for key, default, entry in walk(recipe):
        section, shown = key.rpartition(".")[0], _shown(default)
        if section in ("student", "pretrain") and entry.name in shared:
            if section == "pretrain":
                continue
            section, key = _SHARED, entry.name
            if (other := getattr(recipe.pretrain, key)) != default:
                shown += f"; in `pretrain`, {_shown(other)}"
        tables[section].append(f"| `{key}` | {shown} | {_allowed(entry)} | {entry.metadata['help']} |")
    lines = []
    for section, rows in tables.items():
        lines += [f"### {section or 'Top level'}", "", *([_SHARED_NOTE, ""] if section == _SHARED else [])]
        lines += ["| key | default | allowed | meaning |", "|---|---|---|---|", *rows, ""]
    return "\n".join(lines)


def _shown(default: Any) -> str:
    return f"`{json.dumps(default)}`".replace('"', "")


def _allowed(entry: Field) -> str:
    least, most, choices = (entry.metadata[name] for name in ("least", "most", "choices"))
    if choices:
        return ", ".join(choices)
    if least is None:
        return ""
    return f"{least:g} or more" if most is None else f"{least:g} to {most:g}"


if __name__ == "__main__":
    print(reference(), end="")

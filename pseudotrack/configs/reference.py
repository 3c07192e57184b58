"""The table of settings in the configuration page: `python -m pseudotrack.configs.reference` prints it."""

import json
from dataclasses import Field
from itertools import groupby

from pseudotrack.configs.fields import walk
from pseudotrack.configs.recipe import Recipe


def reference() -> str:
    lines = []
    for section, settings in groupby(walk(Recipe()), lambda setting: setting[0].rpartition(".")[0]):
        lines += [
            f"### {section or 'Top level'}",
            "",
            "| key | default | allowed | meaning |",
            "|---|---|---|---|",
        ]
        for key, default, entry in settings:
            shown = json.dumps(default).replace('"', "")
            lines.append(f"| `{key}` | `{shown}` | {_allowed(entry)} | {entry.metadata['help']} |")
        lines.append("")
    return "\n".join(lines)


def _allowed(entry: Field) -> str:
    least, most, choices = (entry.metadata[name] for name in ("least", "most", "choices"))
    if choices:
        return ", ".join(choices)
    if least is None:
        return ""
    return f"{least:g} or more" if most is None else f"{least:g} to {most:g}"


if __name__ == "__main__":
    print(reference(), end="")

"""Local videos are named by their paths within the given folders, so that a dataset can be published."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import cache

from pseudotrack.dataset.folders import folder_id, remember
from pseudotrack.dataset.plans import Plan
from pseudotrack.pipeline.source import Catalog

_PRIVATE_DEPTH = 3  # as in /home/ann/project


def with_short_names(inputs: Catalog, plan: Plan) -> Catalog:
    """A video that the plan knows keeps its name, however it is given this time."""
    roots = {entry.source: entry.root for entry in plan.entries if entry.root}
    known_roots, absolute = (
        set(roots.values()),
        {each.source for each in plan.entries if each.source[0] == "/"},
    )
    names: dict[str, str] = {}

    @cache
    def known_folders(folder: str) -> tuple[tuple[str, str], ...]:
        above = known_folders(_parent(folder)) if folder else ()
        return (*above, (folder, root)) if (root := folder_id(folder)) in known_roots else above

    new = []
    for path in sorted({*inputs.names(), *(name for name, _ in inputs.skipped)} - absolute):
        if path.startswith("/"):
            for folder, root in known_folders(_parent(path)):
                inside = path[len(folder) + 1 :]
                names.update((path, name) for name in (inside, f"{root}/{inside}") if roots.get(name) == root)
            new += [] if path in names else [path]
    for given, paths in _by_folder(new, inputs.folders).items():
        # A name that is taken gains its folder's name, or else a hash of that folder's path.
        for folder, prefix in ((given, ""), (_parent(given), ""), (given, f"{folder_id(given)}/")):
            short = {path: prefix + path[len(folder) + 1 :] for path in paths}
            if not any(name in roots for name in short.values()):
                break
        names |= short
        roots |= dict.fromkeys(short.values(), folder_id(folder))
    used = {
        roots[name]: path[: -len(name.removeprefix(f"{roots[name]}/")) - 1] for path, name in names.items()
    }
    for folder in used.values():
        remember(folder)
    sources = [
        replace(each, name=names[each.name]) if each.name in names else each for each in inputs.sources
    ]
    skipped = [(names.get(name, name), reason) for name, reason in inputs.skipped]
    return Catalog(sources, skipped, roots=roots)


def _by_folder(paths: list[str], given: list[str]) -> dict[str, list[str]]:
    """Under the outermost folder that was given, or else under the one that they have in common."""
    folders, groups, elsewhere = set(given), defaultdict(list), defaultdict(list)

    @cache
    def outermost(folder: str) -> str | None:
        return (outermost(_parent(folder)) if folder else None) or (folder if folder in folders else None)

    for path in paths:
        if folder := outermost(_parent(path)):
            groups[folder].append(path)
        else:
            elsewhere[tuple(_parent(path).split("/")[: _PRIVATE_DEPTH + 1])].append(path)
    for group in elsewhere.values():
        groups[os.path.commonpath({f"{_parent(path)}/" for path in group}).rstrip("/")] += group
    return groups


def _parent(path: str) -> str:
    return path.rpartition("/")[0]

"""The Python API page names everything that is exported, with its real signature, members and defaults."""

import dataclasses
import inspect
import pkgutil
import re

import pytest

import pseudotrack
from tests.test_docs import ROOT

PAGE = (ROOT / "docs/reference/python-api.md").read_text()
ENTRIES = {
    name: (parameters, body)
    for name, parameters, body in re.findall(r"^### `([\w.]+)(\(.*?\))?`\n(.*?)(?=^##|\Z)", PAGE, re.M | re.S)
}
# The members of these are set by their constructors, or are only declared by a protocol.
EXAMPLES = {
    "pseudotrack.Tracker": lambda: pseudotrack.load_tracker("tiny"),
    "pseudotrack.dataset.reader.Dataset": lambda: pseudotrack.open_dataset(
        ROOT / "tests/stored/format-1/dataset"
    ),
}


def written(function):
    """Its parameters as the page writes them: without types or `self`."""
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(plain))


def test_every_exported_name_has_an_entry():
    assert {f"pseudotrack.{name}" for name in pseudotrack.__all__} <= ENTRIES.keys()


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_is_true(name):
    (parameters, body), real = ENTRIES[name], pkgutil.resolve_name(name)
    if not inspect.isclass(real):
        assert parameters == written(real)
        return
    owner = EXAMPLES[name]() if name in EXAMPLES else real
    fields = {each.name: each for each in dataclasses.fields(real)} if dataclasses.is_dataclass(real) else {}
    rows = re.findall(r"^\| `(\w+)(\(.*?\))?` \| ([^|]*)", body, re.M)
    assert fields.keys() <= {member for member, _, _ in rows}
    for member, parameters, second_cell in rows:
        if member not in fields:
            found = getattr(owner, member)
            assert parameters == (written(found) if callable(found) else ""), member
        elif "| default |" in body:
            default = second_cell.strip("` ")
            shown = (
                eval(default, {"VisibilityRule": pseudotrack.VisibilityRule})
                if default
                else dataclasses.MISSING
            )
            assert shown == fields[member].default, member

"""The docs agree with the program."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from pseudotrack.cli.app import app
from pseudotrack.configs.fields import walk
from pseudotrack.configs.loading import load_recipe
from pseudotrack.configs.recipe import Recipe
from pseudotrack.configs.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_configuration_reference_is_the_schemas():
    assert (ROOT / "docs/reference/configuration.md").read_text().endswith(reference())


def test_the_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= set(
        re.findall(r"\]\(([\w./-]+)\)", PAGES[0].read_text())
    )


@pages
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    paths = [ROOT / path for path in re.findall(r"\b(?:benchmarks|deploy|tests)/[\w/.]*\w", text)]
    assert [path for path in links + paths if not path.exists()] == []


@pages
def test_links_to_sections_name_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pages
def test_settings_that_are_named_exist(page):
    keys = {key for key, _, _ in walk(Recipe())}
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key})
    named = re.findall(rf"`((?:{sections})\.[a-z_]+)[`=]", page.read_text())
    assert [key for key in named if key not in keys and not re.search(r"\.(safetensors|npz|py)$", key)] == []


@pages
def test_commands_parse_and_their_settings_are_valid(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^\s*pseudotrack (.*)$", page.read_text().replace("\\\n", " "), re.MULTILINE):
        name, _, rest = line.partition(" ")
        assert name in commands or name in ("--help", "--version"), f"no such command: pseudotrack {line}"
        if name in commands:
            given = commands[name].make_context(name, shlex.split(rest, comments=True)).params
            if given.get("overrides") and not given.get("config", "").endswith(".yaml"):
                load_recipe(given.get("config"), given["overrides"])

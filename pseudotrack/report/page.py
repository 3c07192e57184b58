"""The report: one HTML file that needs nothing else, of bounded size for a dataset of any size."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template
from typing import Any
from xml.etree.ElementTree import Element, tostring

from pseudotrack import run_layout, storage
from pseudotrack.dataset.reader import open_dataset
from pseudotrack.dataset.status import dataset_status
from pseudotrack.errors import UsageError
from pseudotrack.report import labelling
from pseudotrack.report.gallery import clip_section
from pseudotrack.report.markup import tag
from pseudotrack.report.training import read_summary, training_section


def write_report(dataset: storage.Url, out: storage.Url, run: storage.Url | None = None) -> dict[str, Any]:
    """Describe a dataset and a training run on it, by default the one that `run` leaves beside it."""
    if not storage.redact(out).lower().endswith((".html", ".htm")):
        raise UsageError(f"The report's name must end in .html, which {storage.redact(out)} does not.")
    run = run or _run_beside(dataset)
    summary = read_summary(run) if run else None
    clips, status = open_dataset(dataset), dataset_status(dataset)
    sections = [
        *([training_section(run, summary, clips)] if run and summary else []),
        clip_section(clips),
        labelling.distributions(clips),
        labelling.skipped(status),
        labelling.throughput(status, clips),
        labelling.teachers(clips),
        labelling.recipe(clips),
    ]
    page = _page(storage.redact(clips.url), labelling.overview(status), sections)
    storage.write_bytes(out, page)
    return {
        "report": storage.redact(out),
        "bytes": len(page),
        "clips": sum(len(section.findall(".//article[@data-layout]")) for section in sections),
        "run": storage.redact(run) if run else None,
    }


def _run_beside(dataset: storage.Url) -> str | None:
    parent, _, name = storage.absolute(dataset).rpartition("/")
    run = f"{parent}/{run_layout.STUDENT}"
    return run if name == run_layout.DATASET and storage.info(storage.join(run, run_layout.SUMMARY)) else None


def _page(name: str, overview: Element, sections: list[Element]) -> bytes:
    template, style, script = (
        (files(__package__) / file).read_text("utf-8") for file in ("page.html", "page.css", "player.js")
    )
    links = [tag("a", each.attrib["id"].capitalize(), href=f"#{each.attrib['id']}") for each in sections]
    page = Template(template).substitute(
        name=html.escape(name),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        links=_html(links),
        overview=_html([overview]),
        sections=_html(sections),
    )
    return page.encode(errors="replace")  # file names need not be valid Unicode


def _html(elements: list[Element]) -> str:
    return "\n".join(tostring(element, "unicode", method="html") for element in elements)


def _hash(text: str) -> str:
    """What lets the page's own style and script, and no others, past its content security policy."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

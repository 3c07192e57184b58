"""HTML as a tree of elements, so that text, whoever wrote it, can never become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from pseudotrack.storage import redact

Content = Element | str | None

_MAX_TEXT = 240


def tag(name: str, *children: Content, **attributes: object) -> Element:
    """`tag("p.note", ...)` has the class `note`. Underscores in attribute names become hyphens."""
    name, *classes = name.split(".")
    element = Element(name, {key.replace("_", "-"): str(value) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def quoted(text: str) -> Element:
    """A name or a reason from outside: without credentials, of bounded length, and in its own direction."""
    text, half = redact(text), _MAX_TEXT // 2
    return tag("bdi", text if len(text) <= _MAX_TEXT else f"{text[:half]}…{text[-half:]}")


def section(name: str, title: str, introduction: str, *children: Content) -> Element:
    return tag("section", tag("h2", title), tag("p.note", introduction), *children, id=name)


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], numeric: Sequence[int] = ()) -> Element:
    def row(cell: str, values: Sequence[Content]) -> Element:
        return tag("tr", *(tag(cell + ".number" * (n in numeric), each) for n, each in enumerate(values)))

    body = tag("tbody", *(row("td", values) for values in rows))
    return tag("div.table", tag("table", tag("thead", row("th", header)), body))


def number(value: float | None, form: str = ",.1f") -> str:
    return "n/a" if value is None else format(value, form)

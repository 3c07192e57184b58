"""The one reader of users' CSV files, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import SupportsIndex

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError

# Column names, or for each the other names that it may go by.
Columns = Sequence[str] | Mapping[str, Sequence[str]]

_MISSING = ("", "nan", "na", "n/a", "#n/a")  # as people, NumPy, R and spreadsheets write it
_DELIMITERS = ",;\t|"
_END = "\uffff"  # follows the text, where a quotation that is never closed swallows it
_HEADER_ROWS = 50  # how far down the header may be
_TRUTH = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
_STATES = {"visible": True, "hidden": False, "occluded": False, "invisible": False}
_FORMULA = re.compile(r"'*(?![-+]?[\d.]+\Z)[=+\-@\t\r]")  # what a spreadsheet would run
_PIXELS = re.compile(r"(?<=[\W_])(in )?(px|pix|pixels?)\W*$")


class NoHeader(UsageError):
    """No row names the columns that are needed."""


@dataclass(frozen=True)
class Table:
    name: str  # the file, for messages
    columns: dict[str, list[str]]  # the columns asked for that are there, as text without outer spaces
    lines: list[int]  # where each row is in the file
    delimiter: str
    labels: dict[str, str] = field(default_factory=dict)  # what the header calls each of the columns
    unread: list[str] = field(default_factory=list)  # the header's other cells

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def __getitem__(self, column: str) -> list[str]:
        return self.columns[column]

    def numbers(self, column: str, blank: float | None = None) -> np.ndarray:
        """A column as finite float64. Empty cells become `blank`, and are an error if that is None."""
        cells = self[column]
        # Spreadsheets that write 1,5 for one and a half separate cells by something other than commas.
        decimal_comma = self.delimiter != "," and not any("." in cell for cell in cells)
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            if blank is not None and cell.lower() in _MISSING:
                values[row] = blank
                continue
            try:
                values[row] = float(cell.replace(",", ".") if decimal_comma else cell)
            except ValueError:
                values[row] = np.nan
            if not np.isfinite(values[row]):
                raise self.error(row, f"{column} must be a number such as 1234.5, not {cell!r}")
        return values

    def integers(self, column: str) -> np.ndarray:
        values = self.numbers(column)
        for row in np.flatnonzero((values != values.round()) | (abs(values) > 2**53)).tolist():
            raise self.error(row, f"{column} must be a whole number, not {self[column][row]!r}")
        return values.astype(np.int64)

    def texts(self, column: str) -> list[str]:
        return [as_typed(cell) for cell in self[column]]

    def flags(self, column: str, blank: bool | None = None) -> np.ndarray:
        """A column of 1/0, true/false or yes/no, as bool. Empty cells are an error if `blank` is None."""
        meanings = _TRUTH | {"": blank} | (_STATES if column.startswith("visib") else {})
        values = [meanings.get(re.sub(r"(?<=\d)[.,]0+$", "", cell.lower())) for cell in self[column]]
        if None in values:
            row = values.index(None)
            raise self.error(row, f"{column} must be 1, 0, true or false, not {self[column][row]!r}")
        return np.array(values, bool)

    def error(self, row: SupportsIndex, problem: str) -> UsageError:
        return UsageError(f"{self.name}, line {self.lines[row]}: {storage.redact(problem)}.")


def read_table(url: storage.Url, columns: Columns, optional: Columns = ()) -> Table:
    """The rows under the first row that names all of `columns`, in any order and letter case."""
    return parse_table(read_text(url), storage.redact(url), columns, optional)


def read_text(url: storage.Url) -> str:
    return decoded(read_file(url), storage.redact(url))


def read_file(url: storage.Url) -> bytes:
    try:
        return storage.read_bytes(url)
    except OSError as error:
        raise UsageError(f"Cannot read {storage.redact(url)}: {error.strerror or 'no such file'}.") from None


def decoded(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        if b"\0\0" in data[:1024]:
            raise UsageError(f"{name} is a binary file, and no table.") from None
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8 (CSV UTF-8).") from None


def as_cell(text: str) -> str:
    """Text that a spreadsheet shows as it is, and does not take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def as_typed(cell: str) -> str:
    """The reverse of `as_cell`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def parse_table(text: str, name: str, columns: Columns, optional: Columns = ()) -> Table:
    for delimiter in _DELIMITERS:
        remaining = rows(text, delimiter, name)
        for _, header in islice(remaining, _HEADER_ROWS):
            places = find_columns(header, columns, name)
            if len(places) == len(columns):
                places |= find_columns(header, optional, name)
                labels = {column: header[place] for column, place in places.items()}
                unread = [label for label in header if label not in labels.values()]
                empty = Table(name, {column: [] for column in places}, [], delimiter, labels, unread)
                return _collect(remaining, header, places, empty)
    raise NoHeader(f"{name} needs a header row with the columns {', '.join(columns)}.")


def find_columns(header: Sequence[str], columns: Columns, name: str) -> dict[str, int]:
    """Where in the header each column is. Of a column's names, the first that is there counts."""
    labels = [plain_label(cell) for cell in header]
    places = {}
    for column in columns:
        names = [column, *(columns[column] if isinstance(columns, Mapping) else ())]
        label = next((label for label in map(plain_label, names) if label in labels), None)
        if label is not None:
            if labels.count(label) > 1:
                raise UsageError(f"{name} has two columns called {header[labels.index(label)]}.")
            places[column] = labels.index(label)
    return places


def plain_label(label: str) -> str:
    """`Frame No.` and `frame_no` are the same, and so are `X (px)` and `x`."""
    return re.sub(r"[\W_º]", "", _PIXELS.sub("", label.casefold()))


def rows(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its line."""
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader = csv.reader(chain(lines, ["\n", _END]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    with suppress(csv.Error):  # a cell of endless length
        for row in reader:
            cells = [cell.strip() for cell in row]
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    raise UsageError(f"{name}, line {line}: a quotation mark is not closed.")


def _collect(
    body: Iterator[tuple[int, list[str]]], header: list[str], places: dict[str, int], table: Table
) -> Table:
    for line, cells in body:
        if cells == header:  # files joined end to end
            continue
        table.lines.append(line)
        if any(cells[len(header) :]):
            raise table.error(
                -1, f"more cells than the header has. Quote those that hold {table.delimiter!r}"
            )
        for column, place in places.items():
            table.columns[column].append(cells[place] if place < len(cells) else "")
    return table

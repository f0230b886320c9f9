"""Reads the CSV tables that people and spreadsheets save."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from bittern.errors import BitternError

LARGEST_TABLE_BYTES = 256 * 2**20
MOST_ROWS, MOST_COLUMNS = 2_000_000, 20_000
_MOST_LINES_ABOVE_HEADER = 20
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_SEPARATORS = ",;\t|"
_DECIMALS_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_WITH_DECIMALS = re.compile(r"[-+]?\d*(\d[.,\s]\d{3})*(?P<mark>[.,])\d+")
# Thousands are unmistakable where they are marked by a space, or before another mark for decimals.
_GROUPED = re.compile(
    r"[-+]?\d{1,3}(?P<mark>[.,\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+|(?<=\s\d{3}))"
)


class _Spelling:
    """What a table's unmistakable numbers say about one such as 1,234."""

    def __init__(self, rows: Sequence[TableRow] = (), separator: str = "") -> None:
        self._rows, self._separator = rows, separator

    def has_decimals_after(self, mark: str) -> bool:
        # A program that writes decimal commas does not separate its cells by them.
        return mark in self._marks if self._marks else mark != self._separator

    @cached_property
    def _marks(self) -> set[str]:
        return {
            number["mark"]
            for row in self._rows
            for text in row.cells.values()
            if (number := _WITH_DECIMALS.fullmatch(text))
            and text.count(number["mark"]) == 1
            and not _DECIMALS_OR_THOUSANDS.fullmatch(text)
        }


class TableRow(Struct, frozen=True):
    path: Path
    line: int
    cells: dict[str, str]
    spelling: _Spelling = _Spelling()

    def __post_init__(self) -> None:
        if _CONTROL.search("".join(self.cells.values())):
            raise self.mistake("this row has a control character in it.")

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def filled(self) -> dict[str, str]:
        return {column: text for column, text in self.cells.items() if text}

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def mistake(self, sentence: str) -> BitternError:
        return BitternError(f"{self.place}: {sentence}")

    def signed_number(self, column: str) -> float:
        text = self[column].replace("\N{MINUS SIGN}", "-")
        doubtful = _DECIMALS_OR_THOUSANDS.fullmatch(text)
        if doubtful and not self.spelling.has_decimals_after(doubtful["mark"]):
            raise self.mistake(
                f"'{text}' in '{column}' could have decimals or thousands; "
                "write the table with decimal points, and no marks for thousands."
            )
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["mark"], "")
        text = text.replace(",", ".")
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text):
            raise self.mistake(f"'{self[column]}' in '{column}' is not a number.")
        return float(text)

    def number(self, column: str) -> float:
        if (value := self.signed_number(column)) < 0:
            raise self.mistake(f"'{self[column]}' in '{column}' is not a number of 0 or more.")
        return value

    def span_s(self, start: str, end: str) -> tuple[float, float]:
        if self.number(end) < self.number(start):
            raise self.mistake("this call ends before it starts.")
        return self.number(start), self.number(end)


def column_name(heading: str) -> str:
    """`Start (s)` is `start_s`."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold()))


def read_text(path: Path) -> str:
    if path.stat().st_size > LARGEST_TABLE_BYTES:
        raise BitternError(f"{path} is over the {LARGEST_TABLE_BYTES >> 20} MB limit for a table.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BitternError(f"{path} is not in UTF-8; save it with that encoding.") from None
    if text.count("\n") > MOST_ROWS:
        raise BitternError(f"{path} is over the limit of {MOST_ROWS:,} rows; split it.")
    return text


def read_table(path: Path, required: Sequence[str]) -> list[TableRow]:
    """The header is the first line that names every required column, with any usual separator."""
    lines = io.StringIO(read_text(path)).readlines()
    try:
        for place, line in enumerate(lines[:_MOST_LINES_ABOVE_HEADER]):
            for separator in _SEPARATORS:
                columns = list(map(column_name, next(csv.reader([line], delimiter=separator), [])))
                if set(required) <= set(columns):
                    return _read_rows(path, lines, place + 1, separator, columns)
    except csv.Error as error:
        raise BitternError(f"{path} cannot be read as a table: {error}.") from None
    raise BitternError(f"{path} needs a header with the columns {', '.join(required)}.")


def split_lines(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line, from 1, and its cells. Raven and Audacity quote nothing between their tabs,
    so there a quotation mark is text, unless a spreadsheet has put the whole cell in them."""
    is_tabbed = separator == "\t"
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if is_tabbed else csv.QUOTE_MINIMAL,
    )
    for cells in reader:
        yield reader.line_num, [(_unquoted(cell) if is_tabbed else cell).strip() for cell in cells]


def _unquoted(cell: str) -> str:
    whole = re.fullmatch(r' *"((?:[^"]|"")*)" *', cell)
    return whole[1].replace('""', '"') if whole else cell


def _read_rows(
    path: Path, lines: list[str], first: int, separator: str, columns: list[str]
) -> list[TableRow]:
    if len(columns) > MOST_COLUMNS:
        raise BitternError(f"{path} is over the limit of {MOST_COLUMNS:,} columns.")
    if twice := [name for name, times in Counter(columns).items() if name and times > 1]:
        raise BitternError(f"{path}, line {first}: there are two columns named '{twice[0]}'.")
    rows: list[TableRow] = []
    spelling = _Spelling(rows, separator)
    for number, cells in split_lines(lines[first:], separator):
        if not any(cells):
            continue
        if column_name(cells[0]) == columns[0] and list(map(column_name, cells)) == columns:
            continue  # Tables were joined, each with its header.
        row = TableRow(path, first + number, dict(zip(columns, cells, strict=False)), spelling)
        if any(cells[len(columns) :]):
            stray = "tab" if separator == "\t" else f"'{separator}'"
            raise row.mistake(f"this row has more cells than the header; is a {stray} unquoted?")
        rows.append(row)
    return rows

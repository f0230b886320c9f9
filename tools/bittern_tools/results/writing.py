"""Tables as CSV or JSON Lines."""

import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec

from bittern_tools.console import cell, write_csv

_USERS_TEXT = frozenset(
    "file source label station common_name scientific_name true_label folder site".split()  # noqa: SIM905
)
_DECIMAL_ENDINGS = ("_s", "score")


def write_table(
    form: str, fields: Sequence[str], rows: Iterable[Sequence[Any]], omitted: Container[str] = ()
) -> None:
    columns = [name for name in fields if name not in omitted]
    if len(columns) < len(fields):
        rows = map(itemgetter(*map(fields.index, columns)), rows)
    if form == "jsonl":
        sys.stdout.buffer.writelines(_json_lines(columns, rows))
    else:
        write_csv(columns, _safe_in_a_spreadsheet(columns, rows))


def _safe_in_a_spreadsheet(
    columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> Iterator[list[Any]]:
    places = [place for place, name in enumerate(columns) if name in _USERS_TEXT]
    safe = lru_cache(4096)(cell)
    for cells in map(list, rows):
        for place in places:
            cells[place] = safe(cells[place])
        yield cells


def _json_lines(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    decimals = [name for name in columns if name.endswith(_DECIMAL_ENDINGS)]
    encode = msgspec.json.Encoder().encode
    for row in rows:
        record: dict[str, Any] = {
            name: None if value == "" else value for name, value in zip(columns, row, strict=True)
        }
        for name in decimals:
            record[name] = record[name] and float(record[name])
        yield encode(record) + b"\n"

"""Raven's selection tables and Audacity's label tracks."""

import csv
import re
from pathlib import Path

from bittern.errors import BitternError
from bittern_tools.labels.recording import Call
from bittern_tools.tables import TableRow, column_name, read_table, read_text, split_lines

LABEL_COLUMNS = ("annotation", "species", "common_name", "label", "class", "call_type")
# Raven's own columns, and its measurements, whose names end in a unit.
_NOT_A_LABEL = re.compile(
    r"selection|view|channel|confidence|(begin|end)_(file|path|date.*|clock_time|hour)"
    r"|.*_(s|hz|db|fs|u|bits|samples)|"
)
_NOTHING_HEARD = "nocall"  # BirdNET's row for a file with no result
_LINES_SNIFFED = 20
_NUMBER = r'"?\s*[\d.,]*\d\s*"?'


def _opening(path: Path) -> list[str]:
    with path.open("rb") as file:
        lines = file.read(1 << 14).replace(b"\0", b"").decode("utf-8-sig", "ignore").splitlines()
    return [line for line in lines if line.strip(" \t,;")][:_LINES_SNIFFED]


def kind_of(path: Path) -> str | None:
    """Whether it is "raven", "audacity" or neither. An empty file is an empty label track."""
    lines = _opening(path)
    if any("begin_time_s" in column_name(line) for line in lines):
        return "raven"
    is_track = not lines or any(re.match(rf"{_NUMBER}(\t|[;,]{_NUMBER}[;,])", x) for x in lines)
    return "audacity" if is_track and path.suffix.casefold() == ".txt" else None


def is_birdnets(path: Path) -> bool:
    """Such a table holds a model's guesses."""
    is_named_so = re.search(r"^birdnet_|\.birdnet\.", path.name.casefold())
    return bool(is_named_so) or "species_code_confidence" in column_name(
        " ".join(_opening(path)[:1])
    )


def _band_hz(row: TableRow, low: str, high: str) -> tuple[float, float] | None:
    if not (row[low] and row[high]) or row[low].startswith("-") or row[high].startswith("-"):
        return None
    band_hz = row.number(low), row.number(high)
    return band_hz if band_hz[0] < band_hz[1] else None


def _label_column(path: Path, rows: list[TableRow], wanted: str | None) -> str:
    """Empty if the selections have no labels."""
    filled = [
        name
        for name in dict.fromkeys(name for row in rows for name in row.cells)
        if not _NOT_A_LABEL.fullmatch(name) and any(row[name] for row in rows)
    ]
    if wanted:
        candidates = [name for name in filled if name == column_name(wanted)]
    else:
        candidates = [name for name in filled if name in LABEL_COLUMNS]
    if len(candidates) == 1 or not filled:
        return "".join(candidates)
    raise BitternError(
        f"Say which column of {path} holds the label, with --label-column: {' or '.join(filled)}."
    )


def read_raven(path: Path, label_column: str | None = None) -> dict[str, list[Call]]:
    """By the audio file that the table names, or "" where it names none. Labels may be empty."""
    rows = read_table(path, ["begin_time_s", "end_time_s"])
    column = _label_column(path, rows, label_column)
    # A selection has a row for each view and channel, in which other cells may be blank.
    selections: dict[tuple[str, ...], TableRow] = {}
    for row in sorted(rows, key=lambda row: row["view"].casefold().startswith("waveform")):
        if not (row["begin_time_s"] or row["end_time_s"]):
            continue
        key = (row["selection"] or f"line {row.line}", row["begin_time_s"], row["begin_file"])
        earlier = selections.get(key, row)
        is_in_one = earlier["channel"] == row["channel"]
        cells = row.filled | earlier.filled | {"channel": row["channel"] * is_in_one}
        selections[key] = TableRow(path, earlier.line, cells, row.spelling)

    by_file: dict[str, list[Call]] = {}
    for row in selections.values():
        start_s, end_s = row.span_s("begin_time_s", "end_time_s")
        calls = by_file.setdefault(row["begin_path"] or row["begin_file"], [])
        if row["file_offset_s"]:
            # The table's own times run on through a whole sequence of files.
            start_s, end_s = (
                row.number("file_offset_s"),
                row.number("file_offset_s") + end_s - start_s,
            )
        elif len(by_file) > 1:
            raise row.mistake("a table of several files needs Raven's column 'File Offset (s)'.")
        if row[column] != _NOTHING_HEARD:
            is_waveform = row["view"].casefold().startswith("waveform")
            band_hz = None if is_waveform else _band_hz(row, "low_freq_hz", "high_freq_hz")
            channel = int(row["channel"]) if row["channel"].isdecimal() else None
            calls.append(Call(start_s, end_s, row[column] if column else "", band_hz, channel))
    return by_file or {"": []}


def read_audacity(path: Path) -> list[Call]:
    lines, calls = read_text(path).split("\n"), list[Call]()
    first = next((line for line in lines if re.match(_NUMBER, line)), "")
    is_by_commas = "\t" not in first and not re.match(rf"{_NUMBER};{_NUMBER}(;|$)", first)
    separator = "," if is_by_commas else "\t" if "\t" in first else ";"
    try:
        rows = list(split_lines(lines, separator))
    except csv.Error as error:
        raise BitternError(f"{path} cannot be read as a table: {error}.") from None
    for number, cells in rows:
        if not any(cells):
            continue
        if cells[0] == "\\":
            row = TableRow(path, number, dict(zip(("low", "high"), cells[1:], strict=False)))
            if calls and not calls[-1].band_hz:
                calls[-1] = calls[-1]._replace(band_hz=_band_hz(row, "low", "high"))
            continue
        if not calls and not any(re.fullmatch(rf"-?{_NUMBER}", cell) for cell in cells[:2]):
            continue  # a title or a header
        if len(cells) == 1 or (len(cells) == 2 and not re.fullmatch(_NUMBER, cells[1])):
            cells.insert(1, cells[0])  # The old form has only a point in time.
        row = TableRow(path, number, dict(zip(("start", "end", "label"), cells, strict=False)))
        if separator == "," and any(cells[3:]):
            raise row.mistake("this row has more than three cells; is a ',' unquoted?")
        calls.append(Call(*row.span_s("start", "end"), row["label"]))
    return calls

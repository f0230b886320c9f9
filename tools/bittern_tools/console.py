"""How the tools speak: results on standard output, progress and warnings on standard error."""

import csv
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import click

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_BETWEEN_LINES_S = 30
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def plain(text: str) -> str:
    """Keeps a file's name or a label from steering the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def say(text: str = "") -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    # A lost terminal or a full disk is no reason to stop recording.
    with suppress(OSError):
        print(plain(text), file=sys.stderr)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def unreadable(path: str, reason: object) -> None:
    note(f"Could not read {path}: {reason}.")


def cell(text: str) -> str:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def write_table(rows: Sequence[Sequence[object]]) -> None:
    """Aligned columns, for a few rows."""
    widths = [max(len(str(value)) for value in column) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(["", *(f"{v!s:<{w}}" for v, w in zip(row, widths, strict=True))]).rstrip())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def size(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.1f} MB" if size_bytes < 1e9 else f"{size_bytes / 1e9:,.1f} GB"


@contextmanager
def progress(title: str, beside_results: bool = False) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done. A log file gets no bar, but a line now and then.
    Results that are scrolling past on the same terminal get neither."""
    if not sys.stderr.isatty():
        due_s = time.monotonic() + _BETWEEN_LINES_S

        def tell(share: float) -> None:
            nonlocal due_s
            if time.monotonic() >= due_s:
                due_s = time.monotonic() + _BETWEEN_LINES_S
                note(f"{title}: {share:.0%}")

        yield tell
        return
    if beside_results and sys.stdout.isatty():
        yield lambda share: None
        return
    from rich.console import Console  # Slow to import, and only a terminal needs it.
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)

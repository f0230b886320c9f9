"""Which detections a user has asked for."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bittern.errors import BitternError, suggest
from bittern.outputs.log import read_log
from bittern_tools.console import warn
from bittern_tools.results.logged import LoggedPart, logged_parts, logged_setup
from bittern_tools.results.verdicts import read_verdicts

UNREVIEWED = "unreviewed"
_TIME = re.compile(r"(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)(?:[T ](\d\d?)(:.*))?", re.IGNORECASE)


def parse_bound(text: str, is_end: bool) -> datetime:
    """A day alone is meant whole."""
    if match := _TIME.fullmatch(text.strip()):
        year, month, day, hour, rest = match.groups("")
        try:
            time = datetime.fromisoformat(
                f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest.upper().replace(' ', '')}"
            )
            return time + timedelta(days=is_end and not hour)
        except ValueError, OverflowError:
            pass
    raise BitternError(
        f"'{text}' is not a time with the year first, such as 2027-04-01, 2027-04-01T06:30 "
        "or 2027-04-01T04:30Z."
    )


class Choice(Struct, frozen=True, kw_only=True):
    """A bound with no zone is a local time, wherever the station is."""

    start: datetime | None = None
    end: datetime | None = None
    labels: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    min_score: float | None = None
    verdicts: frozenset[str] = frozenset()
    every_setup: bool = False

    def __post_init__(self) -> None:
        start, end = self.start, self.end
        if start and end and bool(start.tzinfo) == bool(end.tzinfo) and start >= end:
            raise BitternError("--from must come before --to.")

    def can_place(self, time: datetime | None) -> bool:
        """Whether enough is known of this time to compare it with the bounds."""
        bounds = filter(None, [self.start, self.end])
        return all(time and (time.tzinfo or not bound.tzinfo) for bound in bounds)

    def covers(self, time: datetime | None) -> bool:
        if not (self.start or self.end):
            return True
        if not (time and self.can_place(time)):
            return False
        is_early = self.start and _like(time, self.start) < self.start
        return not (is_early or (self.end and _like(time, self.end) >= self.end))

    def accepts(self, label: str, verdict: str, true_label: str) -> bool:
        """A detection that was relabelled goes by its new label."""
        return (not self.labels or (true_label or label) in self.labels) and (
            not self.verdicts or (verdict or UNREVIEWED) in self.verdicts
        )

    def as_logged_in(self, folders: Iterable[Path]) -> Choice:
        """With names as the logs spell them. A misspelt one would otherwise just find nothing."""
        if not (self.labels or self.sources):
            return self
        labels: list[tuple[str, str]] = []  # each name, and the label that it stands for
        sources: list[tuple[str, str]] = []
        for folder in folders:
            labels += [(each.true_label,) * 2 for each in read_verdicts(folder)]
            with read_log(folder) as log:
                for (fingerprint,) in log.execute("SELECT fingerprint FROM setups"):
                    setup = logged_setup(log, fingerprint)
                    sources += [(name, name) for name in [*setup.detectors, *setup.detector_of]]
                    for (source, label), about in setup.labels.items():
                        names = label, about.common_name, about.scientific_name
                        labels += [(name, label) for name in names]
                        sources.append((source, source))
        return replace(
            self,
            labels=_meant(self.labels, labels, "label"),
            sources=_meant(self.sources, sources, "detector or classifier"),
        )


def chosen_parts(log: sqlite3.Connection, choice: Choice) -> Iterator[LoggedPart]:
    is_warned = False
    for part in logged_parts(log, choice.every_setup):
        if choice.can_place(part.clock(part.start).time):
            yield part
        elif not is_warned:
            is_warned = True
            warn(f"Leaving out files such as {part.file}, whose time or zone is not known.")


def _like(time: datetime, bound: datetime) -> datetime:
    return time if bound.tzinfo else time.replace(tzinfo=None)


def _meant(typed: Iterable[str], known: list[tuple[str, str]], noun: str) -> frozenset[str]:
    meant: set[str] = set()
    for text in typed:
        found = {value for name, value in known if name and name.casefold() == text.casefold()}
        if not found:
            advice = suggest(text, (name for name, _ in known if name))
            raise BitternError(f"There is no {noun} '{text}'; {advice}")
        meant |= {text} if text in found else found
    return frozenset(meant)

"""The detections that a user has chosen, and their table."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bittern.events import event_id
from bittern.outputs.log import read_log
from bittern.sources.folders import printable
from bittern_tools.results.choice import Choice, chosen_parts
from bittern_tools.results.groups import Membership
from bittern_tools.results.logged import (
    CLIP_OF_ROW,
    IN_PART,
    LoggedPart,
    in_order,
)
from bittern_tools.results.times import Moment
from bittern_tools.results.verdicts import Subject, Verdicts, read_verdicts

_DETECTIONS = f"""
    SELECT start_sample, source, label, channel, end_sample, score, low_hz, high_hz,
        start_hz, end_hz, peak_hz, {CLIP_OF_ROW}
    FROM detections AS d WHERE {IN_PART} ORDER BY start_sample, source, label, channel
"""


class Found(NamedTuple):
    part: LoggedPart
    moment: Moment
    event: str
    verdict: str
    true_label: str
    group: str
    interval_s: str
    start: int
    source: str
    label: str
    channel: int
    end: int
    score: float
    low_hz: float
    high_hz: float
    start_hz: float
    end_hz: float
    peak_hz: float
    clip: str

    @property
    def name(self) -> str:
        """The best that there is."""
        return self.true_label or self.label or self.source

    @property
    def subject(self) -> Subject:
        return _subject(self.part, self.source, self.label, self.channel, self.start, self.end)

    @property
    def score_text(self) -> str:
        return f"{self.score:.4f}" if self.label else f"{self.score:.2f}"


def _subject(
    part: LoggedPart, source: str, label: str, channel: int, start: int, end: int
) -> Subject:
    return Subject(part.audio, source, label, channel, start - part.start, end - part.start)


class Row(NamedTuple):
    """One line of the table. Numbers are already rounded, and empty where there is none."""

    time_utc: str
    file: str
    start_s: str
    end_s: str
    channel: int
    low_hz: int
    high_hz: int
    source: str
    label: str
    score: str
    clip: str
    station: str
    time_local: str
    common_name: str
    scientific_name: str
    clock: str
    event: str
    duration_s: str
    start_hz: int | str
    end_hz: int | str
    peak_hz: int | str
    group: str
    interval_s: str
    verdict: str
    true_label: str
    folder: str
    settings: str


def chosen_in(
    log: sqlite3.Connection,
    part: LoggedPart,
    choice: Choice,
    verdicts: Verdicts,
    span: tuple[int, int] | None = None,
) -> Iterator[Found]:
    """With a span, only those of the part that start within it."""
    within = (
        replace(part, start=max(part.start, span[0]), end=min(part.end, span[1])) if span else part
    )
    membership, least, is_reviewed = Membership(log, within), choice.min_score, bool(verdicts)
    for row in log.execute(_DETECTIONS, within.where):
        start, source, label, channel, end, score = row[:6]
        group = membership(source, channel, start)
        if choice.sources and source not in choice.sources:
            continue
        # As it is shown, so that a row that says 0.7000 passes 0.7.
        if least is not None and round(score, 4 if label else 2) < least:
            continue
        judged = is_reviewed and verdicts.on(_subject(part, source, label, channel, start, end))
        verdict, true_label = judged[1:] if judged else ("", "")
        if choice.accepts(label, verdict, true_label):
            moment = part.clock(start)
            if choice.covers(moment.time):
                event = event_id(part.key, (source, channel, label), start)
                yield Found(part, moment, event, verdict, true_label, *group, *row)


def chosen(folder: Path, choice: Choice) -> Iterator[Found]:
    """In order of file, start, source and label, and in flat memory."""
    verdicts = read_verdicts(folder)
    with read_log(folder) as log:
        yield from in_order(
            chosen_parts(log, choice),
            lambda part: chosen_in(log, part, choice, verdicts),
            key=lambda each: (each.start - each.part.start, each.source, each.label),
        )


def detection_rows(folders: Iterable[Path], choice: Choice) -> Iterator[Row]:
    for folder in folders:
        folder_name = printable(str(folder))
        for found in chosen(folder, choice):
            part, moment = found.part, found.moment
            about = part.setup.labels.get((found.source, found.true_label or found.label))
            yield Row(
                moment.utc,
                part.file,
                part.seconds(found.start - part.start),
                part.seconds(found.end - part.start),
                found.channel,
                round(found.low_hz),
                round(found.high_hz),
                found.source,
                found.label,
                found.score_text,
                found.clip,
                part.setup.station,
                moment.local,
                about.common_name if about else "",
                about.scientific_name if about else "",
                moment.clock,
                found.event,
                part.seconds(found.end - found.start),
                round(found.start_hz) or "",
                round(found.end_hz) or "",
                round(found.peak_hz) or "",
                found.group,
                found.interval_s,
                found.verdict,
                found.true_label,
                folder_name,
                part.setup.fingerprint,
            )

"""What people made of the detections. It has a database of its own, so the log keeps one writer."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from bittern.errors import BitternError
from bittern.layout import REVIEW_NAME
from bittern.utc import utc_text

REVIEW_VERSION = 1
type Judgement = Literal["right", "wrong", "relabelled"]

_APPLICATION_ID = int.from_bytes(b"Btrv")
_SCHEMA = """
    CREATE TABLE verdicts (
        audio TEXT NOT NULL,  -- the likeness of a file, or the key of a live stream, in the log
        source TEXT NOT NULL,
        label TEXT NOT NULL,
        channel INTEGER NOT NULL,
        start_sample INTEGER NOT NULL,  -- from the start of that file or stream
        end_sample INTEGER NOT NULL,
        verdict TEXT NOT NULL CHECK (verdict IN ('right', 'wrong', 'relabelled')),
        true_label TEXT NOT NULL,  -- empty if it is wrong
        reviewed_utc TEXT NOT NULL,
        PRIMARY KEY (audio, source, label, channel, start_sample)
    ) WITHOUT ROWID
"""
_LEAST_OVERLAP = 0.5
_OF_A_VOICE = "FROM verdicts WHERE (audio, source, label, channel) = (?, ?, ?, ?)"


class Subject(NamedTuple):
    """A detection, by where it is in its audio. That lasts through any later replay."""

    audio: str
    source: str
    label: str
    channel: int
    start: int
    end: int

    def overlap(self, other: Subject) -> float:
        """Intersection over union."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared / max(1, max(self.end, other.end) - min(self.start, other.start))


class Verdict(NamedTuple):
    subject: Subject
    verdict: Judgement
    true_label: str


class Verdicts:
    """A verdict holds for the detection that was judged, or one that is much the same."""

    def __init__(self, verdicts: Iterable[Verdict] = ()) -> None:
        self._by_voice: dict[tuple[object, ...], list[Verdict]] = {}
        for each in sorted(verdicts):
            self._by_voice.setdefault(each.subject[:4], []).append(each)

    def __iter__(self) -> Iterator[Verdict]:
        return chain.from_iterable(list(self._by_voice.values()))

    def __bool__(self) -> bool:
        return any(self._by_voice.values())

    def on(self, subject: Subject) -> Verdict | None:
        if not (alike := self._by_voice.get(subject[:4])):
            return None
        place = bisect_left(alike, (subject,))
        for each in alike[max(0, place - 1) : place + 1]:
            if _is_same(each.subject, subject):
                return each
        return None

    def record(self, subject: Subject, verdict: Verdict | None) -> None:
        """In memory only. Other threads may read meanwhile."""
        others = [
            each
            for each in self._by_voice.get(subject[:4], [])
            if not _is_same(each.subject, subject)
        ]
        self._by_voice[subject[:4]] = sorted([*others, *filter(None, [verdict])])


def _is_same(judged: Subject, found: Subject) -> bool:
    # A live call may have been judged while it was still going on.
    return judged.start == found.start or judged.overlap(found) > _LEAST_OVERLAP


@contextmanager
def _opened(folder: Path, mode: str) -> Iterator[sqlite3.Connection]:
    path = folder / REVIEW_NAME
    try:
        uri = f"{path.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(uri, timeout=20, uri=True)) as database:
            database.execute("PRAGMA synchronous=EXTRA")
            yield database
    except sqlite3.DatabaseError as error:
        raise BitternError(f"The verdicts in {path} cannot be used: {error}.") from error


def _is_begun(database: sqlite3.Connection, folder: Path) -> bool:
    if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
        return False
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise BitternError(f"{folder / REVIEW_NAME} does not hold Bittern's verdicts.")
    if database.execute("PRAGMA user_version").fetchone()[0] != REVIEW_VERSION:
        raise BitternError(f"{folder / REVIEW_NAME} needs a newer Bittern.")
    return True


def read_verdicts(folder: Path) -> Verdicts:
    if not (folder / REVIEW_NAME).exists():
        return Verdicts()
    # SQLite opens it only to read where the card is locked.
    with _opened(folder, "rw") as database:
        rows = database.execute("SELECT * FROM verdicts") if _is_begun(database, folder) else ()
        return Verdicts(Verdict(Subject(*row[:6]), *row[6:8]) for row in rows)


def store_verdict(folder: Path, subject: Subject, verdict: Verdict | None) -> None:
    """It is on the card when this returns. None takes a verdict back."""
    with _opened(folder, "rwc") as database, database:
        database.execute("BEGIN IMMEDIATE")
        if not _is_begun(database, folder):
            database.execute(_SCHEMA)
            database.execute(f"PRAGMA application_id={_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version={REVIEW_VERSION}")
        for row in database.execute(f"SELECT * {_OF_A_VOICE}", subject[:4]).fetchall():
            if _is_same(Subject(*row[:6]), subject):
                database.execute(f"DELETE {_OF_A_VOICE} AND start_sample = ?", row[:5])
        if verdict:
            row = *subject, *verdict[1:], utc_text(datetime.now(UTC), "seconds")
            database.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

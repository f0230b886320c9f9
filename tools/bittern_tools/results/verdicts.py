"""What people made of the detections. It has a database of its own, so the log keeps one writer."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from bittern.errors import BitternError
from bittern.layout import REVIEW_NAME
from bittern.utc import utc_text

REVIEW_VERSION = 1
Judgement: TypeAlias = Literal["right", "wrong", "relabelled"]

_APPLICATION_ID = int.from_bytes(b"Btrv")
_SCHEMA = """
    CREATE TABLE verdicts (
        event TEXT PRIMARY KEY,
        stream_key TEXT NOT NULL,  -- with the next four, the detection in the log
        start_sample INTEGER NOT NULL,
        source TEXT NOT NULL,
        label TEXT NOT NULL,
        channel INTEGER NOT NULL,
        verdict TEXT NOT NULL CHECK (verdict IN ('right', 'wrong', 'relabelled')),
        true_label TEXT NOT NULL,  -- empty if it is wrong
        reviewed_utc TEXT NOT NULL
    ) WITHOUT ROWID
"""


class Verdict(NamedTuple):
    event: str
    stream_key: str
    start: int
    source: str
    label: str
    channel: int
    verdict: Judgement
    true_label: str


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


def read_verdicts(folder: Path) -> dict[str, Verdict]:
    """By event."""
    if not (folder / REVIEW_NAME).exists():
        return {}
    # SQLite opens it only to read where the card is locked.
    with _opened(folder, "rw") as database:
        rows = database.execute("SELECT * FROM verdicts") if _is_begun(database, folder) else ()
        return {row[0]: Verdict(*row[:-1]) for row in rows}


def store_verdict(folder: Path, event: str, verdict: Verdict | None) -> None:
    """It is on the card when this returns. None takes a verdict back."""
    with _opened(folder, "rwc") as database, database:
        database.execute("BEGIN IMMEDIATE")
        if not _is_begun(database, folder):
            database.execute(_SCHEMA)
            database.execute(f"PRAGMA application_id={_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version={REVIEW_VERSION}")
        database.execute("DELETE FROM verdicts WHERE event = ?", [event])
        if verdict:
            now = utc_text(datetime.now(UTC), "seconds")
            database.execute("INSERT INTO verdicts VALUES (?,?,?,?,?,?,?,?,?)", (*verdict, now))

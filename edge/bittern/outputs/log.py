"""The deployment's SQLite log: opening it, and writing a run."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib import resources
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec

from bittern import __version__
from bittern.errors import BitternError
from bittern.events import AudioFormat
from bittern.layout import LOG_NAME
from bittern.outputs.damage import FAULTS
from bittern.outputs.rows import TABLES, Logged, Table
from bittern.setup import Setup
from bittern.system.storage import sole_writer

LOG_VERSION = 1
#: Where the one part of a live run ends.
ENDLESS = 2**53
_APPLICATION_ID = int.from_bytes(b"Btrn")


class ForeignLogError(BitternError):
    """A sound database that is not a Bittern log."""


class Part(NamedTuple):
    """A file, and the sample of its stream at which it starts."""

    file: str
    start: int


class Stream(msgspec.Struct, frozen=True):
    """The audio that one station hears from start to end."""

    key: str
    audio: AudioFormat
    parts: tuple[Part, ...] = (Part("", 0),)
    boot: str | None = None
    time_expansion: int = 1

    def part_at(self, sample: int) -> Part:
        return self.parts[bisect_right(self.parts, sample, key=attrgetter("start")) - 1]


def connect(folder: Path, mode: str, timeout_s: float = 60) -> sqlite3.Connection:
    uri = f"{(folder / LOG_NAME).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=timeout_s)


def prepare_to_write(database: sqlite3.Connection, folder: Path) -> None:
    if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
        schema = resources.files(__package__).joinpath("log.sql").read_text(encoding="utf-8")
        marks = f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={LOG_VERSION}"
        database.executescript(f"BEGIN; {schema} {marks}; COMMIT")
    _check_format(database, folder)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA cache_size=-512;"
        "PRAGMA wal_autocheckpoint=200; PRAGMA journal_size_limit=1000000"
    )


def leave_as_one_file(database: sqlite3.Connection) -> None:
    """So that it can be copied alone, and read from a locked card. A reader may prevent it."""
    with suppress(sqlite3.DatabaseError):
        database.rollback()
        database.executescript("PRAGMA busy_timeout=0; PRAGMA journal_mode=DELETE")


def _check_format(database: sqlite3.Connection, folder: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise ForeignLogError(f"{folder / LOG_NAME} is not a Bittern log.")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version != LOG_VERSION:
        raise BitternError(
            f"{folder / LOG_NAME} is of version {version}; upgrade Bittern to open it."
        )


def require_log(folder: Path) -> None:
    if not (folder / LOG_NAME).is_file():
        raise BitternError(f"There is no {LOG_NAME} in '{folder}'; name the folder given to -o.")


@contextmanager
def _opened(folder: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(connect(folder, mode)) as database:
            yield database
    except FAULTS as error:
        raise BitternError(f"The log {folder / LOG_NAME} cannot be used: {error}.") from error


@contextmanager
def read_log(folder: Path) -> Iterator[sqlite3.Connection]:
    """One unchanging view of the log, which is safe to take while it is being written."""
    require_log(folder)
    # Opened to write where the card allows, only so that SQLite can finish undoing a crash.
    with _opened(folder, "rw" if (folder / f"{LOG_NAME}-journal").exists() else "ro") as database:
        database.execute("BEGIN")
        _check_format(database, folder)
        yield database


@contextmanager
def write_log(folder: Path) -> Iterator[sqlite3.Connection]:
    """For work at a desk, where a fault can stop it. A power cut may undo its last commits."""
    with sole_writer(folder), _opened(folder, "rwc") as database:
        prepare_to_write(database, folder)
        database.execute("PRAGMA synchronous=NORMAL")
        try:
            yield database
        finally:
            leave_as_one_file(database)


class Run:
    """The rows of one run. The caller commits them."""

    def __init__(self, database: sqlite3.Connection, setup: Setup, command: str) -> None:
        self._database = database
        station, fingerprint = setup.settings.station, setup.fingerprint
        database.execute(
            "INSERT OR IGNORE INTO setups VALUES (?, ?, ?, ?)",
            (fingerprint, station.name, station.timezone, setup.settings.described()),
        )
        database.executemany(
            "INSERT OR IGNORE INTO classifiers VALUES (?, ?, ?, ?)",
            [(fingerprint, name, m.sha256, _json(m.card)) for name, m in setup.models.items()],
        )
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self._id = database.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)",
            (command, started, __version__, fingerprint),
        ).lastrowid

    def add_stream(
        self, stream: Stream, digest: str | None = None, folder: str | None = None
    ) -> int:
        """The caller adds the parts that are files."""
        audio = (stream.audio.rate_hz, stream.audio.channels, stream.time_expansion)
        stream_id = self._database.execute(
            "INSERT INTO streams VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (self._id, stream.key, digest, folder, stream.boot, *audio),
        ).lastrowid
        assert stream_id is not None
        if stream.boot:
            self._database.execute(
                "INSERT INTO parts VALUES (?, 0, ?, '', '', '', '', '', NULL, 0, 0, 0)",
                (stream_id, ENDLESS),
            )
        return stream_id


def insert(database: sqlite3.Connection, stream_id: int, events: Iterable[Logged]) -> None:
    by_table: dict[Table, list[Logged]] = {}
    for event in events:
        by_table.setdefault(TABLES[type(event)], []).append(event)
    for table, alike in by_table.items():
        database.executemany(table.insert.format(stream_id), map(table.values, alike))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

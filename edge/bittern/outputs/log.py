"""The deployment's SQLite log, and its one writer."""

import fcntl
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib import resources
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from bittern import __version__
from bittern.errors import BitternError
from bittern.events import AudioFormat, ClipSaved, ClockAnchor, Detection, Listened, Trigger
from bittern.layout import LOG_NAME
from bittern.setup import Setup

LOG_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"Btrn")

Logged: TypeAlias = Detection | Trigger | ClipSaved | Listened | ClockAnchor

# Each event's table, its columns after `stream`, and their values.
_TABLES: dict[type, tuple[str, str, Callable[[Any], tuple[Any, ...]]]] = {
    Detection: (
        "detections",
        "start_sample, end_sample, channel, source, label, score, low_hz, high_hz",
        attrgetter("start", "end", "channel", "source", "label", "score", "low_hz", "high_hz"),
    ),
    Trigger: (
        "triggers",
        "rule, fired_sample, start_sample, channel, source, label, score",
        attrgetter(
            "rule",
            *(
                f"sound.{name}"
                for name in ("known_at", "start", "channel", "source", "label", "score")
            ),
        ),
    ),
    ClipSaved: (
        "clips",
        "rule, start_sample, end_sample, ended_by, path",
        attrgetter("clip.rule", "clip.start", "clip.end", "clip.reason", "path"),
    ),
    Listened: (
        "listening",
        "start_sample, end_sample, ended_by",
        attrgetter("start", "end", "reason"),
    ),
    ClockAnchor: (
        "clock_anchors",
        "sample, time",
        lambda anchor: (anchor.sample, anchor.time.isoformat()),
    ),
}
LOGGED_TYPES = frozenset(_TABLES)


class Stream(msgspec.Struct, frozen=True):
    """The audio that one station hears from start to end."""

    key: str
    lineage: str  # shared with earlier versions of the same file
    file: str
    audio: AudioFormat


@contextmanager
def _connect(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{path.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(uri, uri=True, timeout=60)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        raise BitternError(f"The log {path} cannot be used: {error}.") from error


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise BitternError(f"{path} is not a Bittern log.")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version != LOG_VERSION:
        raise BitternError(f"{path} is a log of version {version}; upgrade Bittern to open it.")


@contextmanager
def read_log(folder: Path) -> Iterator[sqlite3.Connection]:
    """One unchanging view of the log, which is safe to take while it is being written."""
    path = folder / LOG_NAME
    if not path.is_file():
        raise BitternError(f"There is no {LOG_NAME} in '{folder}'; name the folder given to -o.")
    with _connect(path, "ro") as database:
        database.execute("BEGIN")
        _check_format(database, path)
        yield database


@contextmanager
def write_log(folder: Path, setup: Setup, command: str) -> Iterator["Log"]:
    if folder.exists() and not folder.is_dir():
        raise BitternError(f"'{folder}' is a file, but the output must be a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / LOG_NAME
    with ExitStack() as stack:
        try:
            lock = stack.enter_context((folder / ".lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BitternError(f"Another Bittern is already writing to '{folder}'.") from None
        database = stack.enter_context(_connect(path, "rwc"))
        if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            schema = resources.files(__package__).joinpath("log.sql").read_text(encoding="utf-8")
            marks = f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={LOG_VERSION}"
            database.executescript(f"BEGIN; {schema} {marks}; COMMIT")
        _check_format(database, path)
        # A power cut can undo the last commits, but not damage the log.
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-512"
        )
        stack.callback(_leave_as_one_file, database)
        yield Log(database, setup, command)


def _leave_as_one_file(database: sqlite3.Connection) -> None:
    """So that it can be copied alone, and read from a locked card. A reader may prevent it."""
    with suppress(sqlite3.OperationalError):
        database.executescript("PRAGMA busy_timeout=0; PRAGMA journal_mode=DELETE")


class Log:
    """Writes one run."""

    def __init__(self, database: sqlite3.Connection, setup: Setup, command: str) -> None:
        self._database, self._fingerprint = database, setup.fingerprint
        station = setup.settings.station
        started = datetime.now(UTC).isoformat(timespec="seconds")
        with database:
            database.execute(
                "INSERT OR IGNORE INTO setups VALUES (?, ?, ?, ?)",
                (self._fingerprint, station.name, station.timezone, _json(setup.settings)),
            )
            database.executemany(
                "INSERT OR IGNORE INTO classifiers VALUES (?, ?, ?, ?)",
                [(self._fingerprint, n, m.sha256, _json(m.card)) for n, m in setup.models.items()],
            )
            self._run = database.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)",
                (command, started, __version__, self._fingerprint),
            ).lastrowid

    def find(self, key: str) -> tuple[int, str | None] | None:
        """The id and damage of the stream with this key, if the same setup has heard it."""
        found: tuple[int, str | None] | None = self._database.execute(
            "SELECT streams.id, damage FROM streams JOIN runs ON run = runs.id "
            "WHERE key = ? AND setup = ?",
            (key, self._fingerprint),
        ).fetchone()
        return found

    def add(self, stream: Stream, damage: str | None, batches: Iterable[Iterable[Logged]]) -> int:
        """Stores a whole stream or, if interrupted, none of it."""
        audio = stream.audio
        with self._database:
            stream_id = self._database.execute(
                "INSERT INTO streams VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 1)",
                (
                    self._run,
                    stream.key,
                    stream.lineage,
                    stream.file,
                    audio.rate_hz,
                    audio.channels,
                    damage,
                ),
            ).lastrowid
            assert stream_id is not None
            for events in batches:
                self._insert(stream_id, events)
        return stream_id

    def make_current(self, stream_id: int) -> bool:
        """Shows this stream in place of others of the same file. True if there were others."""
        with self._database:
            changed = self._database.execute(
                "UPDATE streams SET superseded = (id != :id) WHERE superseded = (id = :id) AND ("
                "key = (SELECT key FROM streams WHERE id = :id) OR "
                "lineage = (SELECT lineage FROM streams WHERE id = :id))",
                {"id": stream_id},
            )
        return changed.rowcount > 1

    def _insert(self, stream_id: int, events: Iterable[Logged]) -> None:
        by_type: dict[type, list[Logged]] = {}
        for event in events:
            by_type.setdefault(type(event), []).append(event)
        for kind, alike in by_type.items():
            table, columns, values = _TABLES[kind]
            marks = ", ?" * (columns.count(",") + 1)
            self._database.executemany(
                f"INSERT INTO {table} (stream, {columns}) VALUES ({stream_id:d}{marks})",
                map(values, alike),
            )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

"""The log of a station that nobody is watching: no fault of the log may stop the recording."""

import math
import sqlite3
from collections import deque
from contextlib import suppress
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path

from bittern.events import ClockAnchor, Effort, Tally
from bittern.layout import LOG_NAME
from bittern.outputs.damage import FAULTS, is_damage, result_code
from bittern.outputs.log import (
    ForeignLogError,
    Run,
    Stream,
    connect,
    insert,
    leave_as_one_file,
    prepare_to_write,
)
from bittern.outputs.rows import Logged
from bittern.setup import Setup

NEWS_INTERVAL_S = 2
#: With no news, only the running totals are written, and seldom, to spare the card.
IDLE_INTERVAL_S = 300
MOST_WAITING_ROWS = 100_000
_FAR_S = 30  # A smaller step is a crystal's drift being taken up, and not a wrong clock.
_LARGEST_LOG_ALWAYS_CHECKED_BYTES = 64e6


class _DamagedLogError(Exception):
    pass


class LiveLog:
    """Rows wait in memory until a commit succeeds."""

    def __init__(self, folder: Path, setup: Setup, stream: Stream) -> None:
        self._folder, self._setup, self._stream = folder, setup, stream
        self.database: sqlite3.Connection | None = None
        self.failure: str | None = None
        self.ended_by: str | None = None
        self._set_aside_as: str | None = None
        self._dropped_rows = 0
        self._news: deque[tuple[str, Logged]] = deque(maxlen=MOST_WAITING_ROWS)  # by stream key
        # The clock, the present span and the tallies, which a fresh log would need as well.
        self._totals: dict[object, Logged] = {}
        self._tried_s = -math.inf
        self._checked = False

    @property
    def problems(self) -> list[str | None]:
        name = self._set_aside_as
        return [
            self.failure,
            name and f"The log was damaged. It is kept as {name}, and a new one has begun.",
            "Rows were lost while the log could not be written." if self._dropped_rows else None,
        ]

    def add(self, event: Logged, stream_key: str | None = None) -> None:
        """With no key, the event is of this run."""
        if stream_key is None and isinstance(event, Tally):
            self._totals[event.source] = event
            return
        if stream_key is None and isinstance(event, Effort | ClockAnchor):
            earlier, self._totals[type(event)] = self._totals.get(type(event)), event
            if isinstance(earlier, Effort) and isinstance(event, Effort):
                if (earlier.start, earlier.gap) == (event.start, event.gap):
                    return
                self._queue(earlier, self._stream.key)
        self._queue(event, stream_key or self._stream.key)

    def _queue(self, event: Logged, stream_key: str) -> None:
        self._dropped_rows += len(self._news) == MOST_WAITING_ROWS
        self._news.append((stream_key, event))

    def commit_if_due(self, now_s: float) -> bool:
        interval_s = NEWS_INTERVAL_S if self._news or self.failure else IDLE_INTERVAL_S
        if now_s - self._tried_s < interval_s:
            return False
        self._tried_s = now_s
        return self.commit()

    def commit(self) -> bool:
        try:
            try:
                self._commit()
            except _DamagedLogError, ForeignLogError:
                self._set_aside()
                self._commit()
        except (sqlite3.DatabaseError, OSError, _DamagedLogError) as error:
            self.failure = f"The log cannot be written: {error}."
            if result_code(error) != sqlite3.SQLITE_BUSY:
                self._disconnect()
            return False
        self._news.clear()
        self.failure = None
        return True

    def close(self) -> None:
        if self.database:
            leave_as_one_file(self.database)
        self._disconnect()

    def _commit(self) -> None:
        try:
            with self._connected() as database:
                self._write(database)
        except FAULTS as error:
            if is_damage(error, self._folder / LOG_NAME):
                raise _DamagedLogError(error) from error
            raise

    def _connected(self) -> sqlite3.Connection:
        if self.database:
            return self.database
        path = self._folder / LOG_NAME
        # Reading a whole season at every boot would cost more power than the check is worth.
        worth_checking = path.exists() and (
            path.stat().st_size < _LARGEST_LOG_ALWAYS_CHECKED_BYTES or Path(f"{path}-wal").exists()
        )
        database = connect(self._folder, "rwc", timeout_s=0.1)
        try:
            if worth_checking and not self._checked:
                (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise _DamagedLogError(verdict)
            self._checked = True
            prepare_to_write(database, self._folder)
            database.execute("PRAGMA synchronous=FULL")
        except BaseException:
            database.close()
            raise
        self.database = database
        return database

    def _write(self, database: sqlite3.Connection) -> None:
        def find(key: str) -> int | None:
            row = database.execute("SELECT id FROM streams WHERE key = ?", [key]).fetchone()
            return int(row[0]) if row else None

        own = find(self._stream.key) or Run(database, self._setup, "run").add_stream(self._stream)
        for key, rows in groupby(self._news, itemgetter(0)):
            # An earlier run's stream is gone if its log was set aside.
            if stream_id := find(key):
                insert(database, stream_id, (event for _, event in rows))
        insert(database, own, self._totals.values())
        if self.ended_by:
            database.execute("UPDATE streams SET ended_by = ? WHERE id = ?", (self.ended_by, own))
        if isinstance(anchor := self._totals.get(ClockAnchor), ClockAnchor) and anchor.trusted:
            self._date_the_boot(database, anchor)

    def _date_the_boot(self, database: sqlite3.Connection, anchor: ClockAnchor) -> None:
        """The first trusted time corrects those before it, and so does any that is far from it."""
        assert anchor.uptime_s is not None
        booted_s = anchor.time.timestamp() - anchor.uptime_s
        database.execute(
            "INSERT INTO boots VALUES (:id, :booted, :uptime, :booted) ON CONFLICT (id) DO UPDATE "
            "SET booted_unix_s = iif(abs(latest_unix_s - :booted) < :far, booted_unix_s, :booted), "
            "since_uptime_s = iif(abs(latest_unix_s - :booted) < :far, since_uptime_s, :uptime), "
            "latest_unix_s = :booted WHERE abs(latest_unix_s - :booted) > 0.5",
            {"id": self._stream.boot, "booted": booted_s, "uptime": anchor.uptime_s, "far": _FAR_S},
        )

    def _disconnect(self) -> None:
        if self.database:
            with suppress(sqlite3.DatabaseError):
                self.database.close()
        self.database = None

    def _set_aside(self) -> None:
        self._disconnect()
        names = (f"damaged-{number}-{LOG_NAME}" for number in count(1))
        name = next(name for name in names if not (self._folder / name).exists())
        for suffix in ("-wal", "-shm", "-journal", ""):
            with suppress(FileNotFoundError):
                (self._folder / f"{LOG_NAME}{suffix}").rename(self._folder / f"{name}{suffix}")
        self._set_aside_as = name

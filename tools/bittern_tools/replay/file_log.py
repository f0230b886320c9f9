"""The log, as replay uses it: one whole file at a time."""

import sqlite3
from collections.abc import Iterable

from bittern.outputs.log import Run, Stream, insert
from bittern.outputs.rows import Logged
from bittern.setup import Setup


class FileLog:
    def __init__(self, database: sqlite3.Connection, setup: Setup) -> None:
        self._database, self._fingerprint = database, setup.fingerprint
        with database:
            self._run = Run(database, setup, "replay")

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
        with self._database:
            stream_id = self._run.add_stream(stream, damage)
            for events in batches:
                insert(self._database, stream_id, events)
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

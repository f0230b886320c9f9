"""The log, as replay uses it: one whole stretch at a time."""

import sqlite3
from collections.abc import Iterable, Iterator

from bittern.outputs.log import Run, insert
from bittern.outputs.rows import Logged
from bittern.setup import Setup
from bittern.sources.folders import printable
from bittern_tools.replay.inventory import Entry
from bittern_tools.replay.stretches import Stretch
from bittern_tools.replay.worker import Outcome, stream_of

_SUPERSEDE = """
    UPDATE parts SET superseded = 1 WHERE NOT superseded AND stream != :id AND (
        key IN (SELECT key FROM parts WHERE stream = :id) OR
        lineage IN (SELECT lineage FROM parts WHERE stream = :id))
    RETURNING NOT borrowed
"""


def _stamp(entry: Entry) -> str:
    return f"{entry.size_bytes} {entry.modified_ns}"


class FileLog:
    def __init__(self, database: sqlite3.Connection, setup: Setup) -> None:
        self._database, self._fingerprint = database, setup.fingerprint
        with database:
            self._run = Run(database, setup, "replay")

    def known_key(self, entry: Entry) -> str:
        """Of a logged file that has not been touched since, so that it need not be read again."""
        found = self._database.execute(
            "SELECT key FROM parts WHERE lineage = ? AND stamp = ?", (entry.lineage, _stamp(entry))
        ).fetchone()
        return str(found[0]) if found else ""

    def find(self, stretch: Stretch) -> int | None:
        """Its stream, if the same setup has heard it."""
        found = self._database.execute(
            "SELECT streams.id FROM streams JOIN runs ON run = runs.id "
            "WHERE streams.key = ? AND digest = ? AND setup = ?",
            (stretch.key, stretch.digest, self._fingerprint),
        ).fetchone()
        return int(found[0]) if found else None

    def damage(self, stream: int) -> list[str | None]:
        """Of each of its files."""
        query = "SELECT damage FROM parts WHERE stream = ? AND NOT borrowed ORDER BY start_sample"
        return [damage for (damage,) in self._database.execute(query, [stream])]

    def add(self, stretch: Stretch, outcome: Outcome, batches: Iterable[Iterable[Logged]]) -> int:
        """Stores a whole stretch or, if interrupted, none of it. Otherwise it is as `show`."""
        with self._database:
            stream = self._run.add_stream(stream_of(stretch), stretch.digest)
            self._database.executemany(
                f"INSERT INTO parts VALUES ({stream}, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
                _parts(stretch, outcome),
            )
            for events in batches:
                insert(self._database, stream, events)
            return self._supersede_others(stream)

    def show(self, stream: int) -> int:
        """Shows it in place of other streams of its files. Gives how many files had another."""
        with self._database:
            self._database.execute(
                "UPDATE parts SET superseded = 0 WHERE stream = ? AND superseded", [stream]
            )
            return self._supersede_others(stream)

    def _supersede_others(self, stream: int) -> int:
        return sum(is_own for (is_own,) in self._database.execute(_SUPERSEDE, {"id": stream}))


def _parts(stretch: Stretch, outcome: Outcome) -> Iterator[tuple[object, ...]]:
    pieces, files = stretch.pieces[stretch.own.start :], stretch.files
    ends = [*(piece.start for piece in pieces[1:]), max(pieces[-1].start, outcome.length)]
    for place, ((entry, start), end) in enumerate(zip(pieces, ends, strict=True)):
        is_borrowed = place >= len(files)
        owner = files[-1] if is_borrowed else entry
        identity = owner.key, owner.lineage or owner.key, _stamp(owner)
        damage = None if is_borrowed else outcome.damage.get(entry.path)
        yield start, end, printable(entry.path), *identity, damage, is_borrowed

"""The log, as replay uses it: one whole stretch at a time."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from bittern.outputs.log import Run, insert
from bittern.outputs.rows import Logged
from bittern.setup import Setup
from bittern.sources.folders import printable, recorder_folder
from bittern_tools.replay.inventory import Entry
from bittern_tools.replay.stretches import Stretch
from bittern_tools.replay.worker import Outcome, stream_of

_SUPERSEDE = """
    UPDATE parts SET superseded = 1 WHERE NOT superseded AND stream != :id AND (
        key IN (SELECT key FROM parts WHERE stream = :id AND NOT borrowed) OR
        lineage IN (SELECT lineage FROM parts WHERE stream = :id AND NOT borrowed))
"""
# Calls that ran on into a file are shown until it is heard from its start, or borrowed anew.
_SUPERSEDE_BORROWED = """
    UPDATE parts SET superseded = 1 WHERE borrowed AND NOT superseded AND stream != :id
        AND likeness IN (SELECT likeness FROM parts WHERE stream = :id AND NOT lent)
"""
_SHOWN = """
    SELECT start_sample > 0, damage FROM parts
    JOIN streams ON stream = streams.id JOIN runs ON run = runs.id
    WHERE parts.key = ? AND setup = ? AND NOT superseded AND NOT borrowed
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

    def shows(self, chain: Sequence[Entry]) -> bool:
        """Whether each file is shown as this setup heard it, already joined to the one before."""
        shown = (self._shown(entry) for entry in chain)
        return all(each and (each[0] or not place) for place, each in enumerate(shown))

    def damage(self, entry: Entry) -> str | None:
        shown = self._shown(entry)
        return shown[1] if shown else None

    def _shown(self, entry: Entry) -> tuple[bool, str | None] | None:
        found: tuple[bool, str | None] | None = None
        if entry.key:
            found = self._database.execute(_SHOWN, (entry.key, self._fingerprint)).fetchone()
        return found

    def add(self, stretch: Stretch, outcome: Outcome, batches: Iterable[Iterable[Logged]]) -> int:
        """Stores a whole stretch or, if interrupted, none of it. Otherwise it is as `show`."""
        with self._database:
            folder = recorder_folder(printable(os.path.abspath(stretch.files[0].path)))  # noqa: PTH100
            stream = self._run.add_stream(stream_of(stretch), stretch.digest, str(folder))
            self._database.executemany(
                f"INSERT INTO parts VALUES ({stream}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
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
        self._database.execute(_SUPERSEDE_BORROWED, {"id": stream})
        return self._database.execute(_SUPERSEDE, {"id": stream}).rowcount


def _parts(stretch: Stretch, outcome: Outcome) -> Iterator[tuple[object, ...]]:
    pieces = stretch.pieces[stretch.own.start :]
    ends = [*(piece.start for piece in pieces[1:]), max(pieces[-1].start, outcome.length)]
    for (entry, start), end in zip(pieces, ends, strict=True):
        span = start, end, printable(entry.path), entry.likeness
        if start >= stretch.end:
            yield *span, "", "", "", None, True, False
        else:
            is_lent = bool(stretch.own.start) and start < stretch.start + stretch.run_out
            identity = entry.key, entry.lineage or entry.key, _stamp(entry)
            yield *span, *identity, outcome.damage.get(entry.path), False, is_lent

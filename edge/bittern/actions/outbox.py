"""Messages that have not yet been delivered.

They wait in memory, and a thread keeps a copy on the card. So a failing card stops no message, and
a hung server does not keep one from being saved.
"""

import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Container, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from bittern.layout import OUTBOX_NAME
from bittern.outputs.damage import FAULTS, is_damage

_SCHEMA = """CREATE TABLE IF NOT EXISTS messages (
    link TEXT NOT NULL, id TEXT NOT NULL, topic TEXT NOT NULL, body BLOB NOT NULL, UNIQUE (link, id)
)"""
_BETWEEN_COMMITS_S = 0.1
_RETRY_S = 5


class Letter(NamedTuple):
    id: str
    topic: str  # the same for messages that one summary can stand for
    body: bytes  # JSON


class Outbox:
    def __init__(self, folder: Path, stored: Iterable[str]) -> None:
        """`stored` names the links whose messages outlast a run."""
        self._path, self._stored = folder / OUTBOX_NAME, frozenset(stored)
        self._trays: dict[str, OrderedDict[str, Letter]] = {}
        # How the card's copy differs from the trays. None stands for a letter that has left.
        self._changes: dict[tuple[str, str], Letter | None] = {}
        self._lock, self._changed = threading.Lock(), threading.Event()
        self._closed = threading.Event()
        self._orphaned: list[str] = []
        self._damage: str | None = None
        self._failure: str | None = None
        self._is_loaded = not self._path.exists()
        try:
            self._load()
        except FAULTS as error:
            self._fail(error)
        self._thread = threading.Thread(target=self._keep_copy, daemon=True)
        if self._stored:
            self._thread.start()

    @property
    def problems(self) -> list[str | None]:
        waiting = (
            f"Messages wait for a link '{link}' that the settings lack." for link in self._orphaned
        )
        return [self._damage, self._failure, *waiting]

    def count(self, link: str) -> int:
        return len(self._trays.get(link, ()))

    def put(self, link: str, letter: Letter, most: int) -> list[Letter]:
        """Gives the oldest letters, if they had to make room."""
        with self._lock:
            tray = self._trays.setdefault(link, OrderedDict())
            tray[letter.id] = letter
            self._note(link, letter.id, letter)
            dropped = [tray.popitem(last=False)[1] for _ in range(len(tray) - most)]
            for each in dropped:
                self._note(link, each.id, None)
        return dropped

    def oldest(
        self, link: str, with_its_topic: bool, passing_over: Container[str] = ()
    ) -> list[Letter]:
        with self._lock:
            tray = self._trays.get(link, OrderedDict())
            first = next((each for each in tray.values() if each.topic not in passing_over), None)
            if not (first and with_its_topic):
                return [first] if first else []
            letters = list(tray.values())
        return [letter for letter in letters if letter.topic == first.topic]

    def remove(self, link: str, letters: Iterable[Letter]) -> None:
        with self._lock:
            for letter in letters:
                if self._trays[link].pop(letter.id, None):
                    self._note(link, letter.id, None)

    def close(self) -> None:
        self._closed.set()
        self._changed.set()
        if self._stored:
            self._thread.join(_RETRY_S)

    def _note(self, link: str, letter_id: str, letter: Letter | None) -> None:
        # One that leaves before it was saved need never touch the card.
        if link in self._stored and not self._changes.pop((link, letter_id), None):
            self._changes[link, letter_id] = letter
            self._changed.set()

    def _load(self) -> None:
        """Puts what an earlier run left ahead of anything newer."""
        if self._is_loaded:
            return
        earlier: dict[str, OrderedDict[str, Letter]] = {}
        with closing(sqlite3.connect(self._path, timeout=1)) as database:
            database.execute(_SCHEMA)
            for link, *letter in database.execute("SELECT * FROM messages ORDER BY rowid"):
                earlier.setdefault(link, OrderedDict())[letter[0]] = Letter(*letter)
        with self._lock:
            for link in self._stored.intersection(earlier):
                self._trays[link] = earlier[link] | self._trays.get(link, {})
        self._orphaned, self._is_loaded = sorted(earlier.keys() - self._stored), True

    def _fail(self, error: Exception) -> None:
        self._failure = f"Unsent messages cannot be saved: {error}."
        self._changed.set()
        if not is_damage(error, self._path):
            return
        aside = self._path.with_name(f"damaged-{OUTBOX_NAME}")
        with suppress(OSError), self._lock:
            self._path.replace(aside)
            self._is_loaded = True
            self._damage = f"The outbox was damaged. It is kept as {aside.name}."
            self._changes = {
                (link, letter.id): letter
                for link, tray in self._trays.items()
                for letter in tray.values()
            }

    def _keep_copy(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            is_last = self._closed.is_set()
            with self._lock:
                changes, self._changes = self._changes, {}
            try:
                self._load()
                self._save(changes)
            except FAULTS as error:
                with self._lock:
                    newer, self._changes = self._changes, changes
                    for key, letter in newer.items():
                        self._note(*key, letter)
                self._fail(error)
            if is_last:
                return
            self._closed.wait(_RETRY_S if self._failure else _BETWEEN_COMMITS_S)

    def _save(self, changes: Mapping[tuple[str, str], Letter | None]) -> None:
        if changes:
            with closing(sqlite3.connect(self._path, timeout=1)) as database, database:
                database.execute(_SCHEMA)
                database.executemany(
                    "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?)",
                    ((link, *letter) for (link, _), letter in changes.items() if letter),
                )
                database.executemany(
                    "DELETE FROM messages WHERE link = ? AND id = ?",
                    (key for key, letter in changes.items() if not letter),
                )
        self._failure = None

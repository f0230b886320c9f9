"""Decides whether there is room for more audio, and makes room where the settings ask for it."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from bittern.config import Storage
from bittern.outputs.live_log import LiveLog
from bittern.system.storage import Room

CARD_FULL, DAILY_BUDGET = "card_full", "daily_budget"

_ORDERS = {
    "delete_oldest": "stream, end_sample",
    "delete_lowest_score": "score, stream, end_sample",
}
_MOST_DELETED_AT_ONCE = 100
# Recording starts again only with this much to spare, so that it does not flutter at the edge.
_HEADROOM_SHARE = 0.05


class Allowance:
    def __init__(self, folder: Path, settings: Storage, room: Room, log: LiveLog) -> None:
        self._folder, self._settings, self._room, self._log = folder, settings, room, log
        self._day: Path | None = None
        self._day_bytes = 0

    def refusal(self, clip_path: str, size_bytes: int, starting: bool) -> str | None:
        """Why this much more may not be written to this clip. If it may, it is counted."""
        day = (self._folder / clip_path).parent
        if budget := self._settings.daily_budget_bytes:
            if day != self._day and starting:
                self._day, self._day_bytes = day, sum(f.stat().st_size for f in day.glob("*"))
            if day == self._day and self._day_bytes + size_bytes > budget:
                return DAILY_BUDGET
        needed_bytes = size_bytes + starting * _HEADROOM_SHARE * self._room.reserve_bytes
        if self._room.spare_bytes() < needed_bytes and not self._delete_for(needed_bytes):
            return CARD_FULL
        self._day_bytes += size_bytes * (day == self._day)
        return None

    def _delete_for(self, needed_bytes: float) -> bool:
        """Only clips that a live run wrote and the log lists, and each only once it is marked."""
        database, order = self._log.database, _ORDERS.get(self._settings.when_full)
        if not database or not order:
            return False
        with suppress(sqlite3.DatabaseError):
            candidates = database.execute(
                "SELECT stream, end_sample, rule, path FROM clips JOIN streams ON stream = id "
                f"WHERE boot IS NOT NULL AND NOT deleted ORDER BY {order} LIMIT ?",
                [_MOST_DELETED_AT_ONCE],
            ).fetchall()
            for *key, path in candidates:
                with database:
                    database.execute(
                        "UPDATE clips SET deleted = 1 WHERE (stream, end_sample, rule) = (?, ?, ?)",
                        key,
                    )
                (self._folder / path).unlink(missing_ok=True)
                if self._room.spare_bytes() >= needed_bytes:
                    return True
        return False

"""Decides whether there is room for more audio, and makes room where the settings ask for it."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from bittern.config import Storage
from bittern.events import ClipSaved
from bittern.outputs.live_log import LiveLog
from bittern.system.storage import Room

CARD_FULL, DAILY_BUDGET = "card_full", "daily_budget"

_ORDERS = {
    "delete_oldest": "stream, end_sample",
    "delete_lowest_score": "score, stream, end_sample",
}
_MARK_DELETED = (
    "UPDATE clips SET deleted = 1 WHERE (stream, end_sample, rule, medium) = (?, ?, ?, ?)"
)
# Recording starts again only with this much to spare, so that it does not flutter at the edge.
_HEADROOM_SHARE = 0.05


class Allowance:
    def __init__(self, folder: Path, settings: Storage, room: Room, log: LiveLog) -> None:
        self._folder, self._settings, self._room, self._log = folder, settings, room, log
        self._day: Path | None = None
        self._day_bytes = 0  # of that day's finished clips

    def refusal(
        self, clip_path: str, open_bytes: int, more_bytes: int, held_bytes: int, starting: bool
    ) -> str | None:
        """Why this much more may not be written to this clip, beside the clips that are open.

        `held_bytes` must stay free, and do not count toward the budget.
        """
        budget_bytes, day = self._settings.daily_budget_bytes, Path(clip_path).parent
        if budget_bytes is not None:
            if day != self._day:
                finished = (self._folder / day).glob("*")
                self._day, self._day_bytes = day, sum(clip.stat().st_size for clip in finished)
            if self._day_bytes + open_bytes + more_bytes > budget_bytes:
                return DAILY_BUDGET
        needed_bytes = (
            more_bytes + held_bytes + starting * _HEADROOM_SHARE * self._room.reserve_bytes
        )
        shortfall_bytes = needed_bytes - self._room.spare_bytes()
        return None if shortfall_bytes <= 0 or self._delete(shortfall_bytes) else CARD_FULL

    def count(self, saved: ClipSaved) -> None:
        if Path(saved.path).parent == self._day:
            self._day_bytes += saved.size_bytes

    def _delete(self, wanted_bytes: float) -> bool:
        """Only clips that a live run logged, and none at all unless that would make enough room."""
        database, order = self._log.database, _ORDERS.get(self._settings.when_full)
        if not database or not order:
            return False
        with suppress(sqlite3.DatabaseError):
            chosen = []
            for *key, path, size_bytes in database.execute(
                "SELECT stream, end_sample, rule, medium, path, size_bytes FROM clips JOIN streams "
                f"ON stream = id WHERE boot IS NOT NULL AND NOT deleted ORDER BY {order}"
            ):
                chosen.append((key, path))
                if (wanted_bytes := wanted_bytes - size_bytes) <= 0:
                    break
            else:
                return False
            # Marked first, so that no row is ever left pointing at nothing.
            with database:
                database.executemany(_MARK_DELETED, (key for key, _ in chosen))
            for _, path in chosen:
                (self._folder / path).unlink(missing_ok=True)
            return True
        return False

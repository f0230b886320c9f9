"""A live station's health each second: kept in memory to spare the card, and told to systemd."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bittern.core.health import PICTURE_BANDS, PICTURE_COLUMNS
from bittern.events import Effort, Event, Notice, Tally, Vitals
from bittern.system.systemd import notify

_PICTURE_BYTES = 30 * PICTURE_COLUMNS * PICTURE_BANDS


class Health(msgspec.Struct, frozen=True):
    pid: int
    stream_key: str
    vitals: Vitals  # with a picture of the last half minute
    # Newer than the log's, and all that a killed run leaves of its last minutes.
    effort: Effort | None
    tallies: tuple[Tally, ...]


def _health_path(folder: Path) -> Path:
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    return Path("/dev/shm", f"bittern-{name}.json")


def read_health(folder: Path) -> Health | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_health_path(folder).read_bytes(), type=Health)
    return None


class HealthReporter:
    def __init__(
        self,
        folder: Path,
        stream_key: str,
        card_problems: Callable[[], tuple[str, ...]],
        say: Callable[[str], None],
    ) -> None:
        self._path, self._stream_key = _health_path(folder), stream_key
        self._card_problems, self._say = card_problems, say
        self._effort: Effort | None = None
        self._tallies: dict[str, Tally] = {}
        self._said: tuple[str, ...] = ()
        self._state: str | None = None
        self._picture = b""

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        for event in events:
            if isinstance(event, Effort):
                self._effort = event
            elif isinstance(event, Tally):
                self._tallies[event.source] = event
            elif isinstance(event, Notice):
                self._say(event.text)
                self._said += (event.text,)
            elif isinstance(event, Vitals):
                self._picture = (self._picture + event.picture)[-_PICTURE_BYTES:]
                problems = event.problems + self._card_problems()
                self._report(replace(event, problems=problems, picture=self._picture))
        return ()

    def _report(self, vitals: Vitals) -> None:
        for problem in vitals.problems:
            if problem not in self._said:
                self._say(problem)
        if vitals.state != self._state and vitals.state in ("listening", "schedule"):
            self._say(
                "Listening." if vitals.state == "listening" else "Resting until the next window."
            )
        self._said, self._state = vitals.problems, vitals.state

        # The watchdog is fed from here, so only a loop that is really turning keeps the service.
        notify("READY=1", "WATCHDOG=1", f"STATUS={' '.join([vitals.state, *vitals.problems])}")
        tallies = tuple(self._tallies.values())
        health = Health(os.getpid(), self._stream_key, vitals, self._effort, tallies)
        with suppress(OSError):
            # Anyone can write to this folder, so the file is made anew and never followed.
            fresh = self._path.with_suffix(f".{self._stream_key}")
            with fresh.open("xb") as file:
                file.write(msgspec.json.encode(health))
            try:
                fresh.replace(self._path)
            finally:
                fresh.unlink(missing_ok=True)

    def close(self) -> None:
        """After a clean stop, the log has it all."""
        with suppress(OSError):
            self._path.unlink()

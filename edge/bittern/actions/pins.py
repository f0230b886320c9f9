"""GPIO pins. Run as a program, it makes the pins named in its arguments inactive."""

import math
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from bittern.config import GpioAction
from bittern.errors import BitternError
from bittern.events import StageKey
from bittern.extras import require_extra

_DEFAULT_PULSE_S = 0.2
# A pin keeps its level when its owner is killed. This shell waits on a pipe from the station, and
# runs its arguments if that closes without a word.
_GUARD = ["/bin/sh", "-c", 'trap "" ABRT HUP INT TERM; read -r _ || exec "$@"', "bittern-pin-guard"]


def open_pin(pin: int, active: str) -> Any:
    """Claims it, and makes it inactive."""
    require_extra("board", "gpiozero")
    with warnings.catch_warnings(action="ignore"):  # one for each back end that it passes over
        import gpiozero

        try:
            return gpiozero.OutputDevice(pin, active_high=active == "high", initial_value=False)
        except gpiozero.BadPinFactory:
            raise BitternError("There are no GPIO pins here, or lgpio cannot open them.") from None
        except Exception as error:  # Each back end has errors of its own.
            raise BitternError(f"Pin {pin} cannot be used: {error}.") from error


class _Claim(Struct):
    """One action's wish for its pin to be active."""

    action: GpioAction
    until_s: float
    latest_s: float


class Pins:
    def __init__(self, actions: Iterable[GpioAction]) -> None:
        self._devices: dict[int, Any] = {}
        self._problems: dict[int, str] = {}
        levels = {action.pin: action.active for action in actions}
        for pin, active in levels.items():
            try:
                self._devices[pin] = open_pin(pin, active)
            except BitternError as error:
                self._problems[pin] = str(error)
        self._claims: dict[tuple[StageKey, GpioAction], _Claim] = {}
        self._changed, self._is_closed = threading.Condition(), False
        self._guard = None
        if self._devices:
            release = [sys.executable, "-m", __name__, *(f"{p}:{levels[p]}" for p in self._devices)]
            self._guard = subprocess.Popen(
                [*_GUARD, *release], stdin=subprocess.PIPE, start_new_session=True
            )
            threading.Thread(target=self._release_when_due, daemon=True).start()

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(self._problems.copy().values()))

    def fire(self, stage: StageKey, action: GpioAction) -> str | None:
        """Gives what went wrong, if anything. A held pin stays active until `calling` ends."""
        if action.pin in self._devices:
            length_s = action.max_length_s if action.hold_s else action.pulse_s or _DEFAULT_PULSE_S
            with self._changed:
                self._set(action.pin, active=not self._is_closed)
                until_s = time.monotonic() + length_s
                self._claims[stage, action] = _Claim(action, until_s, until_s)
                self._changed.notify()
        return self._problems.get(action.pin)

    def calling(self, stage: StageKey, on: bool) -> None:
        with self._changed:
            for (owner, action), claim in self._claims.items():
                if owner == stage and action.hold_s:
                    quiet_until_s = math.inf if on else time.monotonic() + action.hold_s
                    claim.until_s = min(claim.latest_s, quiet_until_s)
            self._changed.notify()

    @property
    def is_busy(self) -> bool:
        """With a pulse, which a stop should not cut short."""
        return any(not action.hold_s for _, action in self._claims.copy())

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for pin, device in self._devices.items():
                self._set(pin, active=False)
                with suppress(Exception):
                    device.close()
            self._changed.notify()
        if self._guard:
            self._guard.communicate(b"\n")

    def _set(self, pin: int, active: bool) -> None:
        try:
            self._devices[pin].value = active
            self._problems.pop(pin, None)
        except Exception as error:  # noqa: BLE001 (each back end has errors of its own)
            self._problems[pin] = f"Pin {pin} cannot be set: {error}."

    def _release_when_due(self) -> None:
        with self._changed:
            while not self._is_closed:
                now_s, were_active = time.monotonic(), {action.pin for _, action in self._claims}
                self._claims = {key: c for key, c in self._claims.items() if c.until_s > now_s}
                for pin in were_active - {action.pin for _, action in self._claims}:
                    self._set(pin, active=False)
                next_s = min((claim.until_s for claim in self._claims.values()), default=None)
                self._changed.wait(next_s and next_s - now_s)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        number, level = argument.split(":")
        with suppress(BitternError):
            open_pin(int(number), level).close()

"""Time and position from a serial NMEA receiver."""

import re
import threading
from collections.abc import Callable
from typing import NamedTuple

import pynmea2
import serial

from bittern.system.clock import EARLIEST_S

_WEEK_ROLLOVER_S = 1024 * 7 * 86400
_LONGEST_LINE_BYTES = 256
_FIXES_THAT_MUST_AGREE = 3
_RETRY_S = 2
_UNSET_DATE = "060180"  # the start of GPS time
_NOT_REAL_MODES = ("N", "E", "M", "S")


class Fix(NamedTuple):
    booted_s: float  # the true time at which the board booted
    latitude: float
    longitude: float


def parse_fix(line: bytes, uptime_s: float) -> Fix | None:
    """None for a sound sentence that holds no real fix. Raises ValueError for garbage."""
    text = line[max(0, line.rfind(b"$")) :].decode("ascii").strip()
    if not re.fullmatch(r"\$\w+(,.*)?\*[0-9A-Fa-f]{2}", text):
        raise ValueError
    # pynmea2 fails in many ways on makers' own sentences, and only this kind is needed.
    if not re.match(r"\$[A-OQ-Z][A-Z]RMC,", text):
        return None
    sentence = pynmea2.parse(text, check=True)
    if sentence.status != "A" or _UNSET_DATE in sentence.data:
        return None
    if sentence.data[11:] and sentence.data[11] in _NOT_REAL_MODES:
        return None
    try:
        time_s, latitude, longitude = (
            sentence.datetime.timestamp(),
            sentence.latitude,
            sentence.longitude,
        )
    except (TypeError, AttributeError) as error:
        raise ValueError from error
    if not (sentence.lat and sentence.lon and abs(latitude) <= 90 and abs(longitude) <= 180):
        raise ValueError
    # An old receiver's week number has wrapped, which puts it 19.6 years back.
    while time_s < EARLIEST_S:
        time_s += _WEEK_ROLLOVER_S
    return Fix(time_s - uptime_s, latitude, longitude)


class Gps:
    """Reads in the background, and opens the port again whenever it goes away."""

    def __init__(self, port: str, baud: int, uptime_s: Callable[[], float]) -> None:
        self.fix: Fix | None = None
        self.bad_lines = 0
        self.problem: str | None = None
        self._port, self._baud, self._uptime_s = port, baud, uptime_s
        self._recent: list[Fix] = []
        self._closed = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                with serial.Serial(self._port, self._baud, timeout=1) as port:
                    self.problem = None
                    self._read(port)
            except OSError, ValueError:
                self.problem = f"The GPS at {self._port} cannot be read."
                self._closed.wait(_RETRY_S)

    def _read(self, port: serial.Serial) -> None:
        unfinished = b""
        while not self._closed.is_set():
            *lines, unfinished = (unfinished + port.read(port.in_waiting or 1)).split(b"\n")
            if len(unfinished) > _LONGEST_LINE_BYTES:
                self.bad_lines += 1
                unfinished = unfinished[-_LONGEST_LINE_BYTES // 2 :]
            for line in filter(bytes.strip, lines):
                self._take(line)
            # Lets a sentence gather, which saves waking for every byte.
            self._closed.wait(0.05)

    def _take(self, line: bytes) -> None:
        try:
            fix = parse_fix(line, self._uptime_s())
        except ValueError:
            self.bad_lines += 1
            return
        if fix:
            # A checksum of one byte lets some garbage through, and a receiver can start wrong.
            self._recent = [*self._recent, fix][-_FIXES_THAT_MUST_AGREE:]
            earliest, latest = min(self._recent), max(self._recent)
            if (
                len(self._recent) == _FIXES_THAT_MUST_AGREE
                and latest.booted_s - earliest.booted_s < 1
            ):
                self.fix = latest  # the one that was delayed least

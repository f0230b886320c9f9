"""Summaries through a LoRaWAN modem that takes RAK's RUI3 commands, within a duty cycle."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import serial

from bittern.actions import summary
from bittern.actions.messages import Heartbeat, Message
from bittern.actions.serial_line import Port
from bittern.actions.transport import LinkError, NotYetError, Transport
from bittern.config import LorawanLink

REPLY_S = 3
RADIO_S = 60  # for a join or an uplink, with its receive windows and the modem's own retries
_FRAME_BYTES = 13  # LoRaWAN's header, port and integrity code
_LONGEST_LINE_BYTES = 256


def airtime_s(payload_bytes: int, spreading_factor: int) -> float:
    """At 125 kHz and a coding rate of 4/5, with 8 symbols of preamble, a header and a CRC."""
    bits = 8 * (payload_bytes + _FRAME_BYTES) - 4 * spreading_factor + 44
    bits_per_block = 4 * (spreading_factor - 2 * (spreading_factor >= 11))
    symbols = 12.25 + 8 + 5 * math.ceil(bits / bits_per_block)
    return symbols * (1 << spreading_factor) / 125_000


class Lorawan(Transport):
    summarises = stays_open = True

    def __init__(
        self,
        link: LorawanLink,
        labels: Sequence[tuple[str, str]],
        health: Callable[[], Heartbeat | None],
        mark: Path,
    ) -> None:
        """The time of `mark` is that of the last transmission, so a restart gains no airtime."""
        self._link, self._labels, self._health, self._mark = link, labels, health, mark
        self._port = Port(link)
        on_air_s = airtime_s(summary.SUMMARY_BYTES, link.spreading_factor)
        self._interval_s = on_air_s * 100 / link.duty_cycle_percent
        self._silent_until_s = 0.0
        with suppress(OSError):
            silent_s = max(0, time.time() - mark.stat().st_mtime)
            self._silent_until_s = time.monotonic() + self._interval_s - silent_s

    def rest_s(self) -> float:
        return max(0, self._silent_until_s - time.monotonic())

    def open(self) -> str:
        with self._port.opened() as port:
            state = "has joined" if self._has_joined(port) else "has yet to join"
        return f"the modem {state} its network, and may send every {self._interval_s:.0f} s"

    def send(self, messages: Sequence[Message]) -> None:
        link, payload = self._link, summary.encode(messages, self._health(), self._labels)
        with self._port.opened() as port:
            if not self._has_joined(port):
                self._transmit(port, "AT+JOIN=1:0:10:1", "+EVT:JOINED")
                raise NotYetError
            _command(port, f"AT+CFM={link.acknowledged:d}")
            success = "+EVT:SEND_CONFIRMED_OK" if link.acknowledged else "+EVT:TX_DONE"
            self._transmit(port, f"AT+SEND={link.fport}:{payload.hex().upper()}", success)

    def close(self) -> None:
        self._port.close()

    @staticmethod
    def _has_joined(port: serial.Serial) -> bool:
        return any(line in ("1", "AT+NJS=1") for line in _command(port, "AT+NJS=?"))

    def _transmit(self, port: serial.Serial, command: str, success: str) -> None:
        """The modem's OK says only that it will try."""
        self._count_transmission()
        try:
            _command(port, command)
            _read_until(port, success, RADIO_S)
        finally:
            self._count_transmission()

    def _count_transmission(self) -> None:
        self._silent_until_s = time.monotonic() + self._interval_s
        with suppress(OSError):
            self._mark.touch()


def _command(port: serial.Serial, command: str) -> list[str]:
    port.write(f"{command}\r\n".encode())
    return _read_until(port, "OK", REPLY_S)


def _read_until(port: serial.Serial, wanted: str, timeout_s: float) -> list[str]:
    """The last few lines before it."""
    give_up_s, unfinished, lines = time.monotonic() + timeout_s, b"", list[str]()
    while time.monotonic() < give_up_s:
        unfinished = (unfinished + port.read_until(b"\n"))[-_LONGEST_LINE_BYTES:]
        if not unfinished.endswith(b"\n"):
            continue
        line, unfinished = unfinished.decode("ascii", "replace").strip(), b""
        if line == wanted:
            return lines
        if line.startswith("AT_") or (line.startswith("+EVT:") and "FAILED" in line):
            raise LinkError(f"the modem says {line[:40]}")
        lines = [*lines[-3:], line]
    raise LinkError("the modem does not answer")

"""A line of CSV on a serial port for each message, short enough for a microcontroller."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import serial

from bittern.actions.messages import Message, Report
from bittern.actions.transport import LinkError, Transport
from bittern.config import LorawanLink, SerialLink

_WRITE_TIMEOUT_S = 5


class Port:
    def __init__(self, link: SerialLink | LorawanLink) -> None:
        self._name, self._baud = link.port, link.baud
        self._port: serial.Serial | None = None

    @contextmanager
    def opened(self) -> Iterator[serial.Serial]:
        """It stays open afterwards, since opening a port resets many boards."""
        try:
            self._port = self._port or serial.Serial(
                self._name, self._baud, timeout=0.1, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
            self._port.read(self._port.in_waiting)  # This fails once it has been unplugged.
            yield self._port
        except serial.SerialTimeoutException:
            raise LinkError(f"{self._name} takes no data") from None
        except (OSError, ValueError) as error:
            code = getattr(error, "errno", None)
            reason = os.strerror(code).lower() if code else "it is not a working serial port"
            raise LinkError(f"{self._name} cannot be used ({reason})") from None

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            port.close()


def line(message: Message) -> bytes:
    names = ["time_utc", "event", "rule", "source", "label", "score"]
    if not isinstance(message, Report):
        names = ["time_utc", "state", "detections", "battery_v", "free_bytes"]
    cells = [message.__struct_config__.tag, *(getattr(message, name) for name in names)]
    text = io.StringIO()
    csv.writer(text).writerow(
        re.sub(r"[\0-\x1f\x7f]", " ", cell) if isinstance(cell, str) else cell for cell in cells
    )
    return text.getvalue().encode()


class SerialLine(Transport):
    stays_open = True

    def __init__(self, link: SerialLink) -> None:
        self._link, self._port = link, Port(link)

    def open(self) -> str:
        with self._port.opened():
            return f"opened {self._link.port} at {self._link.baud} baud"

    def send(self, messages: Sequence[Message]) -> None:
        with self._port.opened() as port:
            port.write(b"".join(map(line, messages)))

    def close(self) -> None:
        self._port.close()

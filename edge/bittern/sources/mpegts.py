"""Cuts an MPEG transport stream into its frames of video, without decoding them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

PACKET_BYTES = 188
_LARGEST_FRAME_BYTES = 16e6
_SYNC = b"\x47"
_STARTS_A_UNIT = re.compile(rb"[\x40-\x7f]")  # as a packet's second byte
_VIDEO_WITH_A_TIME = re.compile(rb"\0\0\x01[\xe0-\xef]...[\x80-\xff].(.{5})", re.DOTALL)
_HAS_ADAPTATION, _RANDOM_ACCESS = 0x20, 0x40
_TICKS_PER_S, _TICKS_BEFORE_WRAPPING = 90_000, 1 << 33


class Frame(NamedTuple):
    time_s: float  # by the camera's clock
    arrival_s: float
    is_key: bool
    packets: bytes


class FrameSplitter:
    def __init__(self) -> None:
        #: The tables that a player needs ahead of the first frame.
        self.header = b""
        self._buffer = bytearray()  # from the start of the frame that is arriving
        self._scanned = 0
        self._arriving: Frame | None = None
        self._ticks: int | None = None

    def feed(self, data: bytes, arrival_s: float) -> Iterator[Frame]:
        """A frame is whole when the next begins. Raises ValueError for any other stream."""
        buffer = self._buffer
        buffer += data
        first, end = self._scanned, len(buffer) - len(buffer) % PACKET_BYTES
        if buffer[first:end:PACKET_BYTES].strip(_SYNC) or end > _LARGEST_FRAME_BYTES:
            raise ValueError
        taken = 0
        for unit in _STARTS_A_UNIT.finditer(buffer[first + 1 : end : PACKET_BYTES]):
            start = first + unit.start() * PACKET_BYTES
            if begun := self._begin(bytes(buffer[start : start + PACKET_BYTES]), arrival_s):
                if self._arriving:
                    yield self._arriving._replace(packets=bytes(buffer[taken:start]))
                else:
                    self.header = bytes(buffer[:start])
                self._arriving, taken = begun, start
        del buffer[:taken]
        self._scanned = end - taken

    def _begin(self, packet: bytes, arrival_s: float) -> Frame | None:
        adaptation = packet[4] + 1 if packet[3] & _HAS_ADAPTATION else 0
        if not (video := _VIDEO_WITH_A_TIME.match(packet, 4 + adaptation)):
            return None
        # 33 bits, in three parts that are each followed by a marker.
        bits = int.from_bytes(video[1])
        ticks = (bits >> 33 & 0x7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF
        if self._ticks is not None:
            ticks += round((self._ticks - ticks) / _TICKS_BEFORE_WRAPPING) * _TICKS_BEFORE_WRAPPING
        self._ticks = ticks
        is_key = adaptation > 1 and bool(packet[5] & _RANDOM_ACCESS)
        return Frame(ticks / _TICKS_PER_S, arrival_s, is_key, b"")

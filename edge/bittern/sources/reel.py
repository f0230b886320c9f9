"""The last seconds of encoded video, from one run of the camera. Times are the board's uptime."""

import math
import threading
from collections import deque
from itertools import islice, takewhile

from bittern.sources.mpegts import Frame

MOST_BYTES = 64e6
_LONGEST_PAUSE_S = 1
# Beyond what the rules can ask for: a long wait between key frames, and a station that is behind.
_SPARE_S = 25


class Reel:
    """One thread adds frames and another reads them. Neither waits for more than a copy."""

    def __init__(self, hindsight_s: float, delay_s: float) -> None:
        """`delay_s` is the least time that a picture takes to arrive."""
        self._hindsight_s, self._delay_s = hindsight_s, delay_s
        self._frames: deque[Frame] = deque()
        self._first_number = self._bytes = 0
        self._lock = threading.Lock()
        self.header = b""
        self.has_ended = False
        self.is_too_short = False  # for what the rules can ask for, at the camera's bitrate
        self.useful_until_s = math.inf

    def add(self, frame: Frame) -> None:
        with self._lock:
            self._frames.append(frame)
            self._bytes += len(frame.packets)
            self.useful_until_s = frame.arrival_s + self._hindsight_s + _SPARE_S
            needed_s = frame.arrival_s - self._hindsight_s
            while self._bytes > MOST_BYTES or self._frames[0].arrival_s < needed_s - _SPARE_S:
                self.is_too_short = self._frames[0].arrival_s > needed_s
                self._bytes -= len(self._frames.popleft().packets)
                self._first_number += 1

    def cue(self, start_s: float, end_s: float) -> Cue | None:
        """From the last key frame at or before `start_s`, or else the first before `end_s`."""
        with self._lock:
            frames, first_number = list(self._frames), self._first_number
        if not frames:
            return None
        # A busy board can only make a frame seem late, so the promptest is the truest.
        offset_s = min(frame.arrival_s - frame.time_s for frame in frames) - self._delay_s
        if frames[-1].time_s + offset_s < start_s - _LONGEST_PAUSE_S * (not self.has_ended):
            return None
        keys = [(f.time_s + offset_s, n) for n, f in enumerate(frames, first_number) if f.is_key]
        chosen = [key for key in keys if key[0] <= start_s][-1:] or keys[:1]
        if not chosen or chosen[0][0] > end_s:
            return None
        return Cue(self, offset_s, *chosen[0])

    def frames_from(self, number: int) -> list[Frame] | None:
        """None if that frame has already left the reel."""
        with self._lock:
            place = number - self._first_number
            return list(islice(self._frames, place, None)) if place >= 0 else None


class Cue:
    """A reader's place on a reel."""

    def __init__(self, reel: Reel, offset_s: float, start_s: float, number: int) -> None:
        self._reel, self._offset_s, self._number = reel, offset_s, number
        self._header = reel.header
        self.start_s = self.reached_s = start_s

    @property
    def ends_at_s(self) -> float:
        """The time of the last frame that it will ever give, once that is known."""
        has_ended, frames = self._reel.has_ended, self._reel.frames_from(self._number)
        if frames is not None and not has_ended:
            return math.inf
        return max([self.reached_s, *(frame.time_s + self._offset_s for frame in frames or ())])

    def read(self, until_s: float) -> bytes:
        """What has arrived since the last reading, of the frames up to that time."""
        waiting = self._reel.frames_from(self._number) or []
        frames = list(takewhile(lambda frame: frame.time_s + self._offset_s <= until_s, waiting))
        self._number += len(frames)
        self.reached_s = max([self.reached_s, *(f.time_s + self._offset_s for f in frames)])
        header, self._header = self._header, b""
        return b"".join([header, *(frame.packets for frame in frames)])

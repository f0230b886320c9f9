"""What a microphone is giving, and whether it is dead though it still delivers samples."""

import math
from collections import deque

import numpy as np

from bittern.events import Samples, full_scale
from bittern.native import Filterbank, Floats, decibels

# Long enough that a test signal or a passing overload is not taken for a fault.
DEAD_AFTER_S = 30
_LONGEST_LOOP_S = 4
_PROBE_FRAMES = 64
#: A picture has this many columns a second, of this many even bands up to half the rate. Each is
#: a byte: the greatest level, in dB under full scale.
PICTURE_COLUMNS, PICTURE_BANDS = 8, 64


class MicrophoneWatch:
    """Judges each second. A station is deaf only if all the channels that it analyses are."""

    def __init__(self, rate_hz: int, channel: int | None) -> None:
        self._rate_hz = rate_hz
        self._channels = slice(None) if channel is None else slice(channel - 1, channel)
        self._blocks: list[Samples] = []
        self._frames = 0
        self._earlier = b""
        self.level_db: float | None = None  # of the last second's loudest channel
        self.symptom: str | None = None  # of the last second
        self.frames_with_symptoms = 0  # without a break
        self._flat_seconds = np.zeros(1, int)  # of each channel
        self.dead_channels: list[int] = []
        frame_size = min(512, max(32, 1 << (rate_hz // PICTURE_COLUMNS).bit_length() - 1))
        self._bank = Filterbank(rate_hz, frame_size, frame_size, PICTURE_BANDS, 0, rate_hz / 2)
        self._picture: deque[bytes] = deque(maxlen=_LONGEST_LOOP_S)

    def take_picture(self) -> bytes:
        """Of the loudest channel, since it was last taken."""
        picture = b"".join(self._picture)
        self._picture.clear()
        return picture

    @property
    def is_dead(self) -> bool:
        return self.frames_with_symptoms >= DEAD_AFTER_S * self._rate_hz

    def feed(self, samples: Samples) -> None:
        if self._blocks and self._blocks[0].dtype != samples.dtype:
            self._blocks, self._frames = [], 0
        self._blocks.append(samples[:, self._channels])
        self._frames += len(samples)
        if self._frames < self._rate_hz:
            return
        second = np.concatenate(self._blocks)
        self._blocks, self._frames = [], 0
        self.symptom = self._symptom(second)
        self.frames_with_symptoms = self.frames_with_symptoms + len(second) if self.symptom else 0

    def _symptom(self, second: Samples) -> str | None:
        channels = second.T.astype(np.float32) / np.float32(full_scale(second))
        powers = channels.var(axis=1)
        self.level_db = round(10 * math.log10(max(float(powers.max()), 1e-15)), 1)
        self._draw(channels[powers.argmax()])
        flat = channels.min(axis=1) == channels.max(axis=1)
        self._flat_seconds = (self._flat_seconds + 1) * flat
        self.dead_channels = (np.flatnonzero(self._flat_seconds >= DEAD_AFTER_S) + 1).tolist()
        clipped = np.count_nonzero(np.abs(channels) > 0.99, axis=1) > len(second) / 2
        repeats = self._repeats(second)
        if flat.all():
            return "one constant value" if second.any() else "only zeros"
        if (flat | clipped).all():
            return "samples at full scale"
        return "the same samples over and over" if repeats else None

    def _draw(self, second: Floats) -> None:
        power = self._bank(second)
        firsts = np.arange(PICTURE_COLUMNS) * len(power) // PICTURE_COLUMNS
        under_db = -decibels(np.maximum.reduceat(power, firsts))
        self._picture.append(np.nan_to_num(under_db).clip(0, 255).astype(np.uint8).tobytes())

    def _repeats(self, second: Samples) -> bool:
        """Real sound never repeats to the last bit, however quiet or regular."""
        latest, frame_bytes = second.tobytes(), second[0].nbytes
        recent = self._earlier + latest
        self._earlier = recent[-_LONGEST_LOOP_S * self._rate_hz * frame_bytes :]
        probe = latest[-_PROBE_FRAMES * frame_bytes :]
        found = recent.rfind(probe, 0, -frame_bytes)
        return found >= 0 and recent.endswith(latest, 0, found + len(probe))

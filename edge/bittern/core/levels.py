"""Third-octave levels, for a live station and for `bittern soundscape` alike."""

import math

import numpy as np

from bittern.events import AudioFormat, Event, Levels, Samples
from bittern.native import LARGEST_FRAME, Filterbank, Floats, Spectra, decibels, one_channel

_LOWEST_BAND = 10  # 10 Hz
_LEAST_BINS = 3
_WIDTH = 10**0.05 - 10**-0.05
_NOMINAL = (1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8)
# The FFT has a frame in each lane, so fewer at a time would cost as much.
_FRAMES_AT_ONCE = 16


def nominal_hz(band: int) -> float:
    """Bands are numbered as in IEC 61260's base-ten series: 30 is centred on 1 kHz."""
    return float(round(_NOMINAL[band % 10] * 10 ** (band // 10), 1))


def _frame_size(rate_hz: int) -> int:
    return min(LARGEST_FRAME, 1 << (rate_hz.bit_length() - 1))


def third_octaves(rate_hz: int) -> range:
    """Those that lie wholly under half the rate, and are wide enough to be resolved."""
    lowest_hz = _LEAST_BINS * rate_hz / _frame_size(rate_hz) / _WIDTH
    first = max(_LOWEST_BAND, math.ceil(10 * math.log10(lowest_hz)))
    return range(first, math.floor(10 * math.log10(rate_hz / 2) + 0.5))


def third_octave_spectra(rate_hz: int) -> Spectra:
    """In frames of up to a second, that overlap by half."""
    size, bands = _frame_size(rate_hz), third_octaves(rate_hz)
    edges_hz = (10 ** ((edge - 0.5) / 10) for edge in (bands.start, bands.stop))
    bank = Filterbank(rate_hz, size, size // 2, len(bands), *edges_hz, shape="octaves")
    return Spectra(bank, _FRAMES_AT_ONCE)


class LevelLog:
    """Reports each interval's mean power. Intervals count from the start of unbroken audio."""

    def __init__(self, audio: AudioFormat, channel: int | None, every_s: float) -> None:
        channels = [channel] if channel else range(1, audio.channels + 1)
        self._spectra = {number: third_octave_spectra(audio.rate_hz) for number in channels}
        self._power: dict[int, list[Floats]] = {number: [] for number in channels}
        self._first_band, self._length = third_octaves(audio.rate_hz).start, audio.samples(every_s)
        self._start = self._end = 0

    @property
    def due(self) -> int:
        """The sample at which this interval ends. No block may run past it."""
        return self._start + self._length

    def feed(self, samples: Samples, events: list[Event]) -> None:
        for channel, spectra in self._spectra.items():
            if len(power := spectra.feed(one_channel(samples, channel))):
                self._power[channel].append(power)
        self._end += len(samples)
        if self._end == self.due:
            self._report(events)

    def interrupt(self, resume_at: int, events: list[Event]) -> None:
        self._report(events)
        self._start = self._end = resume_at
        for spectra in self._spectra.values():
            spectra.restart()

    def _report(self, events: list[Event]) -> None:
        for channel, spectra in self._spectra.items():
            power, self._power[channel] = np.vstack([*self._power[channel], spectra.flush()]), []
            if len(power):
                levels_db = tuple(round(x, 2) for x in decibels(power.mean(axis=0)).tolist())
                events.append(Levels(self._start, self._end, channel, self._first_band, levels_db))
        self._start = self._end

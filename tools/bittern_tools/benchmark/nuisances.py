"""Ultrasound with no bat in it, on which a detector should stay silent."""

from collections.abc import Iterator

import numpy as np
import scipy.signal
from numpy.typing import NDArray

from bittern.core.station import Station
from bittern.events import Audio, AudioFormat, End, Grouped
from bittern.setup import Setup

KINDS = ("hiss", "rain", "tones", "all three")
_PIECE_S = 10
_DROPS_PER_S = 25


def _rain(random: np.random.Generator, rate_hz: int) -> NDArray[np.float64]:
    """Bursts that die away in 0.05 to 1.3 ms, up to 55 dB above the hiss, and half of them dull."""
    rain = np.zeros(_PIECE_S * rate_hz)
    for start in random.integers(0, len(rain) - rate_hz // 50, _DROPS_PER_S * _PIECE_S):
        decay = rate_hz * 10 ** random.uniform(-4.3, -2.9)
        drop = random.standard_normal(int(8 * decay)) * np.exp(-np.arange(int(8 * decay)) / decay)
        if random.random() < 0.5:
            dulling = scipy.signal.butter(2, random.uniform(15e3, 70e3), fs=rate_hz)
            drop = scipy.signal.lfilter(*dulling, drop)
        rain[start : start + len(drop)] += 10 ** (random.uniform(10, 55) / 20) * drop
    return rain


def nuisance(kind: str, rate_hz: int, seconds: int, seed: int = 0) -> Iterator[NDArray[np.float32]]:
    """Of the tones, two never stop, and two are switched on and off, as a pest repeller is."""
    random, time_s = np.random.default_rng(seed), np.arange(_PIECE_S * rate_hz) / rate_hz
    steady, switched = (
        sum(size * np.sin(2 * np.pi * hertz * time_s) for hertz, size in tones)
        for tones in ([(25_000, 30), (58_100, 1)], [(41_300, 3), (77_700, 300)])
    )
    for piece in range(seconds // _PIECE_S):
        samples = random.standard_normal(len(time_s))
        if kind in ("rain", "all three"):
            samples += _rain(random, rate_hz)
        if kind in ("tones", "all three"):
            samples += steady + piece % 3 // 2 * switched
        yield (1e-4 * samples).astype(np.float32)[:, None]


def false_groups(setup: Setup, kind: str, seconds: int, seed: int = 0) -> int:
    rate_hz = setup.settings.audio.sample_rate_hz
    station = Station(setup, AudioFormat(rate_hz, 1))
    pieces = (Audio(piece) for piece in nuisance(kind, rate_hz, seconds, seed))
    events = (
        event for items in (pieces, [End()]) for item in items for event in station.feed(item)
    )
    return len({event.sound.start for event in events if isinstance(event, Grouped)})

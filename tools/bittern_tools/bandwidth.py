"""Notices audio that lacks what is listened for: by its rate, or by having been resampled up."""

import numpy as np

from bittern.events import Samples
from bittern.native import MAX_RATE_HZ, Filterbank, decibels
from bittern.setup import Setup

_FRAME_SIZE, _BANDS = 2048, 96
_OPEN_TOP_RATIO = 4  # A band with no top is taken to need two octaves.
_CLIFF_DB = 20
_CLIFF_BANDS = 4


def _highest_sound_hz(samples: Samples, rate_hz: int) -> float:
    """Where the background falls off a cliff and never returns, or else half the rate."""
    bank = Filterbank(rate_hz, _FRAME_SIZE, 4 * _FRAME_SIZE, _BANDS, 0, rate_hz / 2)
    power = bank(samples[:, 0])
    if len(power) < 3:
        return rate_hz / 2
    level_db = decibels(np.median(power, axis=0))
    loudest_above_db = np.maximum.accumulate(level_db[::-1])[::-1]
    # Steep, unlike wind; and well under most of what lies below, unlike the edge of a chorus.
    steep = level_db[:-_CLIFF_BANDS] - loudest_above_db[_CLIFF_BANDS:] > _CLIFF_DB
    for band in np.flatnonzero(steep[2:])[::-1] + 2 + _CLIFF_BANDS:
        if np.median(level_db[: band - _CLIFF_BANDS + 1]) - loudest_above_db[band] > _CLIFF_DB:
            return float(band * rate_hz / 2 / _BANDS)
    return rate_hz / 2


def band_warning(
    setup: Setup, rate_hz: int, opening: Samples | None = None, is_file: bool = False
) -> str | None:
    """`opening` is some of the audio, where there is any."""
    detectors = setup.settings.detectors
    needs = {
        f"detector '{name}'": (low_hz, _OPEN_TOP_RATIO * low_hz if each.is_open_topped else high_hz)
        for name, each in detectors.items()
        for low_hz, high_hz in filter(None, [each.band_hz])
    } | {
        f"classifier '{name}'": (model.card.features.low_hz, model.card.features.high_hz)
        for name, model in setup.models.items()
    }

    open_topped = {f"detector '{name}'" for name, each in detectors.items() if each.is_open_topped}

    def lacking(top_hz: float) -> str:
        return " and ".join(
            f"{name} needs {low_hz:.0f}-{high_hz:.0f} Hz{' and up' * (name in open_topped)}"
            for name, (low_hz, high_hz) in needs.items()
            if high_hz > top_hz
        )

    if lack := lacking(rate_hz / 2):
        warning = f"Audio at {rate_hz} Hz holds nothing above {rate_hz / 2:.0f} Hz, but {lack}."
        if idle := [f"'{name}'" for name, each in detectors.items() if not each.band_at(rate_hz)]:
            warning += f" So {' and '.join(idle)} cannot listen to it."
        if idle and is_file and rate_hz <= MAX_RATE_HZ / 10:
            warning += " If it is slowed down, give --time-expansion."
        return warning
    # A quarter more, so that the low-pass of ordinary compression is let by.
    if (
        needs
        and opening is not None
        and (lack := lacking(1.25 * _highest_sound_hz(opening, rate_hz)))
    ):
        return f"Audio at {rate_hz} Hz is empty at high frequencies, as if resampled, but {lack}."
    return None

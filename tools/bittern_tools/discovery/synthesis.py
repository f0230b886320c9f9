"""Audio made of the sounds that were found."""

import numpy as np

from bittern.native import resample
from bittern_tools.discovery.conjugate import Frames
from bittern_tools.discovery.song import Song
from bittern_tools.whole_files import read_excerpt

_UNITS_SUNG, _LONGEST_S = 60, 60
_FADE_SHARE = 0.03


def rate_of(song: Song) -> int:
    return min(source.rate_hz for source in song.sources)


def excerpt(song: Song, source: int, start_s: float, end_s: float) -> Frames:
    path, _, length_s, _ = song.sources[source]
    samples, rate_hz = read_excerpt(path, max(0, start_s), min(end_s, length_s))
    return resample(samples - samples.mean(), rate_hz, rate_of(song))


def audio_of(song: Song, sound: np.void) -> Frames:
    """Faded, so that it does not click."""
    samples = excerpt(song, sound["source"], sound["start_s"], sound["end_s"])
    places = np.linspace(0, 1, len(samples), dtype=np.float32)
    faded: Frames = samples * np.minimum(1, np.minimum(places, 1 - places) / _FADE_SHARE)
    return faded


def compose(song: Song, seed: int) -> tuple[Frames, list[tuple[float, float, int]]]:
    """A new song, with each unit's start, end and number. Each step is that of a singing of the
    same unit chosen at random, which draws the next unit and the gap before it together."""
    random, known, rate_hz = np.random.default_rng(seed), song.known, rate_of(song)
    openings = np.flatnonzero(np.roll(np.isnan(song.gaps_s), 1))
    usual_s = float(np.median(known["end_s"] - known["start_s"]))
    parts: list[Frames] = []
    track: list[tuple[float, float, int]] = []
    time_s, place = 0.0, random.choice(openings)
    while len(track) < _UNITS_SUNG and time_s < _LONGEST_S:
        unit = int(known["unit"][place])
        place = random.choice(np.flatnonzero(known["unit"] == unit))
        gap_s = song.gaps_s[place]
        silence_s = 5 * usual_s if np.isnan(gap_s) else gap_s or usual_s / 2
        parts += audio_of(song, known[place]), np.zeros(round(silence_s * rate_hz), np.float32)
        track.append((time_s, time_s + len(parts[-2]) / rate_hz, unit))
        time_s += (len(parts[-2]) + len(parts[-1])) / rate_hz
        place = random.choice(openings) if np.isnan(gap_s) else place + 1
    return np.concatenate(parts), track

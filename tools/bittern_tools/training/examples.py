"""Draws training examples: windows cut from the recordings, warped and mixed.

With a handful of clips for each class, a network would otherwise learn each clip's background.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bittern.card import Features
from bittern.native import decibels, window_features
from bittern_tools.training.spectrograms import Spectrogram, hiss_spectrograms

Floats: TypeAlias = NDArray[np.float32]

_SHARE_OF_EACH_BACKGROUND = 0.07
_CHANCE_OF_ANOTHER_CALLER = 0.4
_CHANCE_OF_ADDED_BACKGROUND = 0.4
_CHANCE_OF_SHORT_WINDOW = 0.03
_CHANCE_OF_LOWER_RATE = 0.03
_CHANCE_OF_LOW_PASS = 0.02
_CHANCE_OF_NARROW_BACKGROUND = 0.15
_CHANCE_OF_BRIEF_BACKGROUND = 0.1
_CHANCE_OF_DROPOUT = 0.1
_MOST_LOG_STRETCH = 0.15
_MOST_SHIFT_BANDS = 1.5
_RIPPLE_DB = 3.0
# The target for a class that the recording holds, in a window with none of its timed calls.
# Annotators miss faint calls, so it is not 0.
_UNTIMED_TARGET = 0.3
_ENOUGH_OF_A_CALL_FRAMES = 5


class _Window(NamedTuple):
    power: Floats
    target: Floats
    heard_bands: int


class Examples:
    def __init__(
        self,
        recordings: Sequence[Spectrogram],
        background: Sequence[Spectrogram],
        labels: Sequence[str],
        features: Features,
        seed: int,
    ) -> None:
        self._random = np.random.default_rng(seed)
        self._labels, self._place = labels, {label: i for i, label in enumerate(labels)}
        self._window_frames, self._bands = features.window_frames, np.arange(features.bands)
        self._by_class = [[each for each in recordings if label in each.calls] for label in labels]
        # Between drawing classes evenly and drawing recordings evenly.
        weights = np.sqrt([len(holding) for holding in self._by_class])
        self._class_bounds = np.cumsum(weights / weights.sum())[:-1]
        empty = [each for each in recordings if not each.calls]
        pools = (empty, background, hiss_spectrograms(features, seed))
        self._backgrounds = [pool for pool in pools if pool]
        self._ripples = np.cos(np.pi * np.outer(range(1, 5), self._bands / self._bands[-1]))

    def batch(self, size: int) -> tuple[Floats, Floats]:
        """The model's inputs, and a target from 0 to 1 for each label."""
        windows, targets = zip(*(self._example() for _ in range(size)), strict=True)
        return np.stack(windows), np.stack(targets)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _gain(self, low_db: float, high_db: float) -> np.float32:
        return np.float32(10 ** (self._random.uniform(low_db, high_db) / 10))

    def _example(self) -> tuple[Floats, Floats]:
        frames = self._window_frames
        if self._chance(_CHANCE_OF_SHORT_WINDOW):
            frames = int(self._random.integers(frames // 8, frames))
        power, target, heard_bands = self._draw(frames, repeat=False)
        for _ in range(2):
            if not self._chance(_CHANCE_OF_ANOTHER_CALLER):
                break
            other = self._draw(len(power), repeat=True)
            power += other.power * self._gain(-8, 8)
            target = np.maximum(target, other.target)
        if self._chance(_CHANCE_OF_ADDED_BACKGROUND):
            power += self._draw_background(len(power), repeat=True).power * self._gain(-15, 3)

        bands = len(self._bands)
        if target.any() and self._chance(_CHANCE_OF_LOWER_RATE):
            heard_bands = min(heard_bands, int(self._random.integers(bands * 7 // 10, bands)))
        # With no call to lose, a window can be cut down to anything that a file might be.
        if not target.any() and self._chance(_CHANCE_OF_NARROW_BACKGROUND):
            heard_bands = min(heard_bands, int(self._random.integers(1, bands)))
        if not target.any() and self._chance(_CHANCE_OF_DROPOUT):
            start, end = sorted(self._random.integers(-len(power), 2 * len(power), 2))
            power[max(0, start) : max(0, end)] = 0
        if not target.any() and self._chance(_CHANCE_OF_BRIEF_BACKGROUND):
            power = power[: int(len(power) ** self._random.random())]
        level_db = decibels(self._recolour(power))
        return window_features(level_db, self._window_frames, heard_bands), target

    def _draw(self, frames: int, repeat: bool) -> _Window:
        if self._chance(_SHARE_OF_EACH_BACKGROUND * len(self._backgrounds)):
            return self._draw_background(frames, repeat)
        place = int(np.searchsorted(self._class_bounds, self._random.random()))
        holding = self._by_class[place]
        recording = holding[self._random.integers(len(holding))]
        return self._cut(recording, recording.calls[self._labels[place]], frames, repeat)

    def _draw_background(self, frames: int, repeat: bool) -> _Window:
        pool = self._backgrounds[self._random.integers(len(self._backgrounds))]
        recording = pool[int(self._random.integers(len(pool)))]
        return self._cut(recording, np.empty((0, 2)), frames, repeat)

    def _cut(
        self, recording: Spectrogram, wanted: NDArray[np.float64], frames: int, repeat: bool
    ) -> _Window:
        """A window, a little faster or slower, that holds one of the `wanted` calls if any."""
        uniform, length = self._random.uniform, len(recording.power)
        speed = np.exp(uniform(-_MOST_LOG_STRETCH, _MOST_LOG_STRETCH))
        if not repeat:
            frames = max(1, min(frames, int(length / speed)))
        span = frames * speed
        spare = max(0, length - span)
        if len(wanted):
            start = (
                uniform(*wanted[self._random.integers(len(wanted))]) - uniform(0.05, 0.95) * span
            )
        else:
            start = uniform(-0.2 * span, spare + 0.2 * span)
        start = min(max(start, 0), spare)
        power = recording.power[(start + np.arange(frames) * speed).astype(int) % length]

        target = np.zeros(len(self._labels), np.float32)
        for label, calls in recording.calls.items():
            heard = np.minimum(calls[:, 1], start + span) - np.maximum(calls[:, 0], start)
            enough = np.minimum(_ENOUGH_OF_A_CALL_FRAMES, (calls[:, 1] - calls[:, 0]) / 2)
            present = not len(calls) or (heard >= enough).any()
            target[self._place[label]] = 1 if present else _UNTIMED_TARGET
        # Wind in the lowest bands would otherwise set the level at which windows are mixed.
        level = power[:, len(self._bands) // 4 :].mean() + np.float32(1e-15)
        return _Window(power / level, target, recording.heard_bands)

    def _recolour(self, power: Floats) -> Floats:
        """As if from another individual, through another microphone."""
        bands = len(self._bands)
        shift = self._random.uniform(-_MOST_SHIFT_BANDS, _MOST_SHIFT_BANDS) * bands / 80
        source = np.clip(self._bands + shift, 0, bands - 1.001)
        below, blend = source.astype(int), source % 1
        gain = 10 ** (self._random.normal(0, _RIPPLE_DB, len(self._ripples)) @ self._ripples / 10)
        if self._chance(_CHANCE_OF_LOW_PASS):
            gain[self._random.integers(bands * 2 // 3, bands) :] *= self._gain(-80, -30)
        lower, upper = (gain * (1 - blend)).astype(np.float32), (gain * blend).astype(np.float32)
        recoloured: Floats = power[:, below] * lower + power[:, below + 1] * upper
        return recoloured

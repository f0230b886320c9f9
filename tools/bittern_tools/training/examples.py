"""Draws training examples: windows cut from the recordings, warped and mixed.

With a handful of clips for each class, a network would otherwise learn each clip's background.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.card import Features
from bittern.native import decibels, window_features
from bittern_tools.training.spectrograms import Spectrogram

type Floats = NDArray[np.float32]

FRAMES_PER_STEP = 8  # of the network's output
#: As a step's target: the class is somewhere in the window. It loses to 1, and wins over 0.
UNKNOWN = 0.5

_SHARE_OF_EACH_BACKGROUND = 0.09
_CHANCE_OF_ANOTHER_CALLER = 0.25
_CHANCE_OF_ADDED_BACKGROUND = 0.2
_CHANCE_OF_SHORT_WINDOW = 0.03
_CHANCE_OF_SURROUNDINGS = 0.7
_CHANCE_OF_HIGHER_RATE = 0.6
_CHANCE_OF_LOWER_RATE = 0.05
_CHANCE_OF_LOW_PASS = 0.02
_CHANCE_OF_NARROW_BACKGROUND = 0.15
_CHANCE_OF_BRIEF_BACKGROUND = 0.1
_CHANCE_OF_DROPOUT = 0.1
_MOST_LOG_STRETCH = 0.15
_USUAL_SHIFT_BANDS, _MOST_SHIFT_BANDS = 1.5, 4  # of 80
_LEAST_FOR_A_SPREAD = 10
_RIPPLE_DB = 2.0
_ENOUGH_OF_A_CALL_FRAMES = 5
_NEARBY_WINDOWS = 3
_NO_CALLS = np.empty((0, 2))


class Batch(NamedTuple):
    windows: Floats
    targets: Floats  # (windows, labels): 0, 1 or UNKNOWN
    step_targets: Floats  # (windows, steps, labels)


class _Window(NamedTuple):
    power: Floats
    target: Floats
    step_target: Floats
    heard_bands: int


def pitch_spread(by_class: Sequence[Sequence[Spectrogram]], labels: Sequence[str]) -> float:
    """In bands, between the quartiles of the class whose recordings differ least in pitch."""
    if min(map(len, by_class)) < _LEAST_FOR_A_SPREAD:
        return 0
    peaks = (
        [each.peak_band(label) for each in some]
        for label, some in zip(labels, by_class, strict=True)
    )
    return min(float(np.ptp(np.quantile(bands, [0.25, 0.75]))) for bands in peaks)


class Examples:
    def __init__(
        self,
        recordings: Sequence[Spectrogram],
        backgrounds: Sequence[Sequence[Spectrogram]],
        labels: Sequence[str],
        features: Features,
        seed: int,
    ) -> None:
        """`backgrounds` has pools of other sound, each of which gets an equal share."""
        self._random = np.random.default_rng(seed)
        self._labels, self._place = labels, {label: i for i, label in enumerate(labels)}
        self._window_frames, self._bands = features.window_frames, np.arange(features.bands)
        self._by_class = [[each for each in recordings if label in each.calls] for label in labels]
        # A class that keeps to one pitch may have a neighbour that differs in nothing else.
        spread = pitch_spread(self._by_class, labels) * 80 / features.bands
        self._shift = min(max(spread / 2, _USUAL_SHIFT_BANDS), _MOST_SHIFT_BANDS)
        self.are_exclusive = all(len(each.calls) < 2 for each in recordings)
        empty = [each for each in recordings if not each.calls]
        empty += (part for each in recordings for part in each.quiet_parts(self._window_frames))
        self._backgrounds = [pool for pool in (empty, *backgrounds) if pool]

        # Between drawing classes evenly and drawing recordings evenly. The user's own background
        # is what the classes must be told from, so it counts as one more.
        weights = np.sqrt([len(holding) for holding in [*self._by_class, empty]])
        self._by_class.append(empty)
        self._class_bounds = np.cumsum(weights / weights.sum())[:-1]
        self._caller_chance = _CHANCE_OF_ANOTHER_CALLER * (1 - 1 / len(labels))
        self._ripples = np.cos(np.pi * np.outer(range(1, 5), self._bands / self._bands[-1]))
        self._rates_heard = [each.heard_bands for each in recordings]
        self._flutter = self._random.gamma(3, 1 / 3, (4096, features.bands)).astype(np.float32)

    def batch(self, size: int) -> Batch:
        return Batch(*map(np.stack, zip(*(self._example() for _ in range(size)), strict=True)))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _gain(self, low_db: float, high_db: float) -> np.float32:
        return np.float32(10 ** (self._random.uniform(low_db, high_db) / 10))

    def _example(self) -> tuple[Floats, Floats, Floats]:
        frames = self._window_frames
        if self._chance(_CHANCE_OF_SHORT_WINDOW):
            frames = int(self._random.integers(frames // 8, frames))
        power, target, step_target, heard_bands = self._draw(frames, may_be_shorter=True)
        for _ in range(2):
            if not self._chance(self._caller_chance):
                break
            other = self._draw(len(power))
            power += other.power * self._gain(-8, 8)
            target = np.maximum(target, other.target)
            step_target = np.maximum(step_target, other.step_target)
            heard_bands = max(heard_bands, other.heard_bands)
        if self._chance(_CHANCE_OF_ADDED_BACKGROUND):
            power += self._draw_background(len(power)).power * self._gain(-15, 3)

        heard_bands = self._change_rate(power, heard_bands)
        # With no call to lose, a window can be cut down to anything that a file might be.
        if not target.any():
            if self._chance(_CHANCE_OF_NARROW_BACKGROUND):
                heard_bands = min(heard_bands, int(self._random.integers(1, len(self._bands))))
            if self._chance(_CHANCE_OF_DROPOUT):
                start, end = sorted(self._random.integers(-len(power), 2 * len(power), 2))
                power[max(0, start) : max(0, end)] = 0
            if self._chance(_CHANCE_OF_BRIEF_BACKGROUND):
                power = power[: int(len(power) ** self._random.random())]
        level_db = decibels(self._recolour(power))
        return window_features(level_db, self._window_frames, heard_bands), target, step_target

    def _change_rate(self, power: Floats, heard_bands: int) -> int:
        """So that the rate of a class's recordings is not taken for a mark of the class."""
        bands = len(self._bands)
        if heard_bands < bands and self._chance(_CHANCE_OF_HIGHER_RATE):
            filling, edge = self._draw_background(len(power)).power, heard_bands - 1
            scale = np.median(power[:, edge]) / (np.median(filling[:, edge]) + 1e-20)
            power[:, heard_bands:] += filling[:, heard_bands:] * scale
            return bands
        lower = self._rates_heard[self._random.integers(len(self._rates_heard))]
        if self._chance(_CHANCE_OF_LOWER_RATE):
            lower = int(self._random.integers(bands * 7 // 10, bands))
        if (
            lower < heard_bands
            and (power.max(axis=0) / (power.mean(axis=0) + 1e-20)).argmax() < lower
        ):
            return lower
        return heard_bands

    def _draw(self, frames: int, may_be_shorter: bool = False) -> _Window:
        if self._chance(_SHARE_OF_EACH_BACKGROUND * len(self._backgrounds)):
            return self._draw_background(frames, may_be_shorter)
        place = int(np.searchsorted(self._class_bounds, self._random.random()))
        holding = self._by_class[place]
        recording = holding[self._random.integers(len(holding))]
        wanted = recording.calls[self._labels[place]] if recording.calls else _NO_CALLS
        return self._cut(recording, wanted, frames, may_be_shorter)

    def _draw_background(self, frames: int, may_be_shorter: bool = False) -> _Window:
        pool = self._backgrounds[self._random.integers(len(self._backgrounds))]
        recording = pool[int(self._random.integers(len(pool)))]
        return self._cut(recording, _NO_CALLS, frames, may_be_shorter)

    def _choose_start(
        self, recording: Spectrogram, wanted: NDArray[np.float64], span: float
    ) -> float:
        random, spare = self._random, len(recording.power) - span
        if len(wanted):
            mark = random.uniform(*wanted[random.integers(len(wanted))])
        elif recording.landmarks is not None:
            mark = recording.landmarks[random.integers(len(recording.landmarks))]
        else:
            mark = random.uniform(0.3 * span, max(0, spare) + 0.7 * span)
        return float(min(max(mark - random.uniform(0.05, 0.95) * span, 0), max(0, spare)))

    def _cut(
        self, recording: Spectrogram, wanted: NDArray[np.float64], frames: int, may_be_shorter: bool
    ) -> _Window:
        """A window, a little faster or slower, that holds one of the `wanted` calls if any."""
        random, length = self._random, len(recording.power)
        speed = np.exp(random.uniform(-_MOST_LOG_STRETCH, _MOST_LOG_STRETCH))
        if may_be_shorter and not self._chance(_CHANCE_OF_SURROUNDINGS):
            frames = max(1, min(frames, int(length / speed)))
        span = frames * speed
        start = self._choose_start(recording, wanted, span) - random.random() * max(
            0, span - length
        )
        places = (start + np.arange(frames) * speed).astype(int)
        power = recording.power.take(places, axis=0, mode="clip")
        if span > length + 1:
            # In the field, a call that a clip was cut tight around has its background on each side.
            outside = (places < 0) | (places >= length)
            floor = np.sort(recording.power, axis=0)[length // 3]
            power[outside] = floor * self._flutter[random.integers(4096, size=outside.sum())]
        # Wind in the lowest bands would otherwise set the level at which windows are mixed.
        level = power[:, recording.heard_bands // 4 :].mean() + np.float32(1e-15)
        targets = self._targets(recording, start, span, speed)
        return _Window(power / level, *targets, recording.heard_bands)

    def _targets(
        self, recording: Spectrogram, start: float, span: float, speed: float
    ) -> tuple[Floats, Floats]:
        steps, step_frames = self._window_frames // FRAMES_PER_STEP, FRAMES_PER_STEP * speed
        target = np.zeros(len(self._labels), np.float32)
        step_target = np.zeros((steps, len(self._labels)), np.float32)
        for label, calls in recording.calls.items():
            place = self._place[label]
            if not len(calls):
                target[place], step_target[:, place] = 1, UNKNOWN
                continue
            heard = np.minimum(calls[:, 1], start + span) - np.maximum(calls[:, 0], start)
            if (
                heard >= np.minimum(_ENOUGH_OF_A_CALL_FRAMES, (calls[:, 1] - calls[:, 0]) / 2)
            ).any():
                target[place] = 1
            elif heard.max() > -_NEARBY_WINDOWS * span:
                target[place] = UNKNOWN  # People miss the faint calls of an animal that is there.
            for first, last in ((calls[heard >= 0] - start) / step_frames).tolist():
                step_target[max(0, int(first)) : int(min(last, span / step_frames)) + 1, place] = 1
        return target, step_target

    def _recolour(self, power: Floats) -> Floats:
        """As if from another individual, through another microphone."""
        bands = len(self._bands)
        shift = self._random.uniform(-self._shift, self._shift) * bands / 80
        source = np.clip(self._bands + shift, 0, bands - 1.001)
        below, blend = source.astype(int), source % 1
        gain = 10 ** (self._random.normal(0, _RIPPLE_DB, len(self._ripples)) @ self._ripples / 10)
        if self._chance(_CHANCE_OF_LOW_PASS):
            gain[self._random.integers(bands * 2 // 3, bands) :] *= self._gain(-80, -30)
        lower, upper = (gain * (1 - blend)).astype(np.float32), (gain * blend).astype(np.float32)
        recoloured: Floats = power[:, below] * lower + power[:, below + 1] * upper
        return recoloured

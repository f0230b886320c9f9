"""Goes through the calls of one take, and works out where each came from."""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from bittern.core.station import Station
from bittern.errors import AudioError
from bittern.events import Detection
from bittern.setup import Setup
from bittern_tools.location.arrivals import Arrivals, find_arrivals
from bittern_tools.location.correlation import Correlations, Floats
from bittern_tools.location.geometry import Array, Bearing, Fix
from bittern_tools.location.receivers import Take
from bittern_tools.location.tracks import Tracks, choose_fixes
from bittern_tools.pool import advancing

_LONGEST_CALL_S = 2  # of a longer one, only the start is used: the caller may move
_LEAST_MARGIN_SAMPLES = 64
_CONTEXT_LENGTHS = 2  # on each side
_ECHO_S = 0.03
_SAME_MOMENT_S, _REUSED_ARRIVALS, _CALLS_REMEMBERED = 0.004, 2, 32
_LOOSE_S, _LOUD_SHARE = 0.04, 0.05
_MUCH_LOUDER_DB = 4


class Call(NamedTuple):
    start: int
    end: int
    receiver: int
    band_hz: tuple[float, float]
    label: str
    score_db: float  # 0 for a classifier


class Solved(NamedTuple):
    call: Call
    arrivals: Arrivals
    fixes: list[Fix]
    bearing: Bearing | None


class Located(NamedTuple):
    call: Call
    arrivals: Arrivals
    fix: Fix | None
    bearing: Bearing | None
    track: int | None


def find_calls(take: Take, setup: Setup) -> list[Call]:
    """On every receiver, in order. Classifiers are used only where there is no detector."""
    settings = setup.settings
    settings = replace(
        settings,
        audio=replace(settings.audio, analyse_channel=None),
        classifiers={} if settings.detectors else settings.classifiers,
        groups={},
        triggers=(),
        schedule=(),
    )
    bare = Setup(settings, {name: setup.models[name] for name in settings.classifiers})
    receiver_of = {source: receiver for receiver, source in enumerate(take.sources)}
    calls: list[Call] = []
    for path in dict(take.sources):
        with take.open(path) as file:
            station = Station(bare, file.format)
            calls += (
                Call(
                    heard.start,
                    heard.end,
                    receiver,
                    (heard.low_hz, heard.high_hz),
                    heard.label,
                    0 if heard.label else heard.score,
                )
                for item in advancing(file)
                for heard in station.feed(item)
                if type(heard) is Detection and heard.end <= take.frames
                if (receiver := receiver_of.get((path, heard.channel))) is not None
            )
        if file.damage:
            raise AudioError(file.damage)
    return sorted(calls)


def _tightened(take: Take, call: Call) -> Call:
    """A keen detector or a classifier gives a loose box, in which other sounds would blur the
    delays. This is the unbroken stretch around its loudest point."""
    if call.end - call.start < _LOOSE_S * take.rate_hz:
        return call
    size = max(8, round(_LOOSE_S / 4 * take.rate_hz))
    frames = sliding_window_view(take.read(call.start, call.end)[call.receiver], size)[:: size // 2]
    hertz, bin_hz = scipy.fft.rfftfreq(size, 1 / take.rate_hz), take.rate_hz / size
    power = np.abs(scipy.fft.rfft(frames * np.hanning(size))) ** 2
    power[:, (hertz < call.band_hz[0] - bin_hz) | (hertz > call.band_hz[1] + bin_hz)] = 0
    loud = power >= _LOUD_SHARE * power.max()
    stretches, _ = scipy.ndimage.label(
        scipy.ndimage.binary_dilation(loud.any(axis=1), iterations=3)
    )
    loud[stretches != stretches[power.max(axis=1).argmax()]] = False
    rows, bins = np.nonzero(loud)
    return call._replace(
        start=call.start + int(rows.min()) * (size // 2),
        end=call.start + int(rows.max()) * (size // 2) + size,
        band_hz=(max(0, hertz[bins.min()] - bin_hz), hertz[bins.max()] + bin_hz),
    )


def correlate(take: Take, array: Array, call: Call) -> Correlations:
    """The receiver that found the call is cut close, and the others as widely as it could lie."""
    length = min(call.end - call.start, _LONGEST_CALL_S * take.rate_hz)
    margin = max(length // 2, _LEAST_MARGIN_SAMPLES)
    reaches = margin + np.ceil(array.longest_s[call.receiver] * take.rate_hz).astype(int)
    starts, ends = np.maximum(call.start - reaches, 0), call.start + length + reaches
    first, end = starts.min(), ends.max()
    around = _CONTEXT_LENGTHS * (length + 2 * margin) + 1024
    origin = max(0, first - around)
    context = take.read(origin, max(end, min(take.frames, end + around)))

    windows = np.zeros((len(context), end - first), np.float32)
    for window, samples, start, stop in zip(windows, context, starts, ends, strict=True):
        heard = samples[start - origin : stop - origin]
        edges = np.minimum(np.arange(len(heard)), np.arange(len(heard))[::-1]) / (margin / 2)
        window[start - first : stop - first] = (heard - heard.mean()) * np.minimum(edges, 1)
    low_hz, high_hz = call.band_hz
    slack_hz = 0.15 * (high_hz - low_hz)
    band_hz = max(low_hz - slack_hz, 0.8 * low_hz), high_hz + slack_hz
    return Correlations(windows, context, take.rate_hz, band_hz, array.longest_s)


class Locator:
    """Takes each call at the receiver that first heard it well, and skips it at the others."""

    def __init__(self, take: Take, array: Array) -> None:
        self._take, self._array = take, array
        self._everyone = range(len(array.positions_m))
        self._explained: list[list[tuple[float, float]]] = [[] for _ in self._everyone]
        # The latest calls: when each receiver heard one, when it left, and the doubt in that.
        self._heard: deque[tuple[Floats, float, float]] = deque(maxlen=_CALLS_REMEMBERED)
        #: Calls that could not be located.
        self.failures = 0

    def solve(self, calls: list[Call]) -> Iterator[Solved]:
        failed_until = counted_until = 0.0
        for place, call in enumerate(calls):
            spans = self._explained[call.receiver]
            spans[:] = [span for span in spans if span[1] > call.start]
            if any(start < call.end for start, _ in spans) or self._is_outdone(calls, place):
                continue
            if solved := self._solve(_tightened(self._take, call)):
                self.failures -= call.start < failed_until  # It was this call, heard badly.
                failed_until, counted_until = 0, call.end + _ECHO_S * self._take.rate_hz
                if not self._is_echo(solved):
                    yield solved
            elif call.start >= counted_until:
                self.failures += 1
                reach = self._array.longest_s.max() * self._take.rate_hz
                failed_until = counted_until = call.end + reach

    def _is_outdone(self, calls: list[Call], place: int) -> bool:
        """Whether another receiver is about to hear the same band much better."""
        call, reaches_s = calls[place], self._array.longest_s[calls[place].receiver]
        until = call.end + reaches_s.max() * self._take.rate_hz
        later = takewhile(
            lambda other: other.start < until, map(calls.__getitem__, range(place, len(calls)))
        )
        return any(
            other.receiver != call.receiver
            and other.score_db > call.score_db + _MUCH_LOUDER_DB
            and max(call.band_hz[0], other.band_hz[0]) < min(call.band_hz[1], other.band_hz[1])
            for other in later
        )

    def _solve(self, call: Call) -> Solved | None:
        array, peaks = self._array, correlate(self._take, self._array, call)
        readings = find_arrivals(peaks, call.receiver, len(self._everyone), _ECHO_S)
        if fixes := array.fixes(readings):
            solved = Solved(call, fixes[0].arrivals, fixes, None)
        elif readings and not array.can_place(self._everyone):
            solved = Solved(call, readings[0], [], array.bearing(readings[0]))
        else:
            return None
        self._explain(call, solved.arrivals)
        return solved

    def _is_echo(self, solved: Solved) -> bool:
        """An echo off the ground, a wall or the sea's surface seems to come from behind it, but to
        have left at the same moment. A mixture of echoes and calls uses an arrival again."""
        call, arrivals, fixes, _ = solved
        speed_m_s, length_s = (
            self._array.medium.speed_m_s,
            (call.end - call.start) / self._take.rate_hz,
        )
        times_s = np.full(len(self._everyone), np.nan)
        times_s[arrivals.receivers] = (
            call.start / self._take.rate_hz + arrivals.times_s - arrivals.times_s[0]
        )
        left_s, doubt_s = np.nan, 0.0
        if fixes:
            range_m = np.linalg.norm(fixes[0].position_m - self._array.positions_m[call.receiver])
            left_s, doubt_s = (
                times_s[call.receiver] - range_m / speed_m_s,
                fixes[0].error_m / speed_m_s,
            )
        is_echo = any(
            np.count_nonzero(np.abs(times_s - earlier_s) < length_s / 4) >= _REUSED_ARRIVALS
            or abs(left_s - earlier_left_s)
            < length_s / 2 + min(doubt_s + earlier_doubt_s, _SAME_MOMENT_S)
            for earlier_s, earlier_left_s, earlier_doubt_s in self._heard
        )
        if not is_echo:
            self._heard.append((times_s, left_s, doubt_s))
        return is_echo

    def _explain(self, call: Call, arrivals: Arrivals) -> None:
        """A receiver that was left out may have heard it at any time within reach."""
        rate_hz, length = self._take.rate_hz, call.end - call.start
        delays_s = dict(
            zip(arrivals.receivers, arrivals.times_s - arrivals.times_s[0], strict=True)
        )
        for receiver in self._everyone:
            reach_s = 0 if receiver in delays_s else self._array.longest_s[call.receiver, receiver]
            delay_s = delays_s.get(receiver, 0)
            span = (
                call.start + (delay_s - reach_s) * rate_hz,
                call.end + (delay_s + reach_s) * rate_hz,
            )
            self._explained[receiver].append((span[0], span[1] + min(length, _ECHO_S * rate_hz)))


def link(solved: list[Solved], rate_hz: int, tracks: Tracks) -> Iterator[Located]:
    """Leaves out what follows a call at once from somewhere else, as a scattered echo does."""
    times_s, last_end = [each.call.start / rate_hz for each in solved], -np.inf
    fixes = choose_fixes(times_s, [each.fixes for each in solved])
    for (call, arrivals, _, bearing), time_s, fix in zip(solved, times_s, fixes, strict=True):
        if fix and call.start - last_end < _ECHO_S * rate_hz and not tracks.could_take(time_s, fix):
            continue
        last_end = call.end
        yield Located(call, arrivals, fix, bearing, tracks.add(time_s, fix) if fix else None)

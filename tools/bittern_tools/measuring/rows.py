"""Measures one file's calls, as rows of the table."""

import math
from bisect import bisect_left
from collections import Counter
from functools import cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from bittern.config import load_settings
from bittern.errors import AudioError
from bittern.native import LARGEST_FRAME, Floats
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern.sources.folders import printable
from bittern_tools import console
from bittern_tools.measuring import clicks, shape, spectrum, voice
from bittern_tools.measuring.calls import WHOLE_S, Marked, Sheet, detected
from bittern_tools.measuring.excerpt import (
    CONTEXT_FRAMES,
    RESOLVED_BINS,
    Band,
    Excerpt,
    Values,
    usual_frame_size,
)
from bittern_tools.measuring.ranging import Reference
from bittern_tools.pool import advance

LONGEST_CALL_SAMPLES = 2**22
BYTES_A_CALL_IS_WORTH = 20_000
WHERE = ("file", "start_s", "end_s", "channel", "label", "event", "frame_samples", "snr_db")
_COLUMNS = {
    "shape": shape.COLUMNS,
    "spectrum": spectrum.COLUMNS,
    "voice": voice.COLUMNS,
    "clicks": clicks.COLUMNS,
}
_READ_AHEAD_SAMPLES = 2**17
_FRAME_GROWTH = 4
_START = attrgetter("start_s")


class Request(NamedTuple):
    sets: tuple[str, ...]
    detectors: Setup | None = None
    band_hz: Band | None = None
    frame_size: int | None = None
    time_expansion: int = 1
    pitch_hz: Band | None = None
    formant_ceiling_hz: float | None = None
    reference: Reference | None = None

    @property
    def columns(self) -> list[str]:
        return [column for name in self.sets for column in _COLUMNS[name]]


class Measured(NamedTuple):
    rows: list[list[object]]
    obstacles: Counter[str]


class _ReadAhead:
    """Calls come in order and often close together, and seeking in compressed audio is slow."""

    def __init__(self, file: AudioFile) -> None:
        self.file, self._first, self._end = file, 0, 0
        self._block: Floats = np.empty((0, file.format.channels), np.float32)

    def __call__(self, first: int, end: int) -> Floats:
        if first < self._first or end > self._end:
            is_close = first <= self._end
            self._first, self._end = (
                first,
                min(self.file.frames, end + is_close * _READ_AHEAD_SAMPLES),
            )
            self._block = self.file.read(first, self._end - first)
        return self._block[first - self._first : end - self._first]


def _excerpt(request: Request, read: _ReadAhead, call: Marked, size: int) -> tuple[Excerpt, int]:
    """With its channel: the one that is named, or else that in which it is loudest."""
    audio, frames = read.file.format, read.file.frames
    start, end = audio.samples(call.start_s), min(frames, audio.samples(call.end_s))
    context = max(
        CONTEXT_FRAMES * size, audio.samples(clicks.CONTEXT_S) * ("clicks" in request.sets)
    )
    first = max(0, start - context)
    block, band_hz = read(first, min(frames, end + context)), request.band_hz or call.band_hz
    each = [
        (Excerpt(block[:, n - 1], audio.rate_hz, start - first, end - first, band_hz, size), n)
        for n in ([call.channel] if call.channel else range(1, audio.channels + 1))
    ]
    return max(each, key=lambda pair: float(pair[0].strongest.max()))


def _resolved(request: Request, read: _ReadAhead, call: Marked) -> tuple[Excerpt, int]:
    """With longer frames, if the call is too low for the usual ones."""
    size = request.frame_size or usual_frame_size(read.file.format.rate_hz)
    best = latest = _excerpt(request, read, call, size)
    longest = 0 if request.frame_size else min(LARGEST_FRAME, (best[0].end - best[0].start) // 3)
    while (size := size * _FRAME_GROWTH) <= longest and latest[0].may_be_too_low:
        latest = _excerpt(request, read, call, size)
        strongest, low_bins = latest[0].strongest, _FRAME_GROWTH * RESOLVED_BINS
        if latest[0].extent and strongest.argmax() < low_bins:
            best = latest
    return best


def _obstacle(request: Request, file: AudioFile, call: Marked) -> str | None:
    start, end = file.format.samples(call.start_s), file.format.samples(call.end_s)
    low_hz, _ = request.band_hz or call.band_hz or (0, 0)
    if start >= file.frames:
        return "past its end"
    if min(end, file.frames) - start > LONGEST_CALL_SAMPLES:
        return f"over the limit of {LONGEST_CALL_SAMPLES:,} samples"
    if call.channel is not None and not 1 <= call.channel <= file.format.channels:
        return "on a channel that it lacks"
    return "in a band above its own" if low_hz >= file.format.rate_hz / 2 else None


def measure_call(request: Request, call: Excerpt) -> Values:
    values = {"snr_db": call.snr_db}
    if "shape" in request.sets:
        values |= shape.measure(call)
    if "spectrum" in request.sets:
        values |= spectrum.measure(call)
    if "voice" in request.sets:
        values |= voice.measure(call, request.pitch_hz, request.formant_ceiling_hz)
    if "clicks" in request.sets:
        values |= clicks.measure(call, request.reference)
    return values


@cache
def _click_detector() -> Setup:
    return Setup.load(*load_settings("clicks"))


def _calls_of(request: Request, sheet: Sheet, expansion: int) -> list[Marked]:
    """Where clicks are measured, a mark that is too long for one stands for those within it."""

    def found_by(setup: Setup) -> list[Marked]:
        with AudioFile(sheet.path, time_expansion=expansion) as file:
            if setup.hears_nothing_at(file.format.rate_hz):
                raise AudioError("its rate is too low for the detector")
            return detected(setup, file)

    calls = (
        found_by(request.detectors)
        if sheet.calls is None and request.detectors
        else sheet.calls or []
    )
    long = [call for call in calls if call.end_s - call.start_s > clicks.LONGEST_CLICK_S]
    if "clicks" not in request.sets or not long:
        return calls
    heard, parts = sorted(found_by(_click_detector()), key=_START), []
    for train in long:
        first, end = (bisect_left(heard, edge_s, key=_START) for edge_s in train[:2])
        parts += [
            click._replace(label=train.label, event=train.event)
            for click in heard[first:end]
            if train.channel in (None, click.channel)
        ] or [train]
    return [*set(calls).difference(long).union(parts)]


def _cell(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"


def measure_sheet(request: Request, sheet: Sheet) -> Measured:
    expansion = max(request.time_expansion, sheet.time_expansion)
    calls = sorted(_calls_of(request, sheet, expansion), key=lambda call: call[:3])
    found, obstacles = list[tuple[Marked, Values]](), Counter[str]()
    with AudioFile(sheet.path, time_expansion=expansion) as file:
        length_s, read = file.frames / file.format.rate_hz, _ReadAhead(file)
        for call in calls:
            call = call._replace(end_s=length_s) if call.end_s == WHOLE_S else call
            if obstacle := _obstacle(request, file, call):
                obstacles[obstacle] += 1
                found.append((call, {}))
                continue
            with np.errstate(all="ignore"):  # What is not a number is an empty cell.
                excerpt, channel = _resolved(request, read, call)
                found.append(
                    (
                        call._replace(channel=channel),
                        measure_call(request, excerpt) | {"frame_samples": excerpt.frame_size},
                    )
                )
            advance(BYTES_A_CALL_IS_WORTH)
    if "clicks" in request.sets:
        _add_rhythm(found)
    name, columns = (
        console.cell(printable(sheet.path)),
        ["frame_samples", "snr_db", *request.columns],
    )
    rows: list[list[object]] = [
        [
            name,
            f"{call.start_s:.6f}",
            f"{call.end_s:.6f}",
            call.channel,
            console.cell(call.label),
            console.cell(call.event),
            *map(_cell, map(values.get, columns)),
        ]
        for call, values in found
    ]
    return Measured(rows, obstacles)


def _add_rhythm(found: list[tuple[Marked, Values]]) -> None:
    """Of the marks in which there is a click."""
    timed = [
        (call.channel, call.start_s + row[clicks.DELAY], row)
        for call, row in found
        if clicks.DELAY in row and call.end_s - call.start_s <= clicks.LONGEST_CLICK_S
    ]
    for _, of_channel in groupby(sorted(timed, key=itemgetter(0, 1)), itemgetter(0)):
        _, times_s, rows = zip(*of_channel, strict=True)
        for row, more in zip(rows, clicks.rhythm(times_s), strict=True):
            row |= more

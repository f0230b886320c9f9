"""Measures each file's calls, and prints a row for each."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bittern.config import load_settings
from bittern.errors import AudioError
from bittern.native import Floats
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern.sources.folders import printable
from bittern_tools import console
from bittern_tools.measuring import clicks, shape, spectrum, voice
from bittern_tools.measuring.calls import WHOLE_S, Marked, Sheet, detected
from bittern_tools.measuring.excerpt import CONTEXT_FRAMES, Band, Excerpt, Values, usual_frame_size
from bittern_tools.measuring.ranging import Reference
from bittern_tools.pool import advance, local_pool, usual_jobs

LONGEST_CALL_SAMPLES = 2**22
_WHERE = ("file", "start_s", "end_s", "channel", "label", "event", "snr_db")
_COLUMNS = {
    "shape": shape.COLUMNS,
    "spectrum": spectrum.COLUMNS,
    "voice": voice.COLUMNS,
    "clicks": clicks.COLUMNS,
}
_READ_AHEAD_SAMPLES = 2**17
_USUAL_CALLS_IN_A_FILE = 100
_BYTES_A_CALL_IS_WORTH = 20_000  # of replay, which pools go by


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
    too_long: int
    past_the_end: int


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


def _excerpt(request: Request, read: _ReadAhead, call: Marked) -> tuple[Excerpt, int]:
    """With its channel."""
    file = read.file
    audio, size = file.format, request.frame_size or usual_frame_size(file.format.rate_hz)
    start = audio.samples(call.start_s)
    end = min(file.frames, max(start + 1, audio.samples(call.end_s)))
    context = max(
        CONTEXT_FRAMES * size, audio.samples(clicks.CONTEXT_S) * ("clicks" in request.sets)
    )
    first, last = max(0, start - context), min(file.frames, end + context)
    block, channel = read(first, last), call.channel or 1
    if not 1 <= channel <= audio.channels:
        raise AudioError(f"a call is on channel {channel}, which it lacks")
    if not call.channel and audio.channels > 1:
        channel += int(block[start - first : end - first].var(axis=0).argmax())
    band_hz = request.band_hz or call.band_hz
    return Excerpt(
        block[:, channel - 1], audio.rate_hz, start - first, end - first, band_hz, size
    ), channel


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
    within = (
        click._replace(label=train.label, event=train.event)
        for click in found_by(_click_detector())
        if (
            train := next(
                (
                    each
                    for each in long
                    if each.start_s <= click.start_s < each.end_s
                    and each.channel in (None, click.channel)
                ),
                None,
            )
        )
    )
    return [*set(calls).difference(long), *within]


def _cell(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"


def measure_sheet(request: Request, sheet: Sheet) -> Measured:
    expansion = max(request.time_expansion, sheet.time_expansion)
    calls = sorted(_calls_of(request, sheet, expansion), key=lambda call: call[:3])
    found, too_long, past_the_end = list[tuple[Marked, Values]](), 0, 0
    with AudioFile(sheet.path, time_expansion=expansion) as file:
        length_s, read = file.frames / file.format.rate_hz, _ReadAhead(file)
        for call in calls:
            call = call._replace(end_s=length_s) if call.end_s == WHOLE_S else call
            is_past = call.start_s >= length_s or file.format.samples(call.start_s) >= file.frames
            is_long = (
                min(call.end_s, length_s) - call.start_s
            ) * file.format.rate_hz > LONGEST_CALL_SAMPLES
            too_long, past_the_end = too_long + is_long, past_the_end + is_past
            if is_past or is_long:
                found.append((call, {}))
                continue
            excerpt, channel = _excerpt(
                request, read, call._replace(end_s=min(call.end_s, length_s))
            )
            with np.errstate(all="ignore"):  # What is not a number is an empty cell.
                found.append((call._replace(channel=channel), measure_call(request, excerpt)))
            advance(1)
    if "clicks" in request.sets:
        _add_rhythm(found)
    name, columns = console.cell(printable(sheet.path)), ["snr_db", *request.columns]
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
    return Measured(rows, too_long, past_the_end)


def _add_rhythm(found: list[tuple[Marked, Values]]) -> None:
    def channel(pair: tuple[Marked, Values]) -> int:
        return pair[0].channel or 0

    for _, pairs in groupby(sorted(found, key=channel), channel):
        calls, rows = zip(*pairs, strict=True)
        for row, more in zip(rows, clicks.rhythm([call.start_s for call in calls]), strict=True):
            row |= more


def _count(sheet: Sheet) -> int:
    return _USUAL_CALLS_IN_A_FILE if sheet.calls is None else len(sheet.calls)


def write_measurements(request: Request, sheets: list[Sheet], jobs: int | None) -> bool:
    """False if some audio could not be read."""
    total = sum(map(_count, sheets))
    jobs = max(1, min(len(sheets), jobs or usual_jobs(total * _BYTES_A_CALL_IS_WORTH)))
    failures = 0

    def rows(results: Iterable[tuple[Sheet, Measured | AudioError]]) -> Iterator[list[object]]:
        nonlocal failures
        for sheet, measured in results:
            if isinstance(measured, AudioError):
                failures += 1
                console.unreadable(sheet.path, measured)
                continue
            for count, what in [
                (measured.too_long, f"over the limit of {LONGEST_CALL_SAMPLES:,} samples"),
                (measured.past_the_end, "past its end"),
            ]:
                if count:
                    console.warn(
                        f"{sheet.path} has {console.count(count, 'call')} {what}, with empty cells."
                    )
            yield from measured.rows

    with (
        console.progress("Measuring", beside_results=True) as show_share,
        local_pool(jobs, request, lambda done: show_share(min(1, done / max(1, total)))) as pool,
    ):
        results = pool.map(
            measure_sheet, sheets, lambda each: _BYTES_A_CALL_IS_WORTH * _count(each)
        )
        console.write_csv([*_WHERE, *request.columns], rows(results))
    return not failures

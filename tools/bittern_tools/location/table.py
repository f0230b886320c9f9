"""`bittern locate`: the table of positions."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bittern.config import Settings, load_settings, with_time_expansion
from bittern.errors import AudioError, BitternError
from bittern.setup import Setup
from bittern.sources.folders import find_audio, printable, size_bytes
from bittern.utc import utc_text
from bittern_tools import console
from bittern_tools.bandwidth import band_warning
from bittern_tools.location.calls import Located, Locator, Solved, find_calls, link
from bittern_tools.location.geometry import Array, Medium
from bittern_tools.location.receivers import Take, read_receivers, takes
from bittern_tools.location.tracks import Tracks
from bittern_tools.packaging import check_destination
from bittern_tools.pool import advance, in_parallel

_COLUMNS = (
    "start_s x_m y_m z_m error_m track file time_utc end_s label "
    "azimuth_deg elevation_deg bearing_deg bearing_error_deg receivers"
)
_LONGEST_DELAY_SAMPLES = 2**22
_BAT_RATE_HZ = 192_000
_BYTES_A_SAMPLE_IS_WORTH = 10


class Request(NamedTuple):
    audio: Sequence[str]
    receivers: Path
    config: str | None
    medium: Medium
    receiver_error_m: float | None = None
    heights_m: tuple[float, float] | None = None
    time_expansion: int | None = None
    jobs: int | None = None


class _Opened(NamedTuple):
    take: Take
    config: str


def _worth_bytes(opened: _Opened) -> int:
    """Of finding its calls, and then of solving them."""
    take = opened.take
    solving_bytes = _BYTES_A_SAMPLE_IS_WORTH * take.frames * len(take.sources)
    return sum(map(size_bytes, dict(take.sources))) + solving_bytes


def _solve(context: tuple[Array, dict[str, Setup]], opened: _Opened) -> tuple[list[Solved], int]:
    """A take's calls, and how many more could not be located."""
    (array, setups), (take, config) = context, opened
    locator, solved, done = Locator(take, array), [], 0
    frame_bytes = _BYTES_A_SAMPLE_IS_WORTH * len(take.sources)
    with take:
        for each in locator.solve(find_calls(take, setups[config])):
            solved.append(each)
            advance(frame_bytes * (each.call.start - done))
            done = each.call.start
    advance(frame_bytes * (take.frames - done))
    return solved, locator.failures


class Survey:
    """Iterate once, for each call that is located, and the take that it is in."""

    def __init__(self, request: Request) -> None:
        self._request, self._receivers = request, read_receivers(request.receivers)
        positions_m = np.array([receiver.position_m for receiver in self._receivers])
        self.array = Array(positions_m, request.medium, request.receiver_error_m, request.heights_m)
        self._takes = takes(self._receivers, find_audio(request.audio, console.warn))
        self._said: set[str] = set()
        self._setups: dict[str, Setup] = {}
        self.unlocated = self.unreadable = 0
        everyone = range(len(positions_m))
        if self.array.dimensions(everyone) > 1 and not self.array.can_place(everyone):
            raise BitternError(
                "Three receivers are too few for a position. Add a fourth, give the callers' "
                "height as --heights Z Z, or list two for a bearing."
            )
        if len(self._takes) == 1:  # Its mistakes are then told before any table is begun.
            try:
                self._open(self._takes[0])
            except AudioError as error:
                raise BitternError(f"The audio cannot be read: {error}.") from None
        self._describe_array()

    def __iter__(self) -> Iterator[tuple[Take, Located]]:
        next_track, opened = 1, list(self._opened())
        with in_parallel(
            "Locating",
            _solve,
            (self.array, self._setups),
            opened,
            _worth_bytes,
            self._request.jobs,
            beside_results=True,
        ) as results:
            for (take, _), result in results:
                if isinstance(result, AudioError):
                    self._give_up_on(take.sources[0][0], result)
                    continue
                solved, failures = result
                tracks = Tracks(self.array.medium, next_track)
                yield from ((take, each) for each in link(solved, take.rate_hz, tracks))
                next_track = tracks.next_number
                self.unlocated += failures

    def _opened(self) -> Iterator[_Opened]:
        for paths in self._takes:
            try:
                yield self._open(paths)
            except AudioError as error:
                self._give_up_on(paths[0], error)

    def _give_up_on(self, path: str, error: AudioError) -> None:
        console.unreadable(path, error)
        self.unreadable += 1

    def _setup(self, config: str) -> Setup:
        if config not in self._setups:
            settings, folder = load_settings(config)
            settings = with_time_expansion(settings, self._request.time_expansion)
            self._setups[config] = Setup.load(settings, folder)
        return self._setups[config]

    def _open(self, paths: list[str]) -> _Opened:
        request = self._request
        plain = with_time_expansion(Settings(), request.time_expansion)
        settings = self._setup(request.config).settings if request.config else plain
        take = Take(self._receivers, paths, settings)
        if self.array.longest_s.max() * take.rate_hz > _LONGEST_DELAY_SAMPLES:
            raise BitternError(
                f"The receivers are {self.array.size_m:,.0f} m apart, and delays are limited to "
                f"{_LONGEST_DELAY_SAMPLES:,} samples; are their positions in metres?"
            )
        for path in take.short:
            self._say(f"Warning: {path} ends before the others, and is left out from there on.")
        usual = "bats" if take.rate_hz >= _BAT_RATE_HZ else "birds"
        config = request.config or ("clicks" if request.medium.is_water else usual)
        if not request.config:
            self._say(f"Finding calls with the '{config}' preset; -c chooses another.")
        setup = self._setup(config)
        detectors = setup.settings.detectors.values()
        if not (detectors or setup.models):
            raise BitternError("The settings have no detector or classifier to find calls with.")
        if detectors and not any(each.band_at(take.rate_hz) for each in detectors):
            raise BitternError(str(band_warning(setup, take.rate_hz)))
        return _Opened(take, config)

    def _describe_array(self) -> None:
        everyone, medium = range(len(self._receivers)), self.array.medium
        if medium.is_guessed:
            self._say(f"Assuming {medium.speed_m_s:g} m/s; --sound-speed would shrink the errors.")
        if self.array.dimensions(everyone) == 1:
            self._say(
                "Receivers in a line give only a bearing, from the line through the first and last."
            )
        elif self.array.dimensions(everyone) == 2 and not self._request.heights_m:
            self._say(
                "The receivers lie in one plane and cannot tell its sides apart, so error_m "
                "reaches the mirror image; --heights can rule that out."
            )

    def _say(self, sentence: str) -> None:
        if sentence not in self._said:
            self._said.add(sentence)
            console.note(sentence)


def _row(array: Array, take: Take, located: Located) -> list[object]:
    call, arrivals, fix, bearing, track = located
    place, direction = ["", "", "", ""], ["", ""]
    if fix:
        place = [f"{metres:.3f}" for metres in (*fix.position_m, max(fix.error_m, 0.001))]
        east, north, up = fix.position_m - array.centre_m
        angles = np.arctan2([east, up], [north, np.hypot(east, north)])
        azimuth, elevation = np.degrees(angles).round(1)
        direction = [f"{degrees:.1f}" for degrees in (azimuth % 360, elevation)]
    start_s, utc = call.start / take.rate_hz, ""
    if take.start and take.start.tzinfo:
        utc = utc_text(take.start + timedelta(seconds=start_s))
    times_s = dict(zip(arrivals.receivers, arrivals.times_s, strict=True))
    return [
        f"{start_s:.6f}",
        *place,
        track or "",
        console.cell(printable(take.sources[0][0])),
        utc,
        f"{call.end / take.rate_hz:.6f}",
        console.cell(call.label),
        *direction,
        *([f"{degrees:.2f}" for degrees in bearing] if bearing else ["", ""]),
        len(times_s),
        *(
            f"{times_s[each] - times_s[min(times_s)]:.8f}" if each in times_s else ""
            for each in range(len(take.sources))
        ),
    ]


def write_locations(request: Request, plot: Path | None) -> bool:
    """False if some audio could not be read."""
    if plot:
        check_destination(plot, [".png", ".svg", ".pdf"])
    survey, drawn = Survey(request), list[tuple[float, Located]]()
    located_count = 0

    def rows() -> Iterator[list[object]]:
        nonlocal located_count
        for take, located in survey:
            located_count += 1
            if plot:
                drawn.append((located.call.start / take.rate_hz, located))
            yield _row(survey.array, take, located)

    delays = [f"delay_{number}_s" for number in range(1, len(survey.array.positions_m) + 1)]
    console.write_csv([*_COLUMNS.split(), *delays], rows())
    summary = f"Located {console.count(located_count, 'call')}."
    if survey.unlocated:
        summary += (
            f" {survey.unlocated:,} more reached too few receivers, or with delays that fit no "
            "position; if that is most, check the positions and that the audio is synchronised."
        )
    console.note(summary)
    if plot:
        from bittern_tools.location.plot import draw

        draw(survey.array, drawn, plot)
    return not survey.unreadable

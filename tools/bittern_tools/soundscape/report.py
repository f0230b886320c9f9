"""Measures audio, or reads logged levels, into a folder of tables and pictures."""

import csv
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bittern.core.levels import nominal_hz, third_octaves
from bittern.errors import AudioError, BitternError
from bittern.native import decibels
from bittern.sources.folders import (
    find_audio,
    is_deployment,
    printable,
    recorder_folder,
    size_bytes,
)
from bittern.sources.start_time import name_prefix, start_time
from bittern_tools import console
from bittern_tools.pool import in_parallel
from bittern_tools.results.times import Moment
from bittern_tools.soundscape.indices import BINS, Indices
from bittern_tools.soundscape.intervals import Interval, Request, logged_intervals, measure_file
from bittern_tools.soundscape.pictures import PERCENTILES, draw
from bittern_tools.soundscape.series import SILENCE_DB, Series

MOST_SERIES = 200
_WHERE = ["time_utc", "file", "start_s", "end_s", "channel", "time_local", "audio_s"]
_SERIES = ["recorder", "channel", "sample_rate_hz"]
_OWN_FILE = re.compile(r"(levels|indices|percentiles|spectrogram)(-\d+)?\.(csv|png)")
_MARK = ".bittern-soundscape"


@contextmanager
def _table(path: Path, header: Sequence[str]) -> Iterator[Any]:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        yield writer


def _cells(values: Iterable[float], decimals: int) -> list[str]:
    return ["" if math.isnan(value) else f"{value:.{decimals}f}" for value in values]


class Report:
    def __init__(self, request: Request, calibration_db: float | None, jobs: int | None) -> None:
        self._request, self._calibration_db, self._jobs = request, calibration_db, jobs
        self._series: dict[object, Series] = {}
        self.has_read_all = True

    def write(self, sources: Sequence[str], folder: Path) -> None:
        """Nothing of an earlier report is replaced until this one is whole."""
        earlier = [path for path in folder.glob("*") if _OWN_FILE.fullmatch(path.name)]
        if earlier and not (folder / _MARK).exists():
            raise BitternError(f"{earlier[0]} is not of an earlier report; name another folder.")
        logs = [Path(source) for source in sources if is_deployment(Path(source))]
        audio = [source for source in sources if Path(source) not in logs]
        paths = find_audio(audio, console.warn) if audio else []
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder) as name:
            scratch = Path(name)
            self._write_intervals(self._intervals(logs, paths), scratch)
            if not self._series:
                raise BitternError("There is no audio that can be measured.")
            self._write_summaries(scratch)
            if not paths:
                (scratch / "indices.csv").unlink()
            (folder / _MARK).touch()
            for path in earlier:
                path.unlink()
            written = [path.replace(folder / path.name) for path in sorted(scratch.iterdir())]
        audio_s = sum(series.audio_s for series in self._series.values())
        console.say(f"Measured {console.duration(audio_s)}. In {folder}:")
        console.say("  " + "  ".join(path.name for path in written))

    def _intervals(self, logs: list[Path], paths: list[str]) -> Iterator[Interval]:
        for folder in logs:
            logged = logged_intervals(folder, self._request.channel)
            if not (first := next(logged, None)):
                raise BitternError(
                    f"'{folder}' has no levels, or none of that channel; see 'levels' in the "
                    "settings. To measure its clips, name their folder."
                )
            yield first
            yield from logged
        shared, request, jobs = _shared_folders(paths), self._request, self._jobs
        with in_parallel("Measuring", measure_file, request, paths, size_bytes, jobs) as results:
            for path, measured in results:
                if reason := measured if isinstance(measured, AudioError) else measured.damage:
                    console.unreadable(path, reason)
                    self.has_read_all = False
                if not isinstance(measured, AudioError):
                    if measured.oddity:
                        console.warn(f"{path} {measured.oddity}.")
                    prefix = name_prefix(path) if recorder_folder(path) in shared else ""
                    for each in measured.intervals:
                        yield each._replace(recorder=printable(str(Path(each.recorder, prefix))))

    def _levels_db(self, power: Any) -> Any:
        """Digital silence has no level."""
        level_db = decibels(power).astype(float)
        return np.where(level_db > SILENCE_DB, level_db + (self._calibration_db or 0), np.nan)

    def _write_intervals(self, intervals: Iterable[Interval], folder: Path) -> None:
        # Which bands there are is known only at the end, so the rows wait in a draft.
        draft = folder / "draft"
        with (
            _table(draft, []) as levels,
            _table(folder / "indices.csv", [*_WHERE, *Indices._fields]) as indices,
        ):
            for each in intervals:
                self._series_of(each).add(each)
                moment, seconds = Moment(each.time, ""), _cells([each.start_s, each.end_s], 3)
                where = [moment.utc, console.cell(each.file), *seconds, each.channel]
                where += [moment.local, f"{each.audio_s:.3f}"]
                if each.indices:
                    indices.writerow([*where, *_cells(each.indices, 4)])
                if len(each.power):
                    power = each.power.mean(axis=0)
                    levels_db = _cells(self._levels_db(np.r_[power.sum(), power]), 2)
                    levels.writerow([third_octaves(each.rate_hz).start, *where, *levels_db])
        ranges = [series.bands for series in self._series.values()] or [range(0)]
        bands = range(min(each.start for each in ranges), max(each.stop for each in ranges))
        header = [*_WHERE, "level_db", *(f"db_{nominal_hz(band):g}_hz" for band in bands)]
        with (
            draft.open(encoding="utf-8", newline="") as rows,
            _table(folder / "levels.csv", header) as table,
        ):
            for first, *row in filter(None, csv.reader(rows)):
                row[len(_WHERE) + 1 : len(_WHERE) + 1] = [""] * (int(first) - bands.start)
                table.writerow(row + [""] * (len(header) - len(row)))
        draft.unlink()

    def _series_of(self, interval: Interval) -> Series:
        key = interval.recorder, interval.channel, interval.rate_hz, bool(interval.time)
        if key not in self._series:
            if len(self._series) == MOST_SERIES:
                raise BitternError(
                    f"There are over {MOST_SERIES} combinations of folder, channel and rate; "
                    "measure fewer at a time."
                )
            self._series[key] = Series(interval)
        return self._series[key]

    def _write_summaries(self, folder: Path) -> None:
        header = [*_SERIES, "band_hz", "mean_db", *(f"p{percent}_db" for percent in PERCENTILES)]
        with _table(folder / "percentiles.csv", header) as table:
            for number, series in enumerate(self._series.values(), start=1):
                suffix = f"-{number}" * (len(self._series) > 1)
                table.writerows(self._percentiles(series))
                self._write_spectrogram(series, folder / f"spectrogram{suffix}.csv")
                with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
                    for name, figure in draw(series, self._calibration_db):
                        figure.savefig(folder / f"{name}{suffix}.png")

    def _percentiles(self, series: Series) -> Iterator[list[object]]:
        if not series.frames:
            return
        levels_db = np.array([series.mean_db(), *map(series.percentile_db, PERCENTILES)]).T
        names = ["all", *(f"{nominal_hz(band):g}" for band in series.bands)]
        for name, row in zip(names, levels_db + (self._calibration_db or 0), strict=True):
            yield [*_named(series), name, *_cells(row, 1)]

    def _write_spectrogram(self, series: Series, path: Path) -> None:
        columns, bin_hz = series.columns(), series.rate_hz / 2 / BINS
        if np.isnan(columns.density).all():
            return
        when = "time_local" if series.is_dated else "start_s"
        header = [*_SERIES, when, "length_s", *(f"db_{n * bin_hz:.1f}_hz" for n in range(BINS))]
        levels_db = 10 * np.log10(columns.density) + (self._calibration_db or 0)
        with _table(path, header) as table:
            for start_s, row in zip(
                (columns.numbers * columns.width_s).tolist(), levels_db.tolist(), strict=True
            ):
                start = (
                    f"{datetime.fromtimestamp(start_s, UTC):%FT%T}" if series.is_dated else start_s
                )
                table.writerow([*_named(series), start, columns.width_s, *_cells(row, 1)])


def _shared_folders(paths: list[str]) -> set[PurePath]:
    """Those in which two recorders began a file at the same time."""
    prefixes = defaultdict[tuple[PurePath, datetime | None], set[str]](set)
    for path in paths:
        prefixes[recorder_folder(path), start_time(Path(path).name, {}, "", None)].add(
            name_prefix(path)
        )
    return {folder for (folder, time), names in prefixes.items() if time and len(names) > 1}


def _named(series: Series) -> tuple[object, ...]:
    return console.cell(series.recorder), series.channel, series.rate_hz

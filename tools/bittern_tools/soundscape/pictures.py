"""A series as three pictures: its spectrogram, its levels and its indices."""

from collections.abc import Iterator

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bittern.core.levels import nominal_hz
from bittern_tools.soundscape.indices import BINS, Indices
from bittern_tools.soundscape.series import Columns, Doubles, Series

PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)
_PIXELS_ACROSS = 1000
_DRAWN = {
    "aci": "ACI",
    "ndsi": "NDSI",
    "entropy": "Entropy",
    "bioacoustic_index": "Bioacoustic index",
}


def _figure(series: Series, height: float) -> Figure:
    figure = Figure((12, height), 110, layout="constrained")
    title = f"{series.recorder}, channel {series.channel}, {series.rate_hz / 1000:g} kHz"
    figure.suptitle(title, parse_math=False)
    return figure


def _time_axis(axes: Axes, series: Series, columns: Columns) -> NDArray[np.float64]:
    """The edges of every column, with audio or without."""
    numbers = np.arange(columns.numbers[0], columns.numbers[-1] + 2, dtype=np.float64)
    edges_s: NDArray[np.float64] = columns.width_s * numbers
    if not series.is_dated:
        axes.set_xlabel("Minutes of audio")
        return edges_s / 60
    locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set_xlabel("Local time")
    return edges_s / 86_400


def _with_gaps(columns: Columns, values: Doubles) -> Doubles:
    every = np.full((columns.numbers[-1] - columns.numbers[0] + 1, values.shape[1]), np.nan)
    every[columns.numbers - columns.numbers[0]] = values
    return every


def _hertz(hertz: float, _: object = None) -> str:
    return f"{hertz / 1000:g}k" if hertz >= 1000 else f"{hertz:g}"


def _spectrogram(series: Series, columns: Columns, calibration_db: float | None) -> Figure:
    unit, bands = "dBFS" if calibration_db is None else "dB", series.bands
    panels = [
        (columns.density, (-0.5, BINS - 0.5), series.rate_hz / 2 / BINS, f"{unit} in 1 Hz"),
        (columns.band_power, (bands.start - 0.5, bands.stop - 0.5), 1, f"{unit} in a third octave"),
    ]
    panels = [panel for panel in panels if np.isfinite(panel[0]).any()]
    figure = _figure(series, 1 + 3.4 * len(panels))
    every = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    edges = _time_axis(every[-1], series, columns)
    for axes, (power, (low, high), scale, legend) in zip(every, panels, strict=True):
        level_db = 10 * np.log10(_with_gaps(columns, power).T + 1e-20) + (calibration_db or 0)
        darkest_db, brightest_db = np.nanpercentile(level_db, [3, 99.8])
        image = axes.imshow(
            level_db,
            "magma",
            vmin=darkest_db,
            vmax=brightest_db,
            aspect="auto",
            origin="lower",
            interpolation="nearest" if len(edges) < _PIXELS_ACROSS else "auto",
            extent=(edges[0], edges[-1], low * scale, high * scale),
        )
        axes.set(facecolor="0.85", ylabel="Frequency (Hz)")
        axes.yaxis.set_major_formatter(ticker.FuncFormatter(_hertz))
        if power is columns.band_power:
            axes.set_yticks(bands[-bands.start % 3 :: 3])
            axes.yaxis.set_major_formatter(lambda band, _: _hertz(nominal_hz(round(band))))
        figure.colorbar(image, label=legend, pad=0.01)
    return figure


def _levels(series: Series, calibration_db: float | None) -> Figure:
    figure, offset_db = _figure(series, 5.5), calibration_db or 0
    axes = figure.subplots()
    level_db = {percent: series.percentile_db(percent)[1:] + offset_db for percent in PERCENTILES}
    for low, shade in [(1, 0.15), (10, 0.3), (25, 0.5)]:
        span = level_db[low], level_db[100 - low]
        label = f"Percentiles {low} to {100 - low}"
        axes.fill_between(series.bands, *span, facecolor="C0", alpha=shade, label=label)
    axes.plot(series.bands, level_db[50], "navy", label="Median")
    axes.plot(series.bands, series.mean_db()[1:] + offset_db, "C3", label="Mean power (Leq)")
    axes.set_xticks(series.bands, [_hertz(nominal_hz(band)) for band in series.bands], rotation=90)
    axes.set_xlabel("Third-octave band (Hz)")
    axes.set_ylabel("Level (dBFS)" if calibration_db is None else "Level (dB)")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _indices(series: Series, columns: Columns) -> Figure:
    figure, widths = _figure(series, 8), [4, 1] if series.is_dated else [1]
    grid = figure.subplots(
        len(_DRAWN), len(widths), sharex="col", sharey="row", squeeze=False, width_ratios=widths
    )
    edges, values = _time_axis(grid[-1, 0], series, columns), _with_gaps(columns, columns.indices)
    for (in_time, *by_hour), (name, title) in zip(grid, _DRAWN.items(), strict=True):
        place = Indices._fields.index(name)
        in_time.plot(
            (edges[1:] + edges[:-1]) / 2, values[:, place], ".-", linewidth=0.7, markersize=3
        )
        in_time.set_ylabel(title)
        for axes in by_hour:
            axes.plot(np.arange(24) + 0.5, series.indices_by_hour()[:, place], "C1.-")
            axes.set(xlim=(0, 24), xticks=range(0, 25, 6))
    if series.is_dated:
        grid[-1, 1].set_xlabel("Hour of the day")
    return figure


def draw(series: Series, calibration_db: float | None) -> Iterator[tuple[str, Figure]]:
    """Those for which it has anything, by name."""
    columns = series.columns()
    if np.isfinite(columns.band_power).any() or np.isfinite(columns.density).any():
        yield "spectrogram", _spectrogram(series, columns, calibration_db)
    if series.frames:
        yield "levels", _levels(series, calibration_db)
    if np.isfinite(columns.indices).any():
        yield "indices", _indices(series, columns)

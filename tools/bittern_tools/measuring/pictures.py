"""A whole recording: its scalogram, and its duty cycle with the rhythm of that."""

import numpy as np
import scipy.signal
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from bittern.errors import BitternError
from bittern.native import Floats
from bittern.sources.file import AudioFile
from bittern_tools.measuring import gabor
from bittern_tools.measuring.excerpt import Band
from bittern_tools.whole_files import loudest

MOST_SCALOGRAM_SAMPLES = 2**25
DUTY_FRAME_S = 0.1
_COLUMNS, _OCTAVES, _RANGE_DB = 1600, 8, 70
_RHYTHM_FRAMES, _LEAST_RHYTHM_FRAMES = 256, 16
_DUTY_FRAMES_AT_ONCE = 100


def _span(file: AudioFile, span_s: Band | None) -> tuple[int, int]:
    start_s, end_s = span_s or (0, np.inf)
    start, end = file.format.samples(start_s), round(min(file.frames, end_s * file.format.rate_hz))
    if end - start < 64:
        raise BitternError(
            f"There is no audio to draw: it lasts {file.frames / file.format.rate_hz:g} s."
        )
    return start, end


def _loudest(block: Floats) -> Floats:
    return loudest((block - block.mean(axis=0)).T)


def draw_scalogram(
    file: AudioFile, title: str, span_s: Band | None, band_hz: Band | None
) -> Figure:
    (start, end), rate_hz = _span(file, span_s), file.format.rate_hz
    if (end - start) * file.format.channels > MOST_SCALOGRAM_SAMPLES:
        most_s = MOST_SCALOGRAM_SAMPLES // file.format.channels // rate_hz
        raise BitternError(
            f"A scalogram can show {most_s} s of this file; choose them with --span."
        )
    top_hz = min(0.48 * rate_hz, band_hz[1] if band_hz else rate_hz)
    low_hz = max(4 * rate_hz / (end - start), (band_hz and band_hz[0]) or top_hz / 2**_OCTAVES)
    if top_hz < 1.2 * low_hz:
        raise BitternError("That band is outside the audio's, or too low for so short a span.")
    hertz, columns = gabor.centres_hz(low_hz, top_hz), min(_COLUMNS, end - start)
    power = np.array(
        list(gabor.scalogram(_loudest(file.read(start, end - start)), rate_hz, hertz, columns))
    )
    level_db = 10 * np.log10(np.maximum(power, 1e-15))

    figure = Figure((13, 6), 110, layout="constrained")
    axes, times_s = (
        figure.subplots(),
        (start + (np.arange(columns) + 0.5) * (end - start) / columns) / rate_hz,
    )
    darkest_db = max(float(np.quantile(level_db, 0.2)), float(level_db.max()) - _RANGE_DB)
    mesh = axes.pcolormesh(times_s, hertz, level_db, cmap="magma", vmin=darkest_db, rasterized=True)
    axes.set(yscale="log", xlabel="Time (s)", ylabel="Frequency")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(EngFormatter("Hz"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_title(title, parse_math=False)
    figure.colorbar(mesh, label="dBFS", pad=0.01)
    return figure


def duty_cycle(file: AudioFile, span_s: Band | None) -> tuple[np.ndarray, np.ndarray]:
    """When each frame starts, and its mean deflection over its greatest: 1 for a sine, and near 0
    for pulses."""
    (start, end), size = _span(file, span_s), file.format.samples(DUTY_FRAME_S)
    end -= (end - start) % size
    duty = [np.empty(0)]
    for first in range(start, end, size * _DUTY_FRAMES_AT_ONCE):
        block = _loudest(file.read(first, min(end - first, size * _DUTY_FRAMES_AT_ONCE))).reshape(
            -1, size
        )
        frames = np.abs(block - block.mean(axis=1, keepdims=True))
        duty.append(np.pi / 2 * frames.mean(axis=1) / np.maximum(frames.max(axis=1), 1e-9))
    return np.arange(start, end, size) / file.format.rate_hz, np.concatenate(duty)


def draw_rhythm(times_s: np.ndarray, duty: np.ndarray, title: str) -> Figure:
    if len(duty) < _LEAST_RHYTHM_FRAMES:
        raise BitternError(f"A rhythm needs {_LEAST_RHYTHM_FRAMES * DUTY_FRAME_S:g} s of audio.")
    size = min(_RHYTHM_FRAMES, max(_LEAST_RHYTHM_FRAMES, len(duty) // 3))
    hop = min(size, max(1, len(duty) // _COLUMNS))
    hertz, centres_s, power = scipy.signal.spectrogram(
        duty, 1 / DUTY_FRAME_S, "hann", size, size - hop, 4 * size
    )
    figure = Figure((13, 7), 110, layout="constrained")
    series, rhythm = figure.subplots(2, sharex=True, height_ratios=(1, 2))
    series.plot(times_s + DUTY_FRAME_S / 2, duty, linewidth=0.8)
    series.set(ylabel="Duty cycle", ylim=(0, max(1.05, duty.max())))
    series.set_title(title, parse_math=False)
    level_db = 10 * np.log10(power + 1e-12)
    mesh = rhythm.pcolormesh(
        times_s[0] + centres_s, hertz, level_db, cmap="magma", vmin=level_db.max() - 30
    )
    rhythm.set(xlabel="Time (s)", ylabel="Rhythm (Hz)")
    figure.colorbar(mesh, label="dB", pad=0.01)
    return figure

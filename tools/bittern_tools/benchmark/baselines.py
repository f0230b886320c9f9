"""The same work in SciPy, NumPy and LiteRT's Python interface: what the speed is measured against.

Each is written as a careful user of those libraries would: float32, vectorised, in cached blocks.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import soundfile
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bittern.card import Features
from bittern.config import EnergyDetector
from bittern.model import Model
from bittern.quiet import silenced
from bittern.setup import Setup

type Floats = NDArray[np.float32]
type Stage = Callable[[Floats], Any]
_BATCH_FRAMES = 256


def _band_pass(rate_hz: int, band_hz: tuple[float, float]) -> Stage:
    sections = scipy.signal.butter(4, band_hz, "bandpass", fs=rate_hz, output="sos")
    return partial(scipy.signal.sosfilt, sections.astype(np.float32))


def band_energy(rate_hz: int, band_hz: tuple[float, float]) -> Stage:
    """One band only, where the detector measures some thirty."""
    band_pass = _band_pass(rate_hz, band_hz)
    return lambda samples: np.square(band_pass(samples)).reshape(-1, 128).mean(axis=1)


def hilbert_envelope(rate_hz: int, band_hz: tuple[float, float]) -> Stage:
    band_pass = _band_pass(rate_hz, band_hz)
    return lambda samples: np.abs(scipy.signal.hilbert(band_pass(samples)))


def mel_matrix(features: Features) -> Floats:
    low, high = np.log1p(np.array([features.low_hz, features.high_hz]) / 700)
    edges_hz = 700 * np.expm1(np.linspace(low, high, features.bands + 2))
    bins_hz = np.fft.rfftfreq(features.frame_size, 1 / features.sample_rate_hz)
    triangles = [np.interp(bins_hz, edges, [0, 1, 0]) for edges in sliding_window_view(edges_hz, 3)]
    return np.array(triangles, np.float32).T


def band_power(samples: Floats, hop: int, matrix: Floats) -> Floats:
    """Frames as long as the matrix asks for, in batches, and a matrix product."""
    frame_size = 2 * (len(matrix) - 1)
    window = scipy.signal.get_window("hann", frame_size)
    window = (window * np.sqrt(2 / (frame_size * window @ window))).astype(np.float32)
    frames = sliding_window_view(samples, frame_size)[::hop]
    power = np.empty((len(frames), matrix.shape[1]), np.float32)
    for first in range(0, len(frames), _BATCH_FRAMES):
        spectra = scipy.fft.rfft(frames[first : first + _BATCH_FRAMES] * window)
        power[first : first + _BATCH_FRAMES] = (spectra.real**2 + spectra.imag**2) @ matrix
    return power


def decibels(power: Floats) -> Floats:
    return 10 * np.log10(np.maximum(power, np.float32(1e-15)))


def _interpreter(flatbuffer: bytes) -> Any:
    with silenced():
        interpreter = Interpreter(model_content=flatbuffer, num_threads=1)
        interpreter.allocate_tensors()
    return interpreter


class Classifier:
    def __init__(self, model: Model) -> None:
        self._features, self._matrix = model.card.features, mel_matrix(model.card.features)
        self._interpreter = _interpreter(model.flatbuffer)
        (self._input,) = self._interpreter.get_input_details()
        (self._output,) = self._interpreter.get_output_details()

    def __call__(self, samples: Floats) -> Floats:
        """Each label's score in each whole window."""
        length, bands = self._features.window_frames, self._features.bands
        level_db = decibels(band_power(samples, self._features.hop, self._matrix))
        windows = level_db[: len(level_db) // length * length].reshape(-1, length, bands)
        middle = (length - 1) // 2
        medians = np.sort(windows, axis=1)[:, middle : middle + 1]
        planes = np.stack([windows - medians.mean(axis=2, keepdims=True), windows - medians], -1)

        scale, zero_point = self._input["quantization"]
        steps = np.clip(np.rint(np.clip(planes, -40, 56) / scale) + zero_point, -128, 127)
        outputs = np.empty((len(windows), *self._output["shape"][1:]), np.float32)
        for place, window in enumerate(steps.astype(np.int8)):
            self._interpreter.set_tensor(self._input["index"], window[None])
            self._interpreter.invoke()
            outputs[place] = self._interpreter.get_tensor(self._output["index"])[0]
        scale, zero_point = self._output["quantization"]
        odds: Floats = np.exp((outputs - zero_point) * scale).mean(axis=1)
        return odds / (1 + odds)


def _runs(mask: Any, bridged: int = 0) -> Any:
    """The start and end of each run of True, joined across up to `bridged` places."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    apart = edges[1:, 0] - edges[:-1, 1] > bridged
    if not len(edges):
        return edges
    return np.c_[edges[np.r_[True, apart], 0], edges[np.r_[apart, True], 1]]


def _detect(samples: Floats, rate_hz: int, setup: Setup) -> list[tuple[int, int, str, float]]:
    """The birds preset's detector. NumPy cannot step a floor row by row at any useful speed, so
    this takes each block's percentile, which is cheaper than following it."""
    (detector,) = setup.settings.detectors.values()
    assert isinstance(detector, EnergyDetector)
    assert detector.band_hz
    assert detector.smoothing_s
    hop, edges_hz = 128, np.linspace(*detector.band_hz, 32)
    bins_hz = np.fft.rfftfreq(2 * hop, 1 / rate_hz)[:, None]
    matrix = ((edges_hz[:-1] <= bins_hz) & (bins_hz < edges_hz[1:])).astype(np.float32)
    rows = round(detector.smoothing_s * rate_hz / hop)
    level_db = decibels(scipy.ndimage.uniform_filter1d(band_power(samples, hop, matrix), rows, 0))
    height_db = level_db - np.percentile(level_db[::rows], detector.floor_percentile, axis=0)
    score = height_db.max(axis=1) - detector.broadband_rejection * np.maximum(
        height_db.mean(axis=1), 0
    )
    above = score >= detector.threshold_db - detector.hysteresis_db
    runs = _runs(above, round(detector.merge_gap_s * rate_hz / hop))
    peaks = np.maximum.reduceat(score, runs[:, 0]) if len(runs) else np.empty(0)
    kept = zip(runs.tolist(), peaks.tolist(), strict=True)
    return [(a * hop, b * hop, "", peak) for (a, b), peak in kept if peak >= detector.threshold_db]


def replay(path: Path, setup: Setup, folder: Path) -> None:
    """Reads, detects, classifies, logs and cuts clips, half a minute at a time."""
    (model,) = setup.models.values()
    classifier, features = Classifier(model), model.card.features
    thresholds = np.array([label.threshold for label in model.card.labels])
    rate_hz, window = features.sample_rate_hz, features.window_frames * features.hop
    folder.mkdir()
    with closing(sqlite3.connect(folder / "log.sqlite")) as log, log:
        log.execute("CREATE TABLE detections (start, end, label, score)")
        stride, overlap = 24 * window, features.frame_size - features.hop
        for number, block in enumerate(
            soundfile.blocks(path, stride + overlap, overlap, dtype="int16")
        ):
            if len(block) < window + overlap:
                break
            samples = block.astype(np.float32) / np.float32(32768)
            found, scores = _detect(samples, rate_hz, setup), classifier(samples)
            heard = scores >= thresholds
            for label in np.flatnonzero(heard.any(axis=0)):
                name = model.card.labels[label].label
                for a, b in _runs(heard[:, label]).tolist():
                    found.append((a * window, b * window, name, float(scores[a:b, label].max())))
            offset = number * stride
            rows = [(offset + a, offset + b, label, score) for a, b, label, score in found]
            log.executemany("INSERT INTO detections VALUES (?, ?, ?, ?)", rows)
            margin = 3 * rate_hz
            for a, b in _runs(heard.any(axis=1), 2 * margin // window) * window:
                clip = block[max(0, a - margin) : b + margin]
                soundfile.write(folder / f"{offset + a}.wav", clip, rate_hz)


class BirdNet:
    """BirdNET 2.4 in a bare loop: no reading, resampling, logging or clips."""

    WINDOW_S = 3

    def __init__(self, path: Path) -> None:
        self._interpreter = _interpreter(path.read_bytes())
        (self._input,) = self._interpreter.get_input_details()
        (self._output,) = self._interpreter.get_output_details()
        self.window_samples = int(self._input["shape"][1])

    def __call__(self, windows: Floats) -> None:
        for window in windows:
            self._interpreter.set_tensor(self._input["index"], window[None])
            self._interpreter.invoke()
            self._interpreter.get_tensor(self._output["index"])

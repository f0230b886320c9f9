"""`bittern measure` beside librosa, on the same calls."""

import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from bittern.native import Floats
from bittern_tools.benchmark.speed import Race, usage_of
from bittern_tools.labels.reading import Reader
from bittern_tools.measuring.excerpt import usual_frame_size

_SETS = ("finch", "bats", "birds/train")


def librosa_descriptors(samples: Floats, rate_hz: int) -> list[Floats]:
    """Those of the shape and spectrum sets that it has, all from one spectrogram."""
    import librosa

    size, feature = usual_frame_size(rate_hz), librosa.feature
    amplitude = np.abs(librosa.stft(samples, n_fft=size, hop_length=size // 4))
    given: dict[str, Any] = {"S": amplitude, "sr": rate_hz}
    level_db = librosa.power_to_db(feature.melspectrogram(S=amplitude**2, sr=rate_hz, n_mels=12))
    centroids_hz = feature.spectral_centroid(**given)
    tracks: list[Any] = [
        librosa.piptrack(**given, fmax=rate_hz / 2)[0],
        centroids_hz,
        feature.spectral_bandwidth(**given, centroid=centroids_hz),
        feature.spectral_rolloff(**given),
        feature.spectral_flatness(S=amplitude),
        feature.poly_features(**given),
        feature.rms(S=amplitude, frame_length=size),
        librosa.onset.onset_strength(S=level_db, sr=rate_hz),
        level_db,
        feature.delta(level_db, width=5, mode="nearest"),
    ]
    return [track.mean(axis=-1) for track in tracks]


def _librosa_ms(folder: Path) -> tuple[float, int]:
    """For each call, with their number."""
    recordings = [each for each in Reader().labelled([folder]) if each.calls]
    librosa_descriptors(np.ones(4096, np.float32), 44_100)  # It compiles at its first call.
    warnings.filterwarnings("ignore", "Empty filters")
    began_s = time.process_time()
    for recording in recordings:
        samples, rate_hz = soundfile.read(recording.path, dtype="float32")
        for call in recording.calls:
            start, end = round(call.start_s * rate_hz), round(call.end_s * rate_hz)
            librosa_descriptors(
                samples[start : max(end, start + usual_frame_size(rate_hz))], rate_hz
            )
    count = sum(len(each.calls) for each in recordings)
    return 1000 * (time.process_time() - began_s) / count, count


def race(data: Path, scratch: Path, quick: bool) -> list[Race]:
    if not find_spec("librosa"):
        return []
    soundfile.write(nothing := scratch / "nothing.wav", np.zeros(1000), 44_100)
    tries, races = range(1 if quick else 3), []

    def cpu_s(audio: Path) -> float:
        return min(usage_of("measure", audio, "--jobs", "1").cpu_s for _ in tries)

    start_up_s = cpu_s(nothing)
    for name in _SETS[: 1 if quick else None]:
        theirs_ms, count = min(_librosa_ms(data / name) for _ in tries)
        ours_ms = 1000 * (cpu_s(data / name) - start_up_s) / count
        races.append(Race(f"measure, {name}", "librosa", "ms a call", ours_ms, theirs_ms, 2))
    return races

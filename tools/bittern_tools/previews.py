"""An excerpt, made fit for eyes and ears."""

import io
from typing import NamedTuple

import numpy as np
import soundfile

from bittern.native import Filterbank, Floats, decibels, resample

ROWS = 160
ULTRASOUND_HZ = 25_000
_DARKEST_DB = -5


class Playable(NamedTuple):
    file: io.BytesIO
    speed: float

    @property
    def remark(self) -> str:
        return {0.1: "played 10 times slower", 4: "played 4 times faster"}.get(self.speed, "")


def brightness(
    samples: np.ndarray, rate_hz: int, top_hz: float, columns: int = 480, evened: float = 0.7
) -> Floats:
    """A spectrogram from 0 to 1, shaped (columns, rows). Each band loses the share `evened` of its
    own median, so that faint calls show beside wind."""
    frame_size = int(np.clip(2 ** np.ceil(np.log2(ROWS * rate_hz / top_hz)), 32, 32768))
    hop = int(np.clip(len(samples) // columns, 1, 32768))
    padded = np.pad(
        samples - samples.mean(), frame_size // 2, mode="reflect" if len(samples) > 1 else "edge"
    )
    level_db = decibels(Filterbank(rate_hz, frame_size, hop, ROWS, 0, top_hz)(padded))
    # Beside digital silence, all else would be white.
    level_db = np.maximum(level_db, level_db.max() - 80)
    medians_db = np.median(level_db, axis=0)
    height_db: Floats = level_db - evened * medians_db - (1 - evened) * np.median(medians_db)
    brightest_db = max(20, float(np.quantile(height_db, 0.999)))
    return ((height_db - _DARKEST_DB) / np.float32(brightest_db - _DARKEST_DB)).clip(0, 1)


def speed_for(top_hz: float) -> float:
    return 0.1 if top_hz > ULTRASOUND_HZ else 4 if top_hz < 1000 else 1


def playable(samples: np.ndarray, rate_hz: int, top_hz: float, form: str) -> Playable:
    """At a speed and a rate that ears and browsers can take."""
    speed = speed_for(top_hz)
    played_hz = int(np.clip(round(min(rate_hz, 2.3 * top_hz) * speed, -3), 8000, 48_000))
    audio = resample(samples - samples.mean(), rate_hz, round(played_hz / speed))
    file = io.BytesIO()
    soundfile.write(
        file, audio * 0.8 / max(float(np.abs(audio).max()), 1e-6), played_hz, format=form
    )
    file.seek(0)
    return Playable(file, speed)

"""Ways to describe a clip's mel spectrogram."""

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from bittern.native import Floats, decibels

_RANGE_DB = 70
_CLIPPING = 3**2  # three times the median amplitude


def level_db(power: Floats) -> Floats:
    """From the clip's mean level, so that gain does not count."""
    level = decibels(np.maximum(power, power.max() / 10 ** (_RANGE_DB / 10)))
    centred: Floats = level - level.mean()
    return centred


def height_db(power: Floats) -> Floats:
    """Above the clip's background, which steady sound is partly let through."""
    level = level_db(power)
    height: Floats = np.maximum(level - 0.7 * np.median(level, axis=0) - 0.3 * np.median(level), 0)
    return height


def cepstra(level: Floats, coefficients: int) -> Floats:
    """MFCCs and their changes, frame by frame."""
    mfcc = scipy.fft.dct(level, norm="ortho")[:, :coefficients]
    changes = scipy.ndimage.correlate1d(mfcc, np.arange(-2, 3) / 10, axis=0, mode="nearest")
    return np.hstack([mfcc, changes])


def mfcc_frames(power: Floats) -> Floats:
    return cepstra(level_db(power), 20)


def _statistics(frames: Floats) -> Floats:
    return np.hstack([frames.mean(axis=0), frames.std(axis=0)])


def mfcc_statistics(power: Floats) -> Floats:
    return _statistics(mfcc_frames(power))


def denoised_statistics(power: Floats) -> Floats:
    """Of what is left above each band's third quartile."""
    level = level_db(power)
    return _statistics(cepstra(np.maximum(level - np.percentile(level, 75, axis=0), 0), 13))


def clipped(power: Floats) -> NDArray[np.bool_]:
    """Median clipping: the pixels that stand out from both their band and their frame."""
    usual = np.maximum(np.median(power, axis=0), np.median(power, axis=1, keepdims=True))
    standing: NDArray[np.bool_] = power > _CLIPPING * usual
    return standing


def main_event(picture: NDArray[np.floating], frames: int, steps: int) -> Floats:
    """The frames about its busiest stretch, averaged into steps, in place of a cut-out call."""
    activity = np.square(picture).sum(axis=1)
    centre = int(scipy.ndimage.gaussian_filter1d(activity, frames / 6, mode="constant").argmax())
    window = np.pad(picture, [(frames // 2, frames // 2), (0, 0)])[centre : centre + frames]
    event: Floats = window.reshape(steps, -1, picture.shape[1]).mean(axis=1, dtype=np.float32)
    return event


def unit_rows(rows: Floats) -> Floats:
    unit: Floats = rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + np.float32(1e-9))
    return unit

"""Audio files in memory, for the tools that learn from them."""

import numpy as np
from numpy.typing import NDArray

from bittern.errors import AudioError
from bittern.events import Audio, Gap, full_scale
from bittern.sources.file import AudioFile

MOST_SAMPLES_IN_A_FILE = 2**28


def read_channels(path: str, time_expansion: int = 1) -> tuple[NDArray[np.float32], int]:
    """Its samples, shaped (channels, frames), and its rate."""
    with AudioFile(path, time_expansion=time_expansion) as file:
        if file.frames * file.format.channels > MOST_SAMPLES_IN_A_FILE:
            raise AudioError(f"it is over the limit of {MOST_SAMPLES_IN_A_FILE:,} samples a file")
        channels, filled = np.zeros((file.format.channels, file.frames), np.float32), 0
        has_audio = False
        for item in file:
            if isinstance(item, Audio):
                room = channels[:, filled : filled + len(item.samples)]
                scale = np.float32(1 / full_scale(item.samples))
                np.multiply(item.samples.T[:, : room.shape[1]], scale, room, casting="unsafe")
                filled, has_audio = filled + len(item.samples), True
            elif isinstance(item, Gap):
                filled += item.length
    if file.damage or not has_audio:
        raise AudioError(file.damage or "it holds no audio")
    return channels[:, :filled], file.format.rate_hz


def loudest(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    channel: NDArray[np.float32] = channels[
        channels.var(axis=1).argmax() if len(channels) > 1 else 0
    ]
    return channel


def read_excerpt(path: str, start_s: float, end_s: float) -> tuple[NDArray[np.float32], int]:
    """Of its loudest channel."""
    with AudioFile(path) as file:
        rate_hz = file.format.rate_hz
        channels = file.read(round(start_s * rate_hz), max(1, round((end_s - start_s) * rate_hz))).T
    return loudest(channels), rate_hz

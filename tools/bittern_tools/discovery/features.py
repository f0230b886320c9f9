"""A file as a stream of MFCCs, of the C front end's mel bands above their noise floors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy.fft
import scipy.ndimage

from bittern.events import LOUDEST, Audio, Gap, full_scale
from bittern.native import Filterbank, decibels
from bittern.sources.file import AudioFile
from bittern_tools.discovery.conjugate import Frames
from bittern_tools.discovery.scale import Scale, Source

_BANDS, _COEFFICIENTS = 32, 13
# From bands to MFCCs, scaled so that the first is the bands' mean.
_COSINES: Frames = scipy.fft.dct(np.eye(_BANDS, dtype=np.float32) / _BANDS**0.5, norm="ortho")[
    :, :_COEFFICIENTS
]
_HOPS_IN_A_FRAME = 3
_PIECE_FRAMES, _BLOCK_FRAMES = 4096, 128
_FLOOR_PERCENTILE, _FLOOR_SMOOTHING = 10, 4
_GREATEST_RANGE = 1e7  # Silence is taken to be no further below a piece's loudest band.
_LEAST_POWER = 1e-13

#: Is told of a file that could be read only in part, and why.
type Damaged = Callable[[str, str], None]


class Piece(NamedTuple):
    """Frame n stands for the nth hop of its file."""

    source: Source
    first: int
    mfcc: Frames
    height_db: Frames  # of the bands' mean, above the floor

    def joined(self, later: Self) -> Self:
        arrays = (
            np.concatenate([self.mfcc, later.mfcc]),
            np.concatenate([self.height_db, later.height_db]),
        )
        return type(self)(self.source, self.first, *arrays)

    def since(self, frame: int) -> Self:
        return type(self)(
            self.source, self.first + frame, self.mfcc[frame:], self.height_db[frame:]
        )


def hop_of(source: Source, scale: Scale) -> int:
    return round(scale.hop_s * source.rate_hz)


def _channels(source: Source, damaged: Damaged) -> Iterator[Frames]:
    with AudioFile(source.path) as file:
        for item in file:
            if isinstance(item, Audio):
                scaled = np.multiply(item.samples.T, 1 / full_scale(item.samples), dtype=np.float32)
                yield scaled.clip(-LOUDEST, LOUDEST, out=scaled)
            elif isinstance(item, Gap):
                yield np.zeros((file.format.channels, item.length), np.float32)
    if file.damage:
        damaged(source.path, file.damage)


def _band_powers(source: Source, scale: Scale, damaged: Damaged) -> Iterator[Frames]:
    """At the file's own rate, with frames of the same duration at any. Channels are averaged."""
    hop = hop_of(source, scale)
    length = _HOPS_IN_A_FRAME * hop
    size = 1 << (length - 1).bit_length()
    band_hz = scale.low_hz, scale.high_hz
    bank = Filterbank(
        source.rate_hz, size, hop, _BANDS, *band_hz, shape="mel", padding=size - length
    )
    rest: Frames | None = None
    for block in _channels(source, damaged):
        rest = np.hstack([block[:, :1].repeat(hop, axis=1) if rest is None else rest, block])
        power = np.mean([bank(channel) for channel in rest], axis=0)
        rest = rest[:, len(power) * hop :]
        yield power
    if rest is not None:
        tail = np.pad(rest, [(0, 0), (0, size - hop - 1)], mode="edge")
        yield np.mean([bank(channel) for channel in tail], axis=0)


def powers_in_pieces(source: Source, scale: Scale, damaged: Damaged) -> Iterator[Frames]:
    """The last is never short, unless the file is, since each must show its own floor."""
    held: list[Frames] = []
    count = 0
    for power in _band_powers(source, scale, damaged):
        held.append(power)
        count += len(power)
        while count >= 1.5 * _PIECE_FRAMES:
            piece, rest = np.split(np.concatenate(held), [_PIECE_FRAMES])
            held, count = [rest], len(rest)
            yield piece
    if count:
        yield np.concatenate(held)


def noise_floor(power: Frames) -> Frames:
    whole = len(power) // _FLOOR_SMOOTHING * _FLOOR_SMOOTHING
    smooth = power[:whole].reshape(-1, _FLOOR_SMOOTHING, _BANDS).mean(axis=1) if whole else power
    totals = smooth.sum(axis=1)
    # Digital silence is a dropout if there is a background without it, and else is the background.
    heard = totals > _LEAST_POWER
    if heard.any() and totals.max() > 10 * np.percentile(totals[heard], _FLOOR_PERCENTILE):
        smooth = smooth[heard]
    rank = len(smooth) * _FLOOR_PERCENTILE // 100
    least = max(_LEAST_POWER, float(power.max()) / _GREATEST_RANGE)
    floor: Frames = np.maximum(np.partition(smooth, rank, axis=0)[rank], least)
    return floor


def _moving_floor(power: Frames) -> Frames:
    """It follows wind and surf, but not a rise that lasts for less than three blocks."""
    floor, count = noise_floor(power), len(power) // _BLOCK_FRAMES
    if count < 4:
        return floor
    blocks = (
        power[: count * _BLOCK_FRAMES].reshape(count, -1, _FLOOR_SMOOTHING, _BANDS).mean(axis=2)
    )
    rank = blocks.shape[1] * _FLOOR_PERCENTILE // 100
    lows = np.partition(blocks, rank, axis=1)[:, rank]
    lasting = np.maximum(scipy.ndimage.grey_opening(lows, (3, 1)), floor)
    places = np.clip(np.arange(len(power), dtype=np.float32) / _BLOCK_FRAMES - 0.5, 0, count - 1)
    before = np.minimum(places.astype(int), count - 2)
    shares = (places - before).astype(np.float32)[:, None]
    moving: Frames = lasting[before] * (1 - shares) + lasting[before + 1] * shares
    return moving


def pieces(source: Source, scale: Scale, damaged: Damaged, floor: Frames | None) -> Iterator[Piece]:
    """Clips hold no background, so they are given a `floor`."""
    first = 0
    for power in powers_in_pieces(source, scale, damaged):
        above = power / (_moving_floor(power) if floor is None else floor)
        mfcc = decibels(above + 1) @ _COSINES
        yield Piece(source, first, mfcc, np.maximum(decibels(above.mean(axis=1)), 0))
        first += len(power)

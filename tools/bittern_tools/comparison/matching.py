"""The best normalised cross-correlation of a template with each of many pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft

from bittern.native import Floats

LONGEST_TEMPLATE = 128
SHIFT_BANDS = 2
_BLOCK = 512
_LEAST_VARIANCE = 1e-11


class Template(NamedTuple):
    pixels: Floats  # (frames, bands)
    lowest_band: int


class Gallery:
    """Pictures of (frames, bands), transformed along time once for all the templates."""

    def __init__(self, pictures: Sequence[Floats]) -> None:
        longest = max(LONGEST_TEMPLATE, *map(len, pictures))
        self._size = size = min(_BLOCK, scipy.fft.next_fast_len(longest, real=True))
        step = max(1, size - LONGEST_TEMPLATE)
        starts = [range(0, max(0, len(each) - size) + step, step) for each in pictures]
        self._firsts = np.cumsum([0, *map(len, starts[:-1])])
        pieces = [
            each[at : at + size] for each, some in zip(pictures, starts, strict=True) for at in some
        ]
        self._lengths = np.array([len(piece) for piece in pieces])
        blocks = np.zeros((pictures[0].shape[1] + 2 * SHIFT_BANDS, len(pieces), size), np.float32)
        for place, piece in enumerate(pieces):
            blocks[SHIFT_BANDS:-SHIFT_BANDS, place, : len(piece)] = piece.T
        self._spectra = np.ascontiguousarray(scipy.fft.rfft(blocks).transpose(2, 0, 1))
        # Sums over any box follow from its corners.
        self._sums, self._squares = (
            np.pad(values.cumsum(axis=0).cumsum(axis=2), [(1, 0), (0, 0), (1, 0)])
            for values in (blocks.astype(float), np.square(blocks, dtype=float))
        )

    def best_matches(self, template: Template) -> Floats:
        """At any time, and within a few bands of the template's own."""
        (frames, bands), low, shifts = (
            template.pixels.shape,
            template.lowest_band,
            2 * SHIFT_BANDS + 1,
        )
        pattern = template.pixels - template.pixels.mean()
        spectrum = scipy.fft.rfft(pattern / (np.linalg.norm(pattern) + 1e-30), self._size, axis=0)
        shifted = np.zeros((len(spectrum), shifts, bands + shifts - 1), np.complex64)
        for shift in range(shifts):
            shifted[:, shift, shift : shift + bands] = spectrum.conj()
        products = shifted @ self._spectra[:, low : low + shifted.shape[2]]
        places = self._size - frames + 1
        matches = scipy.fft.irfft(products.transpose(1, 2, 0), self._size)[..., :places]

        def in_boxes(totals: Floats) -> Floats:
            strips = totals[low + bands : low + bands + shifts] - totals[low : low + shifts]
            return strips[..., frames:] - strips[..., :places]

        spread = in_boxes(self._squares) - in_boxes(self._sums) ** 2 / pattern.size
        matches /= np.sqrt(np.maximum(spread, _LEAST_VARIANCE * pattern.size), dtype=np.float32)
        fits = np.arange(places) <= np.maximum(0, self._lengths - frames)[:, None]
        best: Floats = np.maximum.reduceat(
            np.where(fits, matches.max(axis=0), -1).max(axis=1), self._firsts
        )
        return best

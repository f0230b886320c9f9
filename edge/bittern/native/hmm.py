"""A hidden Markov model with Gaussian states: the loops over frames of one that is being learnt."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittern.native.boundary import Floats, as_floats, check, ffi, lib, pointer

# Single precision would otherwise lose a path that the frames demand.
_LEAST_CHANCE = 1e-12


class GaussianHmm:
    def __init__(
        self, first: ArrayLike, transitions: ArrayLike, whitening: ArrayLike, offsets: ArrayLike
    ) -> None:
        """State k takes a frame x to standard normal values by `whitening[k] @ x - offsets[k]`.
        Each whitening is lower triangular, with a positive diagonal."""
        matrices, shifts = np.tril(as_floats(whitening, 3)), as_floats(offsets, 2)
        self.states, self.dimensions = shifts.shape
        if matrices.shape != (*shifts.shape, self.dimensions):
            raise ValueError(f"whitening shaped {matrices.shape} does not fit its offsets")
        self._width = lib.bt_hmm_width(self.states)
        chances = np.zeros((1 + 2 * self.states, self._width), np.float32)
        square = np.broadcast_to(transitions, (self.states, self.states))
        chances[:, : self.states] = np.maximum(np.vstack([first, square, square.T]), _LEAST_CHANCE)
        log_scales = np.log(matrices.diagonal(axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)
        arrays = (
            *np.split(chances, [1, 1 + self.states]),
            matrices,
            shifts,
            log_scales.astype(np.float32),
        )
        self._borrowed = list(map(pointer, arrays))
        self._handle = ffi.new("bt_hmm *", (self.states, self.dimensions, *self._borrowed))

    def filter(
        self, frames: Floats, begins: NDArray[np.bool_], reused: Floats | None = None
    ) -> tuple[Floats, float]:
        """The chance of each state given the frames so far, in padded rows, and the log-likelihood.
        `begins` marks the first frame of each sequence."""
        frames, begins = as_floats(frames, 2), np.ascontiguousarray(begins, bool)
        if frames.shape != (len(begins), self.dimensions):
            raise ValueError(f"frames shaped {frames.shape} do not fit the model")
        shape, log_likelihood = (len(frames), self._width), ffi.new("double *")
        beliefs = (
            reused if reused is not None and reused.shape == shape else np.empty(shape, np.float32)
        )
        inputs = pointer(frames), ffi.from_buffer("bool[]", begins), len(frames)
        check(lib.bt_hmm_filter(self._handle, *inputs, pointer(beliefs), log_likelihood))
        return beliefs, log_likelihood[0]

    def trace(
        self, beliefs: Floats, begins: NDArray[np.bool_], random: np.random.Generator | None = None
    ) -> NDArray[np.int32]:
        """Backwards from the end: a path drawn from the posterior, or else each likeliest step."""
        beliefs, begins = as_floats(beliefs, 2), np.ascontiguousarray(begins, bool)
        if beliefs.shape != (len(begins), self._width):
            raise ValueError(f"beliefs shaped {beliefs.shape} do not fit the model")
        states = np.empty(len(beliefs), np.int32)
        uniforms = ffi.from_buffer("double[]", random.random(len(states))) if random else ffi.NULL
        inputs = pointer(beliefs), ffi.from_buffer("bool[]", begins), uniforms, len(states)
        check(lib.bt_hmm_trace(self._handle, *inputs, ffi.from_buffer("int32_t[]", states)))
        return states

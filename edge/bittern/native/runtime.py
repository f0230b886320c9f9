"""A graph, loaded into LiteRT's C library."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bittern.card import Card, Output
from bittern.errors import BitternError
from bittern.native.boundary import (
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    Floats,
    NativeError,
    as_floats,
    check,
    create,
    ffi,
    lib,
    pointer,
)
from bittern.native.spectrograms import Spectrograms
from bittern.native.stages import mel_filterbank
from bittern.quiet import silenced

# LiteRT's C interface has changed between releases, and a mismatch would crash rather than fail.
TESTED_SERIES = ("2.5",)

OUTPUT_KINDS = {"logits": lib.BT_LOGITS, "scores": lib.BT_SCORES}
_LONGEST_WINDOW_S = 60


def runtime_path() -> Path:
    import ai_edge_litert  # Settings without a classifier never pay for mapping the library.

    version = ai_edge_litert.__version__
    if ".".join(version.split(".")[:2]) not in TESTED_SERIES:
        raise BitternError(
            f"Bittern cannot use ai-edge-litert {version}; "
            f"run: pip install 'ai-edge-litert=={TESTED_SERIES[-1]}.*'"
        )
    suffix = ".dylib" if sys.platform == "darwin" else ".so"
    return Path(ai_edge_litert.__file__).with_name(f"libLiteRt{suffix}")


class Graph:
    def __init__(self, flatbuffer: bytes) -> None:
        self._borrowed, library = flatbuffer, os.fsencode(runtime_path())
        with silenced():
            self.handle: Any = create(
                "model", library, ffi.from_buffer(flatbuffer), len(flatbuffer)
            )
        self._feature_count: int = lib.bt_model_feature_count(self.handle)
        self.label_count: int = lib.bt_model_label_count(self.handle)

    def metadata(self, key: str) -> bytes:
        start, size = ffi.new("const void **"), ffi.new("size_t *")
        check(lib.bt_model_metadata(self.handle, key.encode(), start, size))
        return bytes(ffi.buffer(start[0], size[0]))

    def check_fits(self, card: Card, spectrograms: Spectrograms | None) -> None:
        features, labels = card.features, len(card.labels)
        if labels != self.label_count:
            raise NativeError(f"its card has {labels} labels for {self.label_count} outputs")
        if features.window_s > _LONGEST_WINDOW_S:
            raise NativeError(f"its window is over {_LONGEST_WINDOW_S} s")
        values = features.window_frames
        if card.input == "log_mel":
            mel_filterbank(features)
            values *= features.bands * lib.BT_FEATURE_PLANES
        elif not MIN_RATE_HZ <= features.sample_rate_hz <= MAX_RATE_HZ:
            raise NativeError("its sample rate is out of range")
        inputs = self._feature_count
        if not (spectrograms.fit(values, inputs) if spectrograms else values == inputs):
            raise NativeError("its card's window is not the size of its input")

    def __call__(self, features: ArrayLike, output: Output = "logits") -> Floats:
        """The score of each label, for the features of one window."""
        window = as_floats(np.ravel(features), 1)
        if window.size != self._feature_count:
            raise ValueError(f"expected {self._feature_count} features, not {window.size}")
        scores = np.empty(self.label_count, np.float32)
        check(lib.bt_model_run(self.handle, pointer(window), OUTPUT_KINDS[output], pointer(scores)))
        return scores

"""An int8 graph, loaded into LiteRT's C library."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bittern.card import Features
from bittern.errors import BitternError
from bittern.native.boundary import (
    Floats,
    NativeError,
    as_floats,
    check,
    create,
    ffi,
    lib,
    pointer,
)
from bittern.native.stages import mel_filterbank
from bittern.quiet import silenced

# LiteRT's C interface has changed between releases, and a mismatch would crash rather than fail.
TESTED_SERIES = ("2.2", "2.3", "2.4")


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
        library = os.fsencode(runtime_path())
        with silenced():
            self.handle: Any = create("model", library, flatbuffer, len(flatbuffer))
        self._feature_count: int = lib.bt_model_feature_count(self.handle)
        self.label_count: int = lib.bt_model_label_count(self.handle)

    def metadata(self, key: str) -> bytes:
        start, size = ffi.new("const void **"), ffi.new("size_t *")
        check(lib.bt_model_metadata(self.handle, key.encode(), start, size))
        return bytes(ffi.buffer(start[0], size[0]))

    def check_fits(self, features: Features, label_count: int) -> None:
        if label_count != self.label_count:
            raise NativeError(f"its card has {label_count} labels for {self.label_count} outputs")
        if features.window_frames * features.bands * lib.BT_FEATURE_PLANES != self._feature_count:
            raise NativeError("its card's window is not the size of its input")
        mel_filterbank(features)

    def __call__(self, features: ArrayLike) -> Floats:
        """The score of each label, for the features of one window."""
        window = as_floats(features, 3)
        if window.size != self._feature_count:
            raise ValueError(f"expected {self._feature_count} features, not {window.size}")
        scores = np.empty(self.label_count, np.float32)
        check(lib.bt_model_run(self.handle, pointer(window), pointer(scores)))
        return scores

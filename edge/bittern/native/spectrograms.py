"""BirdNET's spectrograms, as the C core computes them from what was read out of its graph."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from bittern.native.boundary import Floats, NativeError, as_floats, create, ffi, lib, pointer


class Plane(Struct, frozen=True):
    """The arrays are little-endian float32. `bittern.h` says what each is."""

    frame_size: int
    hop: int
    exponent: float
    window: bytes
    weights: bytes
    of_a_constant: bytes


class SpectrogramPlan(Struct, frozen=True):
    samples: int
    frames: int
    bands: int
    planes: tuple[Plane, ...]


class Spectrograms:
    def __init__(self, plan: SpectrogramPlan) -> None:
        self._plan, arrays = plan, []
        for plane in plan.planes:
            stored = (plane.window, plane.weights, plane.of_a_constant)
            counts = (plane.frame_size, plan.bands * (plane.frame_size // 2 + 1), plan.bands)
            if [len(each) for each in stored] != [4 * count for count in counts]:
                raise NativeError("its spectrograms' tables are of the wrong size")
            arrays.append([pointer(np.frombuffer(each, np.float32)) for each in stored])
        planes = ffi.new(
            "bt_plane_config[]",
            [
                (p.frame_size, p.hop, p.exponent, *a)
                for p, a in zip(plan.planes, arrays, strict=True)
            ],
        )
        config = (plan.samples, plan.frames, plan.bands, planes, len(planes))
        self.handle: Any = create("spectrograms", ffi.new("bt_spectrograms_config *", config))

    def fit(self, samples: int, features: int) -> bool:
        return bool(lib.bt_spectrograms_fit(self.handle, samples, features))

    def __call__(self, samples: ArrayLike) -> Floats:
        window, plan = as_floats(samples, 1), self._plan
        if len(window) != plan.samples:
            raise ValueError(f"expected {plan.samples} samples, not {len(window)}")
        features = np.empty((plan.bands, plan.frames, len(plan.planes)), np.float32)
        lib.bt_spectrograms_run(self.handle, pointer(window), pointer(features))
        return features

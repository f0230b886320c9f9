"""Statuses, object lifetimes and arrays, as they cross into C."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittern._core import ffi as ffi
from bittern._core import lib as lib
from bittern.errors import BitternError

type Floats = NDArray[np.float32]

MIN_RATE_HZ: int = lib.BT_MIN_RATE_HZ
MAX_RATE_HZ: int = lib.BT_MAX_RATE_HZ
LARGEST_FRAME: int = lib.BT_MAX_FRAME_SIZE
MAX_CHANNELS: int = lib.BT_MAX_CHANNELS


class NativeError(BitternError):
    """The C core refused or failed."""


def check(status: int) -> None:
    if status != lib.BT_OK:
        raise NativeError(ffi.string(lib.bt_status_text(status)).decode())


def create(kind: str, *arguments: object) -> Any:
    """Makes a `bt_<kind>`, which is destroyed with its last reference."""
    constructor: Callable[..., int] = getattr(lib, f"bt_{kind}_create")
    created = ffi.new(f"bt_{kind} **")
    check(constructor(*arguments, created))
    return ffi.gc(created[0], getattr(lib, f"bt_{kind}_destroy"))


def as_floats(values: ArrayLike, dimensions: int) -> Floats:
    array = np.ascontiguousarray(values, dtype=np.float32)
    if array.ndim != dimensions:
        raise ValueError(f"expected an array of {dimensions} dimensions, not {array.ndim}")
    return array


def pointer(array: Floats) -> Any:
    return ffi.from_buffer("float[]", array)


def instruction_set() -> str:
    """The vector instructions in use on this processor."""
    return str(ffi.string(lib.bt_instruction_set()).decode())

"""Describes the extension `bittern._core` to CFFI, from the public header itself."""

from pathlib import Path

from cffi import FFI

# Relative to the project's root, where the build runs: setuptools refuses absolute sources.
NATIVE = Path("native")

header_lines = (NATIVE / "bittern.h").read_text(encoding="utf-8").splitlines()

ffi = FFI()
ffi.cdef("\n".join(line for line in header_lines if not line.startswith("#")))
ffi.set_source(
    "bittern._core",
    '#include "bittern.h"',
    sources=sorted(str(path) for glob in ("*.c", "kernels/*.c") for path in NATIVE.glob(glob)),
    depends=sorted(str(path) for glob in ("*.h", "*.inc") for path in NATIVE.rglob(glob)),
    include_dirs=[str(NATIVE)],
    libraries=["m", "dl"],
    extra_compile_args=(NATIVE / "compile_flags.txt").read_text(encoding="utf-8").split(),
)

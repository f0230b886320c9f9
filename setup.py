"""Builds the C core. Everything else about the package is in pyproject.toml."""

from setuptools import setup

setup(
    cffi_modules=["native/build.py:ffi"],
    options={"bdist_wheel": {"py_limited_api": "cp314"}},
)

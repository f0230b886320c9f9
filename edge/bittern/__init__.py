"""Bittern: the package that runs on the recorder."""

__version__ = "0.1.0"

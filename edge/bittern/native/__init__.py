"""The only importer of the C extension. Shapes, types and statuses are checked here, once."""

from bittern.native.boundary import (
    MAX_CHANNELS,
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    NativeError,
    instruction_set,
)
from bittern.native.hmm import GaussianHmm
from bittern.native.listener import ClassifierPlan, DetectorPlan, Listener
from bittern.native.runtime import Graph
from bittern.native.spectrograms import Plane, SpectrogramPlan, Spectrograms
from bittern.native.stages import (
    Envelope,
    Filterbank,
    Teager,
    decibels,
    mel_filterbank,
    resample,
    window_features,
)

__all__ = [
    "MAX_CHANNELS",
    "MAX_RATE_HZ",
    "MIN_RATE_HZ",
    "ClassifierPlan",
    "DetectorPlan",
    "Envelope",
    "Filterbank",
    "GaussianHmm",
    "Graph",
    "Listener",
    "NativeError",
    "Plane",
    "SpectrogramPlan",
    "Spectrograms",
    "Teager",
    "decibels",
    "instruction_set",
    "mel_filterbank",
    "resample",
    "window_features",
]

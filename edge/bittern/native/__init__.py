"""The only importer of the C extension. Shapes, types and statuses are checked here, once."""

from bittern.native.boundary import (
    LARGEST_FRAME,
    MAX_CHANNELS,
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    Floats,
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
    Spectra,
    Teager,
    decibels,
    mel_filterbank,
    one_channel,
    resample,
    window_features,
)

__all__ = [
    "LARGEST_FRAME",
    "MAX_CHANNELS",
    "MAX_RATE_HZ",
    "MIN_RATE_HZ",
    "ClassifierPlan",
    "DetectorPlan",
    "Envelope",
    "Filterbank",
    "Floats",
    "GaussianHmm",
    "Graph",
    "Listener",
    "NativeError",
    "Plane",
    "Spectra",
    "SpectrogramPlan",
    "Spectrograms",
    "Teager",
    "decibels",
    "instruction_set",
    "mel_filterbank",
    "one_channel",
    "resample",
    "window_features",
]

"""Every detector and classifier of a station, behind one call into C for each block."""

import struct
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from bittern.card import Features, Output
from bittern.config import (
    Classifier,
    ClickDetector,
    Detector,
    EnergyDetector,
    HilbertDetector,
    RegionDetector,
)
from bittern.events import AudioFormat, Detection, Onset, Progress, Samples, Sound, Tally
from bittern.native.boundary import check, create, ffi, lib
from bittern.native.runtime import OUTPUT_KINDS, Graph
from bittern.native.spectrograms import Spectrograms

_SAMPLE_FORMATS: dict[np.dtype[Any], int] = {
    np.dtype(np.int16): lib.BT_INT16,
    np.dtype(np.int32): lib.BT_INT32,
    np.dtype(np.float32): lib.BT_FLOAT32,
}
_SOUNDS = {lib.BT_ONSET: Onset, lib.BT_PROGRESS: Progress, lib.BT_END: Detection}
# bt_event. Unpacking it whole is several times faster than reading its fields through CFFI.
_EVENT = struct.Struct("3q4i6f0q")
assert _EVENT.size == ffi.sizeof("bt_event")


class DetectorPlan(Struct, frozen=True):
    """A detector's settings, with what they leave open worked out for one sample rate."""

    name: str
    settings: Detector
    low_hz: float
    high_hz: float
    resolution_hz: float
    smoothing_s: float
    echo_decay_db_per_s: float
    report_rises: bool


class ClassifierPlan(Struct, frozen=True):
    name: str
    settings: Classifier
    graph: Graph
    spectrograms: Spectrograms | None
    output: Output
    features: Features
    stride_frames: int
    labels: tuple[str, ...]
    thresholds: tuple[float, ...]
    gate: int | None  # a place among the detectors
    report_rises: bool


def _call_config(
    settings: EnergyDetector | HilbertDetector | RegionDetector | Classifier, report_rises: bool
) -> dict[str, Any]:
    return {
        "min_duration_s": settings.min_duration_s,
        "max_duration_s": settings.max_duration_s,
        "merge_gap_s": settings.merge_gap_s,
        "report_rises": report_rises,
    }


def _detector_config(plan: DetectorPlan) -> dict[str, Any]:
    settings = plan.settings
    config = {
        "kind": getattr(lib, f"BT_{settings.__struct_config__.tag}".upper()),
        "low_hz": plan.low_hz,
        "high_hz": plan.high_hz,
        "resolution_hz": plan.resolution_hz,
        "smoothing_s": plan.smoothing_s,
        "echo_decay_db_per_s": plan.echo_decay_db_per_s,
        "floor_percentile": settings.floor_percentile,
        "floor_rise_db_per_s": settings.floor_rise_db_per_s,
        "threshold_db": settings.threshold_db,
        "drop_db": settings.drop_db or np.inf,
    }
    if isinstance(settings, ClickDetector):
        calls = {"merge_gap_s": settings.merge_gap_s, "max_duration_s": settings.max_duration_s}
        return config | {"calls": calls}
    if isinstance(settings, EnergyDetector | RegionDetector):
        config["broadband_rejection"] = settings.broadband_rejection
    if isinstance(settings, RegionDetector):
        config["min_mass_db"] = settings.min_mass_db
    calls = _call_config(settings, plan.report_rises)
    return config | {"hysteresis_db": settings.hysteresis_db, "calls": calls}


def _classifier_config(plan: ClassifierPlan) -> dict[str, Any]:
    if len(plan.thresholds) != plan.graph.label_count:
        raise ValueError("a classifier needs one threshold for each output")
    return {
        "model": plan.graph.handle,
        "output": OUTPUT_KINDS[plan.output],
        "mel": (*astuple(plan.features)[:6], lib.BT_BANDS_MEL, 0),
        "spectrograms": plan.spectrograms.handle if plan.spectrograms else ffi.NULL,
        "window_frames": plan.features.window_frames,
        "stride_frames": plan.stride_frames,
        "thresholds": ffi.new("float[]", plan.thresholds),
        "gate": lib.BT_NO_GATE if plan.gate is None else plan.gate,
        "audit_share": plan.settings.gate_audit,
        "calls": _call_config(plan.settings, plan.report_rises),
    }


class Listener:
    """Turns audio into sounds, in the order in which they become known."""

    def __init__(
        self,
        audio: AudioFormat,
        channel: int | None,
        detectors: Sequence[DetectorPlan],
        classifiers: Sequence[ClassifierPlan],
    ) -> None:
        # These names keep alive the memory that the configuration only points to.
        classifier_configs = [_classifier_config(plan) for plan in classifiers]
        classifier_array = ffi.new("bt_classifier_config[]", classifier_configs)
        detector_array = ffi.new("bt_detector_config[]", list(map(_detector_config, detectors)))
        config = {
            "rate_hz": audio.rate_hz,
            "channels": audio.channels,
            "channel": lib.BT_EVERY_CHANNEL if channel is None else channel - 1,
            "detectors": detector_array,
            "detector_count": len(detectors),
            "classifiers": classifier_array,
            "classifier_count": len(classifiers),
        }
        self._handle = create("listener", ffi.new("bt_listener_config *", config))
        self._borrowed = [(plan.graph, plan.spectrograms) for plan in classifiers]
        self._channels = audio.channels
        self._classifier_names = [plan.name for plan in classifiers]
        self._names = [plan.name for plan in detectors] + self._classifier_names
        self._labels = [("",)] * len(detectors) + [plan.labels for plan in classifiers]
        self._consumed, self._events = ffi.new("size_t *"), ffi.new("bt_events *")

        #: For each source, the most samples by which its events trail what they describe.
        self.lags: dict[str, int] = {
            name: lib.bt_listener_lag(self._handle, place) for place, name in enumerate(self._names)
        }
        #: For each source, the samples from one of its frames or windows to the next.
        self.strides: list[float] = [
            lib.bt_listener_stride(self._handle, place) for place in range(len(self._names))
        ]

    def feed(self, samples: Samples) -> list[Sound]:
        if samples.dtype not in _SAMPLE_FORMATS or samples.shape[1:] != (self._channels,):
            raise ValueError(f"cannot listen to {samples.dtype} samples shaped {samples.shape}")
        sample_format = _SAMPLE_FORMATS[samples.dtype]
        rest = np.ascontiguousarray(samples)
        sounds: list[Sound] = []
        while len(rest):
            block = (ffi.from_buffer(rest), sample_format, len(rest))
            check(lib.bt_listener_feed(self._handle, *block, self._consumed, self._events))
            sounds += self._take_sounds()
            rest = rest[self._consumed[0] :]
        return sounds

    def interrupt(self, resume_at: int) -> list[Sound]:
        """Ends every open call. The next sample fed has the index `resume_at`."""
        check(lib.bt_listener_break(self._handle, resume_at, self._events))
        return self._take_sounds()

    def shed(self, shedding: bool) -> None:
        lib.bt_listener_shed(self._handle, shedding)

    def tallies(self) -> list[Tally]:
        return [
            Tally(name, tally.classified, tally.shed, tally.gated, tally.audited, tally.missed)
            for place, name in enumerate(self._classifier_names)
            for tally in [lib.bt_listener_tally(self._handle, place)]
        ]

    def _take_sounds(self) -> list[Sound]:
        packed = ffi.buffer(self._events.events, self._events.count * _EVENT.size)
        names, labels = self._names, self._labels
        sounds = [
            _SOUNDS[kind](at, start, end, names[i], channel + 1, labels[i][label], *measures)
            for at, start, end, kind, i, channel, label, *measures in _EVENT.iter_unpack(packed)
        ]
        sounds.sort(key=attrgetter("known_at"))
        return sounds

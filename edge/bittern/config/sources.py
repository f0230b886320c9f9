"""Detectors, classifiers and groups of calls. docs/settings.md explains them."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import field

from bittern.config.section import Decibels, Frequency, Problem, Section, Share, Switch, Wait
from bittern.config.values import BAND_TOP_HZ, DECIBELS, HERTZ, SECONDS, SHARE, Number, band_top

_NARROWEST_BAND_HZ = 1

_Drop = Annotated[float, Number(1, 200, DECIBELS)]
_Decay = Annotated[float, Number(1, 1e6)]
_Resolution = Annotated[float, Number(1, 1e6, HERTZ)]
_Length = Annotated[float, Number(0.001, 1e9, SECONDS)]
_WholeLength = Annotated[float, Number(0.001, 20, SECONDS)]  # Such calls are kept until they end.
_Percentile = Annotated[float, Number(1, 99, {"": 1, "%": 1})]


def _length_problems(min_duration_s: float, max_duration_s: float) -> Iterator[Problem]:
    if max_duration_s < min_duration_s:
        yield ("max_duration",), "'max_duration' is shorter than 'min_duration'."


class _Detector(Section, frozen=True, kw_only=True, tag_field="type"):
    band_hz: tuple[Frequency, Annotated[float, band_top]] | None = None
    threshold_db: Decibels = 12
    merge_gap_s: Wait = field(default=0.03, name="merge_gap")
    floor_percentile: _Percentile = 20
    floor_rise_db_per_s: Annotated[float, Number(0.001, 100)] = 1

    @property
    def is_open_topped(self) -> bool:
        return bool(self.band_hz and self.band_hz[1] == BAND_TOP_HZ)

    def band_at(self, rate_hz: int) -> tuple[float, float] | None:
        """The part of its band that audio at this rate holds, unless that is too thin to use."""
        low_hz, high_hz = self.band_hz or (0, BAND_TOP_HZ)
        high_hz = min(high_hz, rate_hz / 2)
        # The sliver above 15 kHz in ordinary audio holds insects, which would be logged as bats.
        least_hz = max(_NARROWEST_BAND_HZ, low_hz * self.is_open_topped)
        return (low_hz, high_hz) if high_hz - low_hz >= least_hz else None

    def problems(self) -> Iterator[Problem]:
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            yield ("band_hz",), "'band_hz' must go from a low frequency to a higher one."


class _CallDetector(_Detector, frozen=True, kw_only=True):
    hysteresis_db: Decibels = 3
    drop_db: _Drop | None = None
    smoothing_s: Annotated[float, Number(0, 1, SECONDS)] | None = field(
        default=None, name="smoothing"
    )
    min_duration_s: Wait = field(default=0.01, name="min_duration")
    max_duration_s: _Length = field(default=60, name="max_duration")

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from _length_problems(self.min_duration_s, self.max_duration_s)
        if self.hysteresis_db >= self.threshold_db:
            yield (
                ("threshold_db",),
                f"'threshold_db' must be above 'hysteresis_db' ({self.hysteresis_db:g}), "
                "or a call would never end.",
            )


class EnergyDetector(_CallDetector, frozen=True, kw_only=True, tag="energy"):
    threshold_db: Decibels = 9
    hysteresis_db: Decibels = 1
    resolution_hz: _Resolution | None = None
    broadband_rejection: Share = 0


class HilbertDetector(_CallDetector, frozen=True, kw_only=True, tag="hilbert"):
    hysteresis_db: Decibels = 2


class RegionDetector(_CallDetector, frozen=True, kw_only=True, tag="region"):
    hysteresis_db: Decibels = 6
    drop_db: _Drop | None = 20
    min_duration_s: Wait = field(default=0, name="min_duration")
    max_duration_s: _WholeLength = field(default=5, name="max_duration")
    merge_gap_s: Wait = field(default=0.01, name="merge_gap")
    floor_percentile: _Percentile = 30
    resolution_hz: _Resolution | None = None
    broadband_rejection: Share = 0.15
    min_mass_db: Annotated[float, Number(0, 1e6, DECIBELS)] = 60
    echo_decay_db_per_s: _Decay | None = None


class ClickDetector(_Detector, frozen=True, kw_only=True, tag="click"):
    threshold_db: Decibels = 8
    merge_gap_s: Wait = field(default=0.002, name="merge_gap")
    floor_percentile: _Percentile = 50
    max_duration_s: _WholeLength = field(default=0.02, name="max_duration")
    drop_db: _Drop = 10
    echo_decay_db_per_s: _Decay = 500


Detector = EnergyDetector | HilbertDetector | RegionDetector | ClickDetector


class Group(Section, frozen=True, kw_only=True):
    """Calls that follow each other closely: a bat's pass, a train of clicks, a bout of song."""

    shorthand = "of"

    of: str
    max_gap_s: Annotated[float, Number(0.001, 10, SECONDS)] = field(default=1, name="max_gap")
    min_calls: Annotated[int, Number(1, 20, whole=True)] = 2


class Classifier(Section, frozen=True, kw_only=True):
    min_duration_s: Wait = field(default=0, name="min_duration")
    max_duration_s: _Length = field(default=60, name="max_duration")
    merge_gap_s: Wait = field(default=0, name="merge_gap")
    model: str
    threshold: Share | None = None
    overlap: Annotated[float, Number(0, 0.95, SHARE)] | None = None
    gate: str | None = None
    gate_audit: Share = 0.02
    range_filter: Switch = False
    range_threshold: Share = 0.03

    def problems(self) -> Iterator[Problem]:
        return _length_problems(self.min_duration_s, self.max_duration_s)

"""The card that a model carries: all that is needed to run it, and to judge whether to."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

CARD_VERSION = 1
USUAL_THRESHOLD = 0.5
EARTH_RADIUS_KM = 6371

Positive = Annotated[int, Meta(gt=0, lt=2**31)]
type Input = Literal["log_mel", "waveform", "birdnet"]
type Output = Literal["logits", "scores"]


class Features(Struct, frozen=True):
    """The frames that a model hears, and how many make its window. A waveform's are samples."""

    sample_rate_hz: Positive
    frame_size: Positive
    hop: Positive
    bands: Positive
    low_hz: float
    high_hz: float
    window_frames: Positive

    @classmethod
    def of_waveform(cls, rate_hz: int, samples: int, high_hz: float) -> Features:
        return cls(rate_hz, 1, 1, 1, 0, high_hz, samples)

    @property
    def window_s(self) -> float:
        return self.window_frames * self.hop / self.sample_rate_hz

    @property
    def hop_s(self) -> float:
        return self.hop / self.sample_rate_hz


class Label(Struct, frozen=True):
    label: str
    threshold: Annotated[float, Meta(ge=0, le=1)]
    common_name: str = ""
    scientific_name: str = ""


class Place(Struct, frozen=True):
    """Where the training audio was recorded."""

    name: str
    latitude: float
    longitude: float
    radius_km: float

    def distance_km(self, latitude: float, longitude: float) -> float:
        here, there = math.radians(self.latitude), math.radians(latitude)
        east = math.radians(longitude - self.longitude)
        cosine = math.sin(here) * math.sin(there) + math.cos(here) * math.cos(there) * math.cos(
            east
        )
        return EARTH_RADIUS_KM * math.acos(max(-1, min(1, cosine)))


class Card(Struct, frozen=True, kw_only=True):
    version: int = CARD_VERSION
    name: str
    note: str = ""
    place: Place | None = None
    licence: str = ""
    input: Input = "log_mel"
    features: Features
    output: Output = "logits"
    has_range_model: bool = False
    overlap: Annotated[float, Meta(ge=0, lt=1)] = 0
    training: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    labels: tuple[Label, ...]

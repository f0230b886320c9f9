"""Settings: what they may say, and how they are read."""

from bittern.config.reader import load_settings, parse_settings, preset_text, with_timezone
from bittern.config.schema import (
    AudioAction,
    Classifier,
    Condition,
    Detector,
    EnergyDetector,
    HilbertDetector,
    Rule,
    Settings,
    Station,
)
from bittern.config.values import parse_zone

__all__ = [
    "AudioAction",
    "Classifier",
    "Condition",
    "Detector",
    "EnergyDetector",
    "HilbertDetector",
    "Rule",
    "Settings",
    "Station",
    "load_settings",
    "parse_settings",
    "parse_zone",
    "preset_text",
    "with_timezone",
]

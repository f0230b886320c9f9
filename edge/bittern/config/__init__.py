"""Settings: what they may say, and how they are read."""

from bittern.config.field import AudioInput, Battery, Clock, Power, Storage, Window
from bittern.config.reader import load_settings, parse_settings, preset_text, with_timezone
from bittern.config.schema import (
    SCHEDULE,
    Action,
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
from bittern.config.values import TimeOfDay, parse_zone

__all__ = [
    "SCHEDULE",
    "Action",
    "AudioAction",
    "AudioInput",
    "Battery",
    "Classifier",
    "Clock",
    "Condition",
    "Detector",
    "EnergyDetector",
    "HilbertDetector",
    "Power",
    "Rule",
    "Settings",
    "Station",
    "Storage",
    "TimeOfDay",
    "Window",
    "load_settings",
    "parse_settings",
    "parse_zone",
    "preset_text",
    "with_timezone",
]

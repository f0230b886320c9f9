"""Settings: what they may say, and how they are read."""

from bittern.config.actions import (
    Action,
    AudioAction,
    CommandAction,
    GpioAction,
    PhotoAction,
    SendAction,
    Signal,
    VideoAction,
)
from bittern.config.field import AudioInput, Battery, Clock, Power, Storage, Window
from bittern.config.links import Camera, Link, LorawanLink, MqttLink, SerialLink, WebhookLink
from bittern.config.reader import (
    load_settings,
    parse_settings,
    preset_text,
    with_time_expansion,
    with_timezone,
)
from bittern.config.rules import Condition, Rule, Selector, Witness
from bittern.config.schema import SCHEDULE, Settings, Station
from bittern.config.sources import (
    Classifier,
    ClickDetector,
    Detector,
    EnergyDetector,
    Group,
    HilbertDetector,
    RegionDetector,
)
from bittern.config.values import TimeOfDay, parse_zone

__all__ = [
    "SCHEDULE",
    "Action",
    "AudioAction",
    "AudioInput",
    "Battery",
    "Camera",
    "Classifier",
    "ClickDetector",
    "Clock",
    "CommandAction",
    "Condition",
    "Detector",
    "EnergyDetector",
    "GpioAction",
    "Group",
    "HilbertDetector",
    "Link",
    "LorawanLink",
    "MqttLink",
    "PhotoAction",
    "Power",
    "RegionDetector",
    "Rule",
    "Selector",
    "SendAction",
    "SerialLink",
    "Settings",
    "Signal",
    "Station",
    "Storage",
    "TimeOfDay",
    "VideoAction",
    "WebhookLink",
    "Window",
    "Witness",
    "load_settings",
    "parse_settings",
    "parse_zone",
    "preset_text",
    "with_time_expansion",
    "with_timezone",
]

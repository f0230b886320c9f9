"""What capture needs of a microphone."""

from typing import NamedTuple, Protocol

from bittern.errors import BitternError
from bittern.events import Microphone, Samples


class MicrophoneError(BitternError):
    """It is not there, or has stopped working. It may come back."""


class UnfitMicrophoneError(MicrophoneError):
    """It is there, but cannot do what the settings ask."""


class OverrunError(Exception):
    """Samples were lost, and the device is ready to be read again."""


class Reading(NamedTuple):
    samples: Samples
    waiting_frames: int  # captured after these, and still to be read


class Device(Protocol):
    microphone: Microphone

    def read(self) -> Reading | None:
        """None if nothing came within a moment. A faulty driver may never return."""
        ...

    def close(self) -> None: ...

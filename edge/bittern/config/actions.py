"""What a trigger can do. docs/actions.md explains each."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import field

from bittern.config.section import Problem, Section, Switch
from bittern.config.values import SECONDS, Number

_Afterwards = Annotated[float, Number(0, 86400, SECONDS)]
_Moment = Annotated[float, Number(0.001, 86400, SECONDS)]


class _Action(Section, frozen=True, kw_only=True, tag_field="action"):
    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)


class AudioAction(_Action, frozen=True, kw_only=True, tag="audio"):
    before_s: Annotated[float, Number(0, 120, SECONDS)] = field(default=3, name="before")
    after_s: _Afterwards = field(default=3, name="after")
    max_length_s: Annotated[float, Number(1, 3600, SECONDS)] = field(default=60, name="max_length")
    format: Literal["wav", "flac"] = "wav"
    bits: Literal[16, 24] | None = None


class VideoAction(_Action, frozen=True, kw_only=True, tag="video"):
    before_s: Annotated[float, Number(0, 60, SECONDS)] = field(default=5, name="before")
    after_s: _Afterwards = field(default=10, name="after")
    # Any longer, and the camera's clock could drift visibly from the microphone's.
    max_length_s: Annotated[float, Number(1, 600, SECONDS)] = field(default=300, name="max_length")


class PhotoAction(_Action, frozen=True, kw_only=True, tag="photo"):
    after_s: Annotated[float, Number(0, 60, SECONDS)] = field(default=0, name="after")


class _Signal(_Action, frozen=True, kw_only=True):
    """An action on the world, which cannot be taken back."""

    confirmed: Switch = False


class GpioAction(_Signal, frozen=True, kw_only=True, tag="gpio"):
    shorthand = "pin"

    pin: Annotated[int, Number(0, 53, whole=True)]
    pulse_s: _Moment | None = field(default=None, name="pulse")
    hold_s: _Moment | None = field(default=None, name="hold")
    max_length_s: _Moment = field(default=600, name="max_length")
    active: Literal["high", "low"] = "high"

    def problems(self) -> Iterator[Problem]:
        if self.pulse_s and self.hold_s:
            yield (), "give either 'pulse' or 'hold', not both."
        if (self.hold_s or 0) > self.max_length_s:
            yield (), f"'hold' is longer than 'max_length', which is {self.max_length_s:g}s."


class CommandAction(_Signal, frozen=True, kw_only=True, tag="command"):
    shorthand = "run"

    run: tuple[str, ...]
    timeout_s: Annotated[float, Number(0.1, 3600, SECONDS)] = field(default=10, name="timeout")

    def problems(self) -> Iterator[Problem]:
        if not (self.run and self.run[0]):
            yield (), "'command' needs a program, as in [/usr/local/bin/flash, --twice]."


class SendAction(_Signal, frozen=True, kw_only=True, tag="send"):
    shorthand = "to"

    to: str


Signal = GpioAction | CommandAction | SendAction
Action = AudioAction | VideoAction | PhotoAction | Signal

"""The camera, and the links over which messages go. docs/actions.md explains them."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from msgspec import field

from bittern.config.secret import Secret, address, header_value
from bittern.config.section import Baud, Problem, Section, Switch
from bittern.config.values import SECONDS, Number

PI_CAMERA = "pi"
_BITS_PER_S = {"": 1} | {
    prefix + unit: scale
    for prefix, scale in [("k", 1e3), ("m", 1e6)]
    for unit in ("", "bit", "bit/s", "bps")
}


def _camera_source(text: str) -> Secret:
    if text.casefold() == PI_CAMERA:
        return Secret(PI_CAMERA, PI_CAMERA)
    if "://" in text:
        return address(text, ("rtsp", "rtsps"))
    if not text.startswith("/"):
        raise ValueError("is not pi, a device such as /dev/video0, or an rtsp:// address.")
    return Secret(text, text)


def _picture_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,3}[02468]) ?[xX\N{MULTIPLICATION SIGN}] ?(\d{1,3}[02468])", text)
    if not match or min(size := (int(match[1]), int(match[2]))) < 32:
        raise ValueError("is not an even width and height, such as 1280x720.")
    return size


class Camera(Section, frozen=True, kw_only=True):
    shorthand = "source"

    source: Annotated[Secret, _camera_source] | None = None
    ffmpeg_input: tuple[Annotated[Secret, Secret], ...] = ()
    size: Annotated[tuple[int, int], _picture_size] = (1280, 720)
    fps: Annotated[int, Number(1, 120, whole=True)] = 25
    bitrate: Annotated[int, Number(5e4, 2.5e7, _BITS_PER_S, whole=True)] = 3_000_000
    delay_s: Annotated[float, Number(0, 10, SECONDS)] = field(default=0, name="delay")

    def problems(self) -> Iterator[Problem]:
        if self.source and self.ffmpeg_input:
            yield (), "give either 'source' or 'ffmpeg_input', not both."


class _Link(Section, frozen=True, kw_only=True, tag_field="type"):
    heartbeat_s: Annotated[float, Number(1, 7 * 86400, SECONDS)] | None = field(
        default=None, name="heartbeat"
    )


class _StoredLink(_Link, frozen=True, kw_only=True):
    outbox: Annotated[int, Number(1, 200_000, whole=True)] = 50_000


class _NetworkLink(_StoredLink, frozen=True, kw_only=True):
    username: Annotated[Secret, Secret] | None = None
    password: Annotated[Secret, Secret] | None = None
    password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def problems(self) -> Iterator[Problem]:
        if self.password and self.password_file:
            yield (), "give either 'password' or 'password_file', not both."
        if (self.password or self.password_file) and not self.username:
            yield (), "a password needs a 'username'."
        if self.key_file and not self.cert_file:
            yield ("key_file",), "'key_file' needs a 'cert_file'."

    def _certificate_problems(self, url: Secret) -> Iterator[Problem]:
        scheme = str(url).partition(":")[0]
        if (self.ca_file or self.cert_file) and not scheme.endswith("s"):
            yield ("url",), f"certificates need an address that begins {scheme}s://."


class MqttLink(_NetworkLink, frozen=True, kw_only=True, tag="mqtt"):
    url: Annotated[Secret, partial(address, schemes=("mqtts", "mqtt"))]
    topic: str = "bittern"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self._certificate_problems(self.url)
        if not (re.fullmatch(r"[^#+]{1,200}", self.topic) and self.topic.isprintable()):
            yield ("topic",), "a topic has up to 200 characters, and no '#' or '+'."


class WebhookLink(_NetworkLink, frozen=True, kw_only=True, tag="webhook"):
    url: Annotated[Secret, partial(address, schemes=("https", "http"))]
    headers: dict[str, Annotated[Secret, header_value]] = field(default_factory=dict)
    token_file: str | None = None

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self._certificate_problems(self.url)
        if not all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in self.headers):
            yield ("headers",), "a header's name has only letters, digits and hyphens."


class SerialLink(_Link, frozen=True, kw_only=True, tag="serial"):
    port: str
    baud: Baud = 9600


class LorawanLink(_StoredLink, frozen=True, kw_only=True, tag="lorawan"):
    port: str
    baud: Baud = 115_200
    duty_cycle_percent: Annotated[float, Number(0.001, 100, {"%": 1})] = field(
        default=1, name="duty_cycle"
    )
    spreading_factor: Annotated[int, Number(7, 12, whole=True)] = 12
    fport: Annotated[int, Number(1, 223, whole=True)] = 2
    acknowledged: Switch = False


Link = MqttLink | WebhookLink | SerialLink | LorawanLink

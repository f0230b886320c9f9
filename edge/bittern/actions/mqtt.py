"""MQTT 5, which unlike its forerunners says when a broker has turned a message down."""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from bittern.actions.messages import Message, Report
from bittern.actions.transport import (
    TIMEOUT_S,
    LinkError,
    RefusedError,
    Transport,
    login,
    tls_context,
)
from bittern.config import MqttLink

_KEEP_ALIVE_S = 300  # longer than a courier leaves it idle, so it never needs a ping
_LONGEST_LEVEL = 200


def topic_level(text: str) -> str:
    """Percent-encodes what would part a topic, match others, or be refused by a broker."""

    def encoded(character: str) -> str:
        if character.isprintable() and not re.match(r"[/#+$%]", character):
            return character
        return "".join(f"%{byte:02X}" for byte in character.encode())

    return "".join(map(encoded, text[:_LONGEST_LEVEL]))


class Mqtt(Transport):
    def __init__(self, link: MqttLink, folder: Path) -> None:
        self._link, self._folder = link, folder
        self._client: Client | None = None
        self._answer: ReasonCode | None = None

    def open(self) -> str:
        if not self._client:
            url = urlsplit(self._link.url.value)
            client = self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
            client.on_connect = client.on_publish = self._take_answer
            client.connect_timeout = TIMEOUT_S
            if url.scheme == "mqtts":
                client.tls_set_context(tls_context(self._link, self._folder))
            if user := login(self._link, self._folder):
                client.username_pw_set(*user)
            port = url.port or (8883 if url.scheme == "mqtts" else 1883)
            self._ask(lambda: client.connect(str(url.hostname), port, _KEEP_ALIVE_S))
        return f"logged in at {self._link.url}"

    def send(self, messages: Sequence[Message]) -> None:
        self.open()
        client, (message,) = self._client, messages
        assert client
        is_report = isinstance(message, Report)
        levels = [message.station or "station", "status"]
        if isinstance(message, Report):
            levels[1:] = "detections", message.label or message.source
        topic = "/".join([self._link.topic.rstrip("/"), *map(topic_level, levels)])
        body = msgspec.json.encode(message)
        self._ask(lambda: client.publish(topic, body, qos=1, retain=not is_report), RefusedError)

    def close(self) -> None:
        client, self._client = self._client, None
        if client and (connection := client.socket()):
            client.disconnect()
            connection.close()

    def _take_answer(self, *arguments: Any) -> None:
        self._answer = arguments[3]

    def _ask(self, request: Callable[[], object], refusal: type[LinkError] = LinkError) -> None:
        assert self._client
        self._answer, give_up_s = None, time.monotonic() + TIMEOUT_S
        request()
        while (answer := self._answer) is None:
            if self._client.loop(1) and self._answer is None:
                raise LinkError("the broker closed the connection")
            if time.monotonic() > give_up_s:
                raise TimeoutError
        if answer.is_failure:
            raise refusal(f"the broker says '{answer}'")

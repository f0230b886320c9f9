"""An HTTP POST for each message. It follows no redirect, which could lead a password elsewhere."""

import base64
import http.client
import string
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec

from bittern import __version__
from bittern.actions.messages import Message
from bittern.actions.transport import (
    TIMEOUT_S,
    LinkError,
    RefusedError,
    Transport,
    login,
    tls_context,
)
from bittern.config import WebhookLink
from bittern.config.secret import reveal

_BLAMES_THE_MESSAGE = (400, 409, 413, 422)
_LONGEST_ANSWER_BYTES = 65_536


class Webhook(Transport):
    def __init__(self, link: WebhookLink, folder: Path) -> None:
        self._link, self._folder, self._url = link, folder, urlsplit(link.url.value)
        self._connection: http.client.HTTPConnection | None = None

    def open(self) -> str:
        self._headers()
        self._connected()
        return f"reached {self._link.url}"

    def send(self, messages: Sequence[Message]) -> None:
        (message,), url = messages, self._url
        target = quote(f"{url.path or '/'}{'?' * bool(url.query)}{url.query}", string.punctuation)
        headers = self._headers() | {"Idempotency-Key": message.id}
        connection = self._connected()
        try:
            connection.request("POST", target, msgspec.json.encode(message), headers)
            answer = connection.getresponse()
            answer.read(_LONGEST_ANSWER_BYTES)
        except http.client.HTTPException, ValueError:  # whose text could hold a header
            raise LinkError("the exchange broke off") from None
        if not answer.isclosed():
            self.close()
        if answer.status in _BLAMES_THE_MESSAGE:
            raise RefusedError(f"the server answers {answer.status}")
        if not 200 <= answer.status < 300:
            raise LinkError(f"the server answers {answer.status}")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connected(self) -> http.client.HTTPConnection:
        if not self._connection:
            server = self._url.netloc.rpartition("@")[2]
            if self._url.scheme == "https":
                tls = tls_context(self._link, self._folder)
                self._connection = http.client.HTTPSConnection(
                    server, timeout=TIMEOUT_S, context=tls
                )
            else:
                self._connection = http.client.HTTPConnection(server, timeout=TIMEOUT_S)
            self._connection.connect()
        return self._connection

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "User-Agent": f"bittern/{__version__}"}
        if token := reveal(None, self._link.token_file, self._folder):
            headers["Authorization"] = f"Bearer {token}"
        elif user := login(self._link, self._folder):
            headers["Authorization"] = f"Basic {base64.b64encode(':'.join(user).encode()).decode()}"
        return headers | {name.title(): each.value for name, each in self._link.headers.items()}

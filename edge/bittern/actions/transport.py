"""What every kind of link offers its courier."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bittern.actions.messages import Message
from bittern.config import MqttLink, WebhookLink
from bittern.config.secret import reveal
from bittern.errors import BitternError

TIMEOUT_S = 15


class LinkError(BitternError):
    """The end of a sentence, which holds no secret and is the same for the same fault."""


class RefusedError(LinkError):
    """The receiver works, but does not take this kind of message."""


class NotYetError(LinkError):
    """The link has used its turn to get ready. Nothing is wrong."""


class Transport(ABC):
    """Its methods may block, and may raise LinkError or OSError."""

    #: It sends all that wait with one label as one message, which also gives the station's health.
    summarises = False
    #: It is a port, which is kept open so that its loss is noticed before it is needed.
    stays_open = False

    @abstractmethod
    def open(self) -> str:
        """Makes sure that it is ready, and says what it has reached."""

    @abstractmethod
    def send(self, messages: Sequence[Message]) -> None:
        """Returns once they are delivered. There is one, unless it summarises."""

    @abstractmethod
    def close(self) -> None: ...

    def rest_s(self) -> float:
        """How long it must keep silent."""
        return 0


def explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, BitternError):
        return str(error).rstrip(".")
    reason = getattr(error, "reason", None) or getattr(error, "strerror", None)
    return str(reason or type(error).__name__).lower().replace("_", " ")


def tls_context(link: MqttLink | WebhookLink, folder: Path) -> ssl.SSLContext:
    ca, certificate, key = (
        name and folder / name for name in (link.ca_file, link.cert_file, link.key_file)
    )
    try:
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            context.load_cert_chain(certificate, key, password="")  # or it would ask for one
    except OSError as error:
        raise LinkError(f"its certificate files cannot be read ({explain(error)})") from None
    return context


def login(link: MqttLink | WebhookLink, folder: Path) -> tuple[str, str] | None:
    """A user's name and password, from the link's own keys or else its address."""
    if link.username:
        return link.username.value, reveal(link.password, link.password_file, folder) or ""
    url = urlsplit(link.url.value)
    return (unquote(url.username), unquote(url.password or "")) if url.username else None

"""Passwords and addresses, in a form that cannot reach the log or a message by accident."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from bittern.errors import BitternError

HIDDEN = "(hidden)"


class Secret:
    """Not a `str`, so that whatever prints or encodes it gets only the part that may be shown."""

    def __init__(self, value: str, shown: str = HIDDEN) -> None:
        self.value, self._shown = value, shown

    def __repr__(self) -> str:
        return self._shown

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.value == self.value

    def __hash__(self) -> int:
        return hash(self.value)


def header_value(text: str) -> Secret:
    if not (text.isascii() and text.isprintable()):
        raise ValueError("may hold only plain letters, digits and punctuation.")
    return Secret(text)


def address(text: str, schemes: Sequence[str]) -> Secret:
    """Only its server is shown: many services put a key in the path or the query."""
    example = " or ".join(f"{scheme}://example.org" for scheme in schemes)
    try:
        parts = urlsplit(text)
        host, _ = (parts.hostname or "").encode("idna"), parts.port
        # An '@' further on means that a password's '/', '?' or '#' has cut the server short.
        is_cut = text.count("@") > parts.netloc.count("@") and ":" in parts.netloc
    except ValueError:
        host, is_cut = b"", True
    if is_cut and "@" in text:
        raise ValueError("has a '/', '?', '#' or '@' that must be written %2F, %3F, %23 or %40.")
    if not host or parts.scheme not in schemes or " " in text or not text.isprintable():
        raise ValueError(f"is not an address such as {example}.")
    return Secret(text, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")


def reveal(secret: Secret | None, file: str | None, folder: Path) -> str | None:
    """A secret that the settings give, or else keep in a file."""
    if not file:
        return secret.value if secret else None
    try:
        return (folder / file).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise BitternError(f"{file} cannot be read: {error.strerror}.") from error

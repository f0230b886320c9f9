"""Tells systemd how the station is."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    """Does nothing outside systemd, and never waits."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        abstract = address.startswith("@")
        message = "\n".join(line.replace("\n", " ") for line in assignments).encode(
            errors="replace"
        )
        link.sendto(message, socket.MSG_DONTWAIT, f"\0{address[1:]}" if abstract else address)

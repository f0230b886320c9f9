"""Runs the page's server, as a process that gives way to the recorder in everything."""

import logging
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from waitress.server import create_server

from bittern.errors import BitternError
from bittern_tools import console
from bittern_tools.review.app import make_app
from bittern_tools.review.guard import is_loopback
from bittern_tools.review.survey import Survey

SHORTEST_TOKEN = 12
_LARGEST_REQUEST_BYTES = 16_384


def _give_way() -> None:
    os.nice(10)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
        raise BitternError(f"Cannot listen at {host}, port {port}: {reason}.") from None


def serve_folders(folders: list[Path], host: str, port: int, token: str | None) -> None:
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise BitternError(f"A token needs {SHORTEST_TOKEN} characters or more.")
    _give_way()
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        made_up = None if token or is_loopback(address) else secrets.token_urlsafe(16)
        app = make_app(Survey(folders), token or made_up)
        logging.getLogger("waitress").setLevel(logging.ERROR)
        server = create_server(
            app, sockets=[listener], ident="Bittern", max_request_body_size=_LARGEST_REQUEST_BYTES
        )
        name = socket.gethostname() if address in ("0.0.0.0", "::") else address
        url = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
        console.say(f"{url}?token={quote(made_up)}" if made_up else url)
        console.note("Open that in a browser. Ctrl-C stops the server.")
        server.run()

"""Who may use the page: this machine alone, or whoever has the token. Other sites never may."""

import hashlib
import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as AnyResponse

_MONTH_S = 30 * 86_400
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ASK_FOR_THE_TOKEN = """<!doctype html>
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Bittern</title>
<form action="/"><label>Token <input name="token" type="password" autofocus></label>
<button>Open</button></form>
"""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _digest(token: str) -> str:
    return hashlib.sha256(os.fsencode(token)).hexdigest()


def guard(app: Flask, token: str | None) -> None:
    expected = _digest(token or "")
    # Browsers share cookies among a host's ports, and two servers must not sign each other out.
    cookie = f"bittern-{_digest(expected)[:8]}"

    def admit() -> AnyResponse | None:
        if not token:
            # Another site can point its own name at this machine, but cannot change the name sent.
            if not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
                abort(403, "Open this page as localhost, or serve it with a token.")
            return None
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.path == "/" and hmac.compare_digest(
            _digest(request.args.get("token", "")), expected
        ):
            response = redirect("/")  # which takes the token out of the address bar
            response.set_cookie(cookie, expected, _MONTH_S, httponly=True, samesite="Lax")
            return response
        shown = [_digest(bearer), request.cookies.get(cookie, "")]
        if any(hmac.compare_digest(each.encode(), expected.encode()) for each in shown):
            return None
        return Response(_ASK_FOR_THE_TOKEN, 401, {"WWW-Authenticate": "Bearer"})

    def refuse_other_sites() -> None:
        """They cannot send JSON without asking first, and nothing here says yes."""
        if request.method in ("GET", "HEAD"):
            return
        is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        origin = request.headers.get("Origin", f"//{request.host}")
        if not (is_ours and origin.partition("//")[2] == request.host and request.is_json):
            abort(403, "Verdicts are taken only from this page, as JSON.")

    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    app.before_request(admit)
    app.before_request(refuse_other_sites)
    app.after_request(add_headers)

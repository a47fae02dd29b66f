"""Stands before every route: other sites' pages stay out, and so does anyone without the password."""

from __future__ import annotations

import base64
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, *, local: bool, auth: str | None) -> None:
        self._app = app
        self._local = local
        self._authorization = auth and b"Basic " + base64.b64encode(auth.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            # Another site can point a name of its own at 127.0.0.1, but it cannot change the Host that is sent.
            renamed = self._local and not is_loopback(urlsplit(f"//{host}").hostname or "")
            foreign = renamed or (origin is not None and urlsplit(origin).netloc != host)
        except ValueError:
            foreign = True
        if foreign:
            return PlainTextResponse("Requests from other sites are refused.", 403)
        given = headers.get("authorization", "").encode("latin-1")
        if self._authorization and not secrets.compare_digest(given, self._authorization):
            return PlainTextResponse("Sign in.", 401, {"WWW-Authenticate": 'Basic realm="Playground", charset="UTF-8"'})
        return None

"""Stands before every route: other sites' pages stay out, and so does anyone without the password."""

from __future__ import annotations

import base64
import ipaddress
import math
import secrets
import socket
from collections import OrderedDict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from playground.api.errors import HttpError, error_response

_SIGN_IN = {"WWW-Authenticate": 'Basic realm="Playground", charset="UTF-8"'}
# What Docker and Podman call the machine that they run on. No site can own a name under .internal.
_CONTAINER_HOSTS = ("host.docker.internal", "host.containers.internal")
_API_PATHS = ("/v1/", "/api/v1/")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_POLICY_VIOLATION = 1008
FREE_GUESSES = 20  # a class behind one address makes a few typing mistakes
PAUSE = 3  # seconds for each guess after those
_ADDRESSES = 10_000


@dataclass
class _Record:
    paid_until: float = 0.0  # each guess adds a pause to this
    tried: deque[int] = field(default_factory=lambda: deque(maxlen=FREE_GUESSES))


class PasswordGuesses:
    """While an address has to wait, even the right password must be refused, or the refusal would be the answer."""

    def __init__(self) -> None:
        self._records: OrderedDict[str, _Record] = OrderedDict()

    def wait(self, address: str) -> float:
        """The seconds until this address may try a password."""
        record = self._records.get(_network(address))
        return max(0.0, record.paid_until - monotonic() - (FREE_GUESSES - 1) * PAUSE) if record else 0.0

    def note_wrong(self, address: str, guess: bytes) -> None:
        """A program that repeats one wrong key learns nothing, and so does not hold up its neighbours."""
        network = _network(address)
        record = self._records[network] = self._records.pop(network, _Record())
        if hash(guess) not in record.tried:
            record.tried.append(hash(guess))
            record.paid_until = max(record.paid_until, monotonic()) + PAUSE
        if len(self._records) > _ADDRESSES:
            self._records.popitem(last=False)


def _network(address: str) -> str:
    """One IPv6 host can use any address of its /64."""
    with suppress(ValueError):
        six = ipaddress.IPv6Address(address)
        return str(six.ipv4_mapped or ipaddress.IPv6Network((int(six), 64), strict=False))
    return address


def is_loopback(host: str) -> bool:
    """True for `localhost` and loopback IP addresses. Other names are not looked up."""
    address = _address(host)
    return host == "localhost" or bool(address and address.is_loopback)


class AccessControl:
    """Middleware that refuses a foreign Host, another site's page, and a missing or wrong password, in that order."""

    def __init__(self, app: ASGIApp, *, local: bool, auth: str | None, hosts: Sequence[str] = ()) -> None:
        """`auth` is USER:PASSWORD. A `local` server answers to loopback names only, and a shared one to `hosts` too.

        On either, the API also answers to a container's name for this machine.
        """
        self._app = app
        self._local = local
        own = socket.gethostname()
        self._hosts = {name.lower() for name in ("localhost", own, f"{own}.local", *hosts)}
        self._guesses = PasswordGuesses()
        self._credentials: list[bytes] = []
        if auth:  # an OpenAI client can send nothing but a bearer key
            pair = auth.encode()
            keys = [b"bearer " + key for key in (pair, pair.partition(b":")[2])]
            self._credentials = [b"basic " + base64.b64encode(pair), *keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose(_POLICY_VIOLATION)(scope, receive, send)
        else:
            await error_response(refusal)(scope, receive, send)

    def _refusal(self, scope: Scope) -> HttpError | None:
        headers = Headers(scope=scope)
        if not self._is_own(headers.get("host", ""), scope["path"]):
            remedy = "Use its IP address, or have the operator start it with --allow-host NAME."
            return HttpError(403, "foreign_host", f"Host: this server does not accept that host name. {remedy}")
        if self._local and any(name in headers for name in _PROXY_HEADERS):  # it would pass for the owner
            remedy = "Have the operator start it with --allow-host NAME, which makes it a shared server."
            return HttpError(403, "foreign_host", f"Host: this server is private, and a proxy sent this. {remedy}")
        if _from_another_site(headers, scope.get("method")):
            return HttpError(
                403,
                "foreign_origin",
                "Origin: requests from another site's page are refused. Call the API from a program instead.",
            )
        return self._password_refusal(headers, (scope.get("client") or [""])[0]) if self._credentials else None

    def _password_refusal(self, headers: Headers, address: str) -> HttpError | None:
        if sent := headers.get("authorization", "").encode("latin-1"):
            if seconds := math.ceil(self._guesses.wait(address)):
                message = f"Authorization: too many wrong passwords came from your address. Try again in {seconds} s."
                return HttpError(429, "too_many_guesses", message, headers={"Retry-After": str(seconds)})
            scheme, _, secret = sent.partition(b" ")
            given = scheme.lower() + b" " + secret.strip()
            if any(secrets.compare_digest(given, each) for each in self._credentials):
                return None
            self._guesses.note_wrong(address, given)
        message = "Authorization: the password is missing or wrong. Sign in, or give the password as the API key."
        return HttpError(401, "invalid_api_key", message, headers=_SIGN_IN)

    def _is_own(self, host: str, path: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot change the Host that is sent."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if name in _CONTAINER_HOSTS and path.startswith(_API_PATHS):
            return True
        return is_loopback(name) if self._local else name in self._hosts or _address(name) is not None


def _from_another_site(headers: Headers, method: str | None) -> bool:
    if "origin" in headers and headers["origin"].partition("://")[2].lower() != headers["host"].lower():
        return True
    # Images, scripts and frames send no Origin. A link that someone follows is the one thing that may come from afar.
    navigates = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
    followed = navigates and headers.get("sec-fetch-dest", "document") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None

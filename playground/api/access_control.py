"""Stands before every route: other sites' pages stay out, and so does anyone without the password."""

import base64
import ipaddress
import math
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from playground.api.errors import HttpError, error_response
from playground.api.password_guesses import PasswordGuesses
from playground.errors import PlaygroundError
from playground.preset.naming import quote

_SIGN_IN = {"WWW-Authenticate": 'Basic realm="Playground", charset="UTF-8"'}
# What Docker and Podman call the machine that they run on. No site can own a name under .internal.
_CONTAINER_HOSTS = ("host.docker.internal", "host.containers.internal")
_API_PATHS = ("/v1/", "/api/v1/")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_POLICY_VIOLATION = 1008
_ORIGIN = re.compile(r"null|https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?")
_STARTED = "/gradio_api/startup-events"  # Gradio's `launch` calls it with no password; after that it does nothing
_FORM_BYTES = 4096
_NO_FRAME = "Logit Playground may not be shown inside this site. Its operator can allow that with --allow-origin."
_FORM = """<!doctype html>
<title>Logit Playground</title><form method="post" action="/login" style="font: 16px system-ui">
<p>Logit Playground needs its password. The one given so far is missing or wrong.
<p><label>User <input name="username"></label> <label>Password <input name="password" type="password"></label>
<button>Sign in</button></form>"""


@dataclass
class Access:
    """Who may use a server. A `local` one is its owner's alone, and answers to loopback names only.

    `auth` is USER:PASSWORD. `hosts` are a shared server's names, and `origins` the sites that may frame and call it.
    """

    local: bool = True
    auth: str | None = None
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()
    public_url: str = ""  # a tunnel's or a Space's
    # The page's address with `?key=` may be framed anywhere and signs in, as a notebook's origin is not known.
    key: str = field(default_factory=secrets.token_urlsafe)

    def __post_init__(self) -> None:
        if self.auth is not None and not all(self.auth.partition(":")):
            raise PlaygroundError("--auth: write it as USER:PASSWORD.")
        if any("/" in name or (":" in name and not _address(name)) for name in self.hosts):
            raise PlaygroundError("--allow-host: give the bare name, such as play.example.org, with no scheme or port.")
        self.origins = list(map(_as_sent, self.origins))
        for origin in (each for each in self.origins if not _ORIGIN.fullmatch(each)):
            remedy = "Give a scheme and a host with no path, such as https://school.example.org, or null for a file."
            raise PlaygroundError(f"--allow-origin: {quote(origin)} is not one site. {remedy}")
        if "null" in self.origins and not self.auth:
            raise PlaygroundError("--allow-origin: any site can pose as null, so it needs a password. Add --auth.")


def is_loopback(host: str) -> bool:
    """True for `localhost` and loopback IP addresses. Other names are not looked up."""
    address = _address(host)
    return host == "localhost" or bool(address and address.is_loopback)


class AccessControl:
    """Middleware that refuses a foreign Host, another site's page, and a missing or wrong password, in that order."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        own = socket.gethostname()
        self._hosts = {name.lower() for name in ("localhost", own, f"{own}.local", *access.hosts)}
        self._guesses = PasswordGuesses()
        self._cookie = f"playground-{secrets.token_hex(4)}"  # servers on one host share their cookies
        self._credentials: list[bytes] = []
        if access.auth:  # an OpenAI client can send nothing but a bearer key
            pair = access.auth.encode()
            keys = [b"bearer " + key for key in (pair, pair.partition(b":")[2])]
            self._credentials = [b"basic " + base64.b64encode(pair), *keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == _STARTED:
            await self._app(scope, receive, send)
            return
        asking, answer = HTTPConnection(scope), self._app
        has_key = scope["path"] == "/" and self._is_key(asking.query_params.get("key", ""))
        signs_in = (scope.get("method"), scope["path"]) == ("POST", "/login")  # as gradio_client does
        try:
            self._check_host(asking)
            if not has_key:
                self._check_site(asking)
                self._check_password(asking, await _form_login(Request(scope, receive)) if signs_in else None)
        except HttpError as refusal:
            answer = _refusing(refusal, asking)
            has_key = signs_in = False

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if (has_key or signs_in) and self._credentials:  # a frame gets only a partitioned one
                    flags = "Path=/; HttpOnly; Secure; SameSite=None; Partitioned"
                    headers.append("Set-Cookie", f"{self._cookie}={self._access.key}; {flags}")
                if answer is self._app and not has_key:  # over plain HTTP, a browser does not say that it is framing
                    sites = ("file:" if each == "null" else each for each in self._access.origins)
                    headers["Content-Security-Policy"] = " ".join(["frame-ancestors 'self'", *sites])
            await send(message)

        signed_in = RedirectResponse("/", 303) if _is_person(asking) else Response()
        await (signed_in if signs_in else answer)(scope, receive, with_headers)

    def _check_host(self, asking: HTTPConnection) -> None:
        if not self._is_own(asking.headers.get("host", ""), asking.scope["path"]):
            remedy = "Use its IP address, or have the operator start it with --allow-host NAME."
            raise HttpError(403, "foreign_host", f"Host: this server does not accept that host name. {remedy}")
        if self._access.local and any(name in asking.headers for name in _PROXY_HEADERS):  # it would pass for the owner
            remedy = "Have the operator start it with --allow-host NAME, which makes it a shared server."
            raise HttpError(403, "foreign_host", f"Host: this server is private, and a proxy sent this. {remedy}")

    def _is_own(self, host: str, path: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot change the Host that is sent."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if name in _CONTAINER_HOSTS and path.startswith(_API_PATHS):
            return True
        if self._access.local:
            return is_loopback(name)
        return name in {*self._hosts, urlsplit(self._access.public_url).hostname} or _address(name) is not None

    def _check_site(self, asking: HTTPConnection) -> None:
        headers, allowed = asking.headers, self._access.origins
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if origin := headers.get("origin", "").lower():
            if origin in allowed or (origin.partition("://")[2] == headers["host"].lower() and not is_foreign):
                return
        elif not is_foreign:
            return
        elif asking.scope.get("method") == "GET" and headers.get("sec-fetch-mode") == "navigate":
            # A link may come from anywhere. A site that hides its name from us is left to `frame-ancestors`.
            site = "/".join(headers.get("referer", "").split("/")[:3])
            if not _is_frame(headers) or (site in allowed if site else allowed):
                return
            raise HttpError(403, "foreign_origin", _NO_FRAME)
        remedy = "Call the API from a program, or have the operator start it with --allow-origin."
        raise HttpError(403, "foreign_origin", f"Origin: requests from another site's page are refused. {remedy}")

    def _check_password(self, asking: HTTPConnection, sent: bytes | None) -> None:
        # Any site can pose as null, so it may not use a password that the browser remembers.
        is_anyone = asking.headers.get("origin") == "null"
        remembered = sent is None and not is_anyone and self._is_key(asking.cookies.get(self._cookie, ""))
        if remembered or not self._credentials:
            return
        address = asking.client.host if asking.client else ""
        if sent := sent or asking.headers.get("authorization", "").encode("latin-1"):
            if seconds := math.ceil(self._guesses.wait(address)):
                message = f"Authorization: too many wrong passwords came from your address. Try again in {seconds} s."
                raise HttpError(429, "too_many_guesses", message, headers={"Retry-After": str(seconds)})
            scheme, _, secret = sent.partition(b" ")
            given = scheme.lower() + b" " + secret.strip()
            if any(secrets.compare_digest(given, each) for each in self._credentials[is_anyone:]):
                return
            self._guesses.note_wrong(address, given)
        message = "Authorization: the password is missing or wrong. Sign in, or give the password as the API key."
        raise HttpError(401, "invalid_api_key", message, headers=_SIGN_IN)

    def _is_key(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._access.key.encode())


async def _form_login(request: Request) -> bytes:
    """A form's user name and password, as the header that would carry them."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _FORM_BYTES:
            raise HttpError(413, "body_too_large", f"body: it is over the limit of {_FORM_BYTES >> 10} kB. Send less.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    return b"basic " + base64.b64encode(f"{form.get('username')}:{form.get('password')}".encode())


def _refusing(refusal: HttpError, asking: HTTPConnection) -> ASGIApp:
    if asking.scope["type"] == "websocket":
        return WebSocketClose(_POLICY_VIOLATION)
    if _is_person(asking) and refusal.status == 401:  # in a frame, a browser may not ask for the password itself
        return HTMLResponse(_FORM, refusal.status, refusal.headers)
    if _is_person(asking):
        return PlainTextResponse(str(refusal), refusal.status, refusal.headers)
    return error_response(refusal)


def _is_person(asking: HTTPConnection) -> bool:
    return "text/html" in asking.headers.get("accept", "")


def _is_frame(headers: Headers) -> bool:
    return headers.get("sec-fetch-dest", "document") != "document"


def _as_sent(origin: str) -> str:
    """A browser leaves out the scheme's usual port."""
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin.strip().lower().removesuffix("/"))


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None

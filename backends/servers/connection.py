"""JSON over HTTP, with time-outs, a few retries and a key that appears in no message."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import httpx

from backends.errors import PlaygroundError, first_line

KEY_VARIABLE = "LOGIT_PLAYGROUND_API_KEY"
TIMEOUT = 300  # seconds for one answer; a long prompt on a large model takes minutes
_CONNECT_TIMEOUT = 5
_PAUSES = (0.25, 1.0, 2.0)  # seconds before each retry
_PASSING = (429, 502, 503, 504)


class RefusedError(PlaygroundError):
    """The server answered with an error of its own."""


class Connection:
    """An HTTP client for one server. Its failures are raised as `PlaygroundError`."""

    def __init__(self, address: str, timeout: int | None, key: str | None = None) -> None:
        """Without a `key`, that of the environment is sent."""
        url = _checked(address)
        self.address = str(url).rstrip("/").removesuffix("/v1")
        self._timeout = timeout or TIMEOUT
        self._key = (os.environ.get(KEY_VARIABLE, "") if key is None else key).strip()
        if not re.fullmatch(r"[ -~]*", self._key):
            raise PlaygroundError(
                f"{KEY_VARIABLE if key is None else 'api_key'}: it contains characters that an HTTP header does not "
                "allow. Set it to just the key."
            )
        self._url = cache(httpx.URL)  # parsing it again for each token would be a tenth of our work
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(self._timeout, connect=_CONNECT_TIMEOUT),
            trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),  # a proxy cannot reach this machine's own
        )

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Posts `body`, or gets without one. No request changes anything but a cache, so each may be repeated."""
        if self._client.is_closed:
            raise PlaygroundError(f"model: {self.address} has been closed. Load it again.")
        for pause in (*_PAUSES, 0):
            try:
                response = self._client.request(
                    "GET" if body is None else "POST", self._url(self.address + path), json=body
                )
            except httpx.ReadTimeout:  # it is still at work, so asking again would only add to that
                raise self.failure(f"gave no answer in {self._timeout} s. Check it, or raise timeout.") from None
            except httpx.HTTPError as error:
                cause = first_line(error)
            else:
                if response.status_code not in _PASSING:
                    return self._read(path, response)
                cause = self._complaint(response)
            time.sleep(pause)
        raise self.failure(f"cannot be reached ({cause}). Check that it is running and has loaded its model.")

    def model_card(self) -> Any:
        return self.call("/v1/models")["data"][0]

    @contextmanager
    def understood(self) -> Iterator[None]:
        """For code that reads the answers as if they had the shape that it expects."""
        try:
            yield
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise self.failure(
                "gave an answer that was not understood. Use a recent llama-server or vLLM that serves one model."
            ) from error

    def failure(self, what: str, kind: type[PlaygroundError] = PlaygroundError) -> PlaygroundError:
        return kind(f"model: the server at {self.address} {what}")

    def close(self) -> None:
        self._client.close()

    def _read(self, path: str, response: httpx.Response) -> Any:
        if response.status_code in (401, 403):
            if self._key:
                raise self.failure(f"refused the API key. Set {KEY_VARIABLE}, or api_key in Python, to its key.")
            raise self.failure(f"wants an API key. Set {KEY_VARIABLE} to its key, and name the server with --model.")
        if not response.is_success:
            cause = self._complaint(response)
            raise self.failure(f"refused {path} ({cause}). Check the address and the server's log.", RefusedError)
        try:
            return response.json()
        except ValueError:
            raise self.failure(f"did not answer {path} with JSON. Give the address of llama-server or vLLM.") from None

    def _complaint(self, response: httpx.Response) -> str:
        try:
            body = response.json()
            said = str(body.get("error", body)["message"])
        except (ValueError, AttributeError, KeyError, TypeError):
            said = response.reason_phrase
        return f"HTTP {response.status_code}, {(said.replace(self._key, '…') if self._key else said)[:300]}"


def origin_of(name: str) -> tuple[str, str, int | None] | None:
    """The scheme, host and port of a server's address. None for any other model's name."""
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(name.strip())).scheme in ("http", "https"):
            return url.scheme, url.host, url.port
    return None


def _checked(address: str) -> httpx.URL:
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or (url.port or 0) > 65535:
        raise PlaygroundError("model: that is not a server's address. Write it as http://host:port.")
    if url.userinfo or url.query or url.fragment:  # a model's name goes into every result
        raise PlaygroundError(f"model: give just http://host:port. A password or key belongs in {KEY_VARIABLE}.")
    return url

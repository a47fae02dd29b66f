"""Puts a script before Gradio's own. Its `head` option adds one only once the page has started."""

from __future__ import annotations

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEAD = b"<head>"
_SCRIPT = b'<script src="page/static/head.js"></script>'


class HeadScript:
    """Middleware that makes static/head.js the first script in the page's HTML."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope["path"]) != ("GET", "/"):
            return await self._app(scope, receive, send)

        async def edited(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif "body" in message:
                message["body"] = message["body"].replace(_HEAD, _HEAD + _SCRIPT, 1)
            await send(message)

        del MutableHeaders(scope=scope)["accept-encoding"]
        return await self._app(scope, receive, edited)

"""Narrows what can be sent to the page.

Gradio brings routes that read, store and fetch files, and it fetches any URL that an event's data describes as a file.
The page uses none of that: its one Gradio event loads a model by name.
"""

from __future__ import annotations

import json
import re

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.api.errors import HttpError, error_response
from playground.errors import PlaygroundError

MAX_EVENT = 16 * 1024  # bytes
_READ = re.compile(
    r"/(config|theme\.css|favicon\.ico|manifest\.json|robots\.txt|(assets|static|svelte)/.*"
    r"|gradio_api/(info|app_id|startup-events|queue/data|heartbeat/[\w-]+))?/?"
)


class GradioAllowlist:
    """Middleware that lets through only what the page asks of Gradio. It reads whole bodies, so limit their size."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = await self._admit(Request(scope, receive))
            except ClientDisconnect:
                return None
            except PlaygroundError as error:
                return await error_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _admit(self, request: Request) -> Receive:
        path = request.scope["path"]
        if request.method in ("GET", "HEAD") and _READ.fullmatch(path) and "deep_link" not in request.query_params:
            return request.receive
        if request.method != "POST" or path != "/gradio_api/queue/join":
            raise HttpError(404, "route_not_found", "There is no such route. /openapi.json lists those of the API.")
        body = await request.body()
        if not _holds_only_text(body):
            raise PlaygroundError("data: the page's events take only text. Reload the page.")
        unread = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await request.receive()

        return again


def _holds_only_text(body: bytes) -> bool:
    try:
        event = json.loads(body)
    except (ValueError, RecursionError):
        return False
    data = event.get("data") if isinstance(event, dict) else None
    return isinstance(data, list) and all(isinstance(item, str | None) for item in data)

"""Narrows what can be asked of Gradio.

It brings routes that read, store and fetch files. The page uses none of them, and has no Gradio events.
"""

from __future__ import annotations

import re

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from playground.api.errors import HttpError, error_response

_READ = re.compile(
    r"/(config|theme\.css|favicon\.ico|manifest\.json|robots\.txt|(assets|static|svelte)/.*"
    r"|gradio_api/(info|app_id|startup-events|heartbeat/[\w-]+))?/?"
)


class GradioAllowlist:
    """Middleware that lets through only the requests with which the page loads."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _loads_the_page(Request(scope)):
            error = HttpError(404, "route_not_found", "There is no such route. /openapi.json lists those of the API.")
            return await error_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)


def _loads_the_page(request: Request) -> bool:
    known = _READ.fullmatch(request.scope["path"])
    return request.method in ("GET", "HEAD") and bool(known) and "deep_link" not in request.query_params

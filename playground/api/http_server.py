"""The HTTP server, which answers its open requests before it stops."""

from __future__ import annotations

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.api.errors import error_response
from playground.serving.shutdown import Shutdown, shutting_down

_LAST_WRITES = 1  # seconds for the clients to read their errors
_LAST_STEPS = 5  # seconds for the runs to reach their next token


class HttpServer(uvicorn.Server):
    """uvicorn's, but on Ctrl-C or SIGTERM each open request ends with the error `shutting_down`."""

    def __init__(self, app: ASGIApp, jobs: Shutdown) -> None:
        config = uvicorn.Config(_AnswerCancelled(app), log_level="warning", timeout_graceful_shutdown=_LAST_WRITES)
        super().__init__(config)
        self._jobs = jobs

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._jobs.begin()
        await super().shutdown(sockets)
        await asyncio.to_thread(self._jobs.wait, _LAST_STEPS)


class _AnswerCancelled:
    """uvicorn cancels what outlasts its patience, such as a slow upload, and would print a traceback and send a 500."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await self.app(scope, receive, noting)
        except asyncio.CancelledError:
            if scope["type"] == "http" and not started:
                await error_response(shutting_down())(scope, receive, send)

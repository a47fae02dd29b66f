"""The API as an application, to which the page adds its own routes."""

import asyncio
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.api.access_control import Access, AccessControl
from playground.api.errors import HttpError, error_response
from playground.api.native import native_routes
from playground.api.openai.routes import openai_routes
from playground.api.openapi import ERROR_RESPONSES, DescribedApi
from playground.api.request_bodies import BodyLimitErrors
from playground.errors import PlaygroundError, PresetError
from playground.preset.limits import MAX_BYTES
from playground.preset.store import PresetStore
from playground.serving.errors import as_user_error
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from playground.serving.shutdown import shutting_down
from playground.version import VERSION

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_OTHER_APIS = {"responses": "OpenAI's Responses API", "messages": "Anthropic's Messages API"}


def create_api(models: Models, store: PresetStore | None, recent: RecentRuns, access: Access) -> FastAPI:
    """Serves /api/v1, /v1 and /openapi.json. Its access control and error shape also cover routes added later.

    `store` holds the saved presets that are offered as models.
    """
    app = DescribedApi(
        title="Logit Playground", version=VERSION, docs_url=None, redoc_url=None, separate_input_output_schemas=False
    )
    app.add_middleware(BodyLimitErrors)
    app.add_middleware(AccessControl, access)
    if access.origins:  # outside, as a browser asks what it may send before it sends the password
        anything: dict[str, Any] = {"allow_methods": ["*"], "allow_headers": ["*"], "allow_private_network": True}
        app.add_middleware(CORSMiddleware, allow_origins=access.origins, allow_credentials=True, **anything)
    app.add_middleware(_AnswerCancelled)
    for kind in (PlaygroundError, RequestValidationError, HTTPException, MemoryError, Exception):
        app.add_exception_handler(kind, _answer_error)
    routers = {"/api/v1": native_routes(models, recent), "/v1": openai_routes(models, store, recent)}
    for prefix, routes in routers.items():
        app.include_router(routes, prefix=prefix, responses=ERROR_RESPONSES, max_body_size=MAX_BYTES)
        # Without this the page, which is mounted at /, would answer an unknown route in its own way.
        app.add_api_route(prefix + "{rest:path}", _no_route, methods=_METHODS, include_in_schema=False)
    return app


async def _no_route(request: Request) -> None:
    paths = request.app.openapi()["paths"]
    if methods := paths.get(request.url.path):
        allowed = ", ".join(methods).upper()
        message = f"This route does not take {request.method}. Use {allowed}."
        raise HttpError(405, "method_not_allowed", message, headers={"Allow": allowed})
    if other := next((_OTHER_APIS[part] for part in request.url.path.split("/") if part in _OTHER_APIS), None):
        message = f"This server does not have {other}. Set the client to use chat completions: /v1/chat/completions."
        raise HttpError(404, "route_not_found", message)
    raise HttpError(404, "route_not_found", f"There is no such route. The routes are {', '.join(paths)}.")


async def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = PresetError(".".join(map(str, first["loc"][1:])) or "body", f"{first['msg']}. Correct it.")
    elif isinstance(error, HTTPException):
        cause = error.__cause__  # FastAPI wraps whatever is raised while it reads a body
        plain = HttpError(error.status_code, "http_error", error.detail)
        error = cause if isinstance(cause, PlaygroundError | MemoryError) else plain
    return error_response(as_user_error(error))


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

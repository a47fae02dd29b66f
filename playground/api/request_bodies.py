"""What we add to FastAPI's request bodies: any Content-Type, strict JSON, and our own answer to one that is too big."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.api.errors import HttpError, error_response
from playground.errors import PlaygroundError
from playground.preset.base import explain
from playground.preset.limits import MAX_DEPTH, check_characters, too_deep
from playground.preset.syntax import parse_json

SMALL_BODY = 64 * 1024  # bytes, for a route that takes only names
MAX_RUN_BODY = 64 * 1024 * 1024  # bytes; a saved run is larger than any preset
MAX_BRACKETS = 1_000_000  # an empty list takes 20 times as much memory as its text
_BYTES_A_BRACKET = 24  # a larger body may have more of them, as a saved run does
_WRAPPERS = 3  # levels around a preset that is in one side of a run


class JsonRoute(APIRoute):
    """A route whose body is a JSON object, parsed and validated off the event loop.

    The Content-Type is ignored, because `curl -d` calls everything a form. `AccessControl` is what keeps other sites'
    forms out. A repeated key, half a character or too deep a nesting is a 400.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        kind: Any = self.body_field.field_info.annotation
        adapter = TypeAdapter[Any](kind)
        is_spread = all(self.body_field is not each for each in self.dependant.body_params)  # a parameter for each key
        depth = MAX_DEPTH + _WRAPPERS * is_spread

        class JsonRequest(Request):
            async def json(self) -> Any:
                # FastAPI validates on the event loop, but passes a finished model through without reading it again.
                body = await run_in_threadpool(_validate, await self.body(), adapter, depth)
                return dict(body) if is_spread else body

        async def handle_as_json(request: Request) -> Response:
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            return await handle(JsonRequest(request.scope, request.receive))

        return handle_as_json


class BodyLimitErrors:
    """Middleware that puts the API's error in place of the plain text with which `max_body_size` refuses a body."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replaced = False

        async def send_or_replace(message: Message) -> None:
            nonlocal replaced
            if message.get("status") == 413:
                replaced = True
                await error_response(_too_large(scope[MAX_BODY_SIZE_SCOPE_KEY]))(scope, receive, send)
            elif not replaced:
                await send(message)

        await self._app(scope, receive, send_or_replace)


def _too_large(limit: int) -> HttpError:
    size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} kB"
    return HttpError(413, "body_too_large", f"body: it is over the limit of {size}. Send less.")


def _validate(body: bytes, adapter: TypeAdapter[Any], depth: int) -> Any:
    if body.count(b"[") + body.count(b"{") > (most := max(MAX_BRACKETS, len(body) // _BYTES_A_BRACKET)):
        raise PlaygroundError(f"body: it is over the limit of {most:,} lists and objects. Send fewer.")
    try:
        data = parse_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise PlaygroundError(f"body: byte {error.start} is not UTF-8. Send JSON in UTF-8.") from None
    except ValueError as error:
        raise PlaygroundError(f"body: it is not valid JSON: {str(error).rstrip('.')}. Send one JSON object.") from None
    if not isinstance(data, dict):
        raise PlaygroundError('body: it is not a JSON object. Send one, such as {"prompt": "Hello"}.')
    _check_depth_and_characters([data], depth)
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        raise explain(error) from None


def _check_depth_and_characters(items: Iterable[object], room: int) -> None:
    """A preset's `check_data` without its limit on size, which each route sets for itself."""
    for item in items:
        if isinstance(item, str):
            check_characters(item)
        elif isinstance(item, list | dict):
            if not room:
                raise too_deep()
            _check_depth_and_characters([*item, *item.values()] if isinstance(item, dict) else item, room - 1)

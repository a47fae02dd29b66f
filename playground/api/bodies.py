"""JSON in and out, in ways that leave the event loop free."""

from __future__ import annotations

import json
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from playground.api.errors import HttpError
from playground.errors import PlaygroundError
from playground.preset.limits import MAX_BYTES, check_data
from playground.preset.syntax import parse_json

EVENT_STREAM = "text/event-stream"
_BULKY = ("guided", "unguided", "result", "steps")


def too_large(limit: int) -> HttpError:
    size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} kB"
    return HttpError(413, "body_too_large", f"body: it is over the limit of {size}. Send less.")


async def read_bytes(request: Request, limit: int = MAX_BYTES) -> bytes:
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > limit:
                raise too_large(limit)
    except ClientDisconnect:
        raise PlaygroundError("body: the connection closed before its end. Send it again.") from None
    return bytes(body)


async def read_object(request: Request) -> dict[str, Any]:
    return await run_in_threadpool(_parse, await read_bytes(request))


def _parse(body: bytes) -> dict[str, Any]:
    try:
        data = parse_json(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise PlaygroundError(f"body: byte {error.start} is not UTF-8. Send JSON in UTF-8.") from None
    except ValueError as error:
        raise PlaygroundError(f"body: it is not valid JSON: {str(error).rstrip('.')}. Send one JSON object.") from None
    if not isinstance(data, dict):
        raise PlaygroundError('body: it is not a JSON object. Send one, such as {"prompt": "Hello"}.')
    check_data(data)
    return data


def dump(data: Any) -> str:
    """A trace is written step by step, as one long call to the encoder would hold up every other thread."""
    if isinstance(data, dict) and data.keys() & _BULKY:
        return "{" + ",".join(f"{json.dumps(key)}:{_dump_part(key, value)}" for key, value in data.items()) + "}"
    return json.dumps(data, separators=(",", ":"))


def _dump_part(key: str, value: Any) -> str:
    return "[" + ",".join(map(dump, value)) + "]" if key == "steps" else dump(value)


def server_event(data: dict[str, Any]) -> bytes:
    return f"data: {dump(data)}\n\n".encode()

"""Replies as JSON text and as server-sent events. A trace can be large, so call these off the event loop."""

from __future__ import annotations

import json
from typing import Any

from fastapi.sse import format_sse_event

_BULKY = ("guided", "unguided", "result", "steps")


def dump(data: Any) -> str:
    """Compact JSON. A trace is written step by step, as one long call to the encoder would hold up other threads."""
    if isinstance(data, dict) and data.keys() & _BULKY:
        return "{" + ",".join(f"{json.dumps(key)}:{_dump_part(key, value)}" for key, value in data.items()) + "}"
    return json.dumps(data, separators=(",", ":"))


def _dump_part(key: str, value: Any) -> str:
    return "[" + ",".join(map(dump, value)) + "]" if key == "steps" else dump(value)


def server_event(data: dict[str, Any]) -> bytes:
    """One event of a stream, with `data` as its one line of JSON."""
    return format_sse_event(data_str=dump(data))

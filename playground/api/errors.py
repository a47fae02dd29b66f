"""What went wrong, as an HTTP status and one body that OpenAI's clients and the page can both read."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from playground.errors import PlaygroundError, PresetError

_SHOWN = 50
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Fault(PlaygroundError):
    """An error with a status other than a plain 400. `kept` is what a run had written before it failed."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        headers: Mapping[str, str] | None = None,
        kept: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers, self.kept = status, code, headers, kept or {}


def as_user_error(error: BaseException) -> PlaygroundError:
    """Only the terminal gets the text of an unforeseen error, which may quote anything."""
    if isinstance(error, PlaygroundError):
        return error
    logging.getLogger(__name__).error("A request failed", exc_info=error)
    if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
        remedy = "Use a shorter prompt, fewer branches or a smaller model."
        return Fault(503, "out_of_memory", f"model: the server ran out of memory. {remedy}")
    return Fault(500, "internal_error", f"This failed with {type(error).__name__}. The server's terminal has details.")


def problems(error: PlaygroundError) -> list[tuple[str, str]]:
    """(field, message) pairs. The field is empty for a fault that has no place."""
    return error.problems[:_SHOWN] if isinstance(error, PresetError) else [("", str(error))]


def error_body(error: PlaygroundError) -> dict[str, Any]:
    fault, found = _as_fault(error), problems(error)
    kind = "server_error" if fault.status >= 500 else _TYPES.get(fault.status, "invalid_request_error")
    described = {"message": str(error), "type": kind, "param": found[0][0] or None, "code": fault.code}
    return {"error": {**described, **fault.kept}, "problems": found}


def error_response(error: PlaygroundError) -> Response:
    fault = _as_fault(error)
    return Response(json.dumps(error_body(error)), fault.status, fault.headers, "application/json")


def _as_fault(error: PlaygroundError) -> Fault:
    return error if isinstance(error, Fault) else Fault(400, "invalid_request", str(error))

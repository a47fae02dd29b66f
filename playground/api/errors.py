"""Turns an error into an HTTP status, and one body that OpenAI's clients and the page can both read."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict
from starlette.responses import Response

from playground.errors import PlaygroundError, PresetError
from playground.runs.result import Comparison, Result
from playground.serving.errors import ErrorCode, ServingError, refusal_code

STATUSES: dict[ErrorCode, int] = {
    "invalid_request": 400,
    "context_length_exceeded": 400,
    "reader_too_slow": 400,
    "model_not_found": 404,
    "run_not_found": 404,
    "queue_full": 429,
    "internal_error": 500,
    "model_not_loaded": 503,
    "model_failed": 503,
    "out_of_memory": 503,
    "shutting_down": 503,
}
_RETRY = {"Retry-After": "2"}  # seconds
_SHOWN = 50
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class HttpError(PlaygroundError):
    """A refusal that exists only in HTTP, such as a wrong password or an unknown route."""

    def __init__(self, status: int, code: str, message: str, *, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


class ErrorDetails(BaseModel):
    """OpenAI's error object. If a run failed on the way, `text` and `result` hold its output so far."""

    model_config = ConfigDict(defer_build=True)

    message: str
    type: str
    param: str | None
    code: str
    text: str | None = None
    result: Result | Comparison | None = None


class Error(BaseModel):
    """What went wrong. Each of `problems` is [field, message]."""

    model_config = ConfigDict(defer_build=True)

    error: ErrorDetails
    problems: list[tuple[str, str]]


def problems(error: PlaygroundError) -> list[tuple[str, str]]:
    """(field, message) pairs. The field is empty for an error that is not about one field."""
    return error.problems[:_SHOWN] if isinstance(error, PresetError | ServingError) else [("", str(error))]


def error_body(error: PlaygroundError) -> dict[str, Any]:
    """OpenAI's error object, with any output so far inside it and `problems` beside it."""
    http, found = _as_http(error), problems(error)
    kind = "server_error" if http.status >= 500 else _TYPES.get(http.status, "invalid_request_error")
    described = {"message": str(error), "type": kind, "param": found[0][0] or None, "code": http.code}
    return {"error": described | (error.partial if isinstance(error, ServingError) else {}), "problems": found}


def error_response(error: PlaygroundError) -> Response:
    """The whole response for an error. One that has no code of its own is a 400."""
    http = _as_http(error)
    return Response(json.dumps(error_body(error)), http.status, http.headers, "application/json")


def _as_http(error: PlaygroundError) -> HttpError:
    if isinstance(error, ServingError):
        headers = _RETRY if error.code == "queue_full" else None
        return HttpError(STATUSES[error.code], error.code, str(error), headers=headers)
    return error if isinstance(error, HttpError) else HttpError(400, refusal_code(error), str(error))

"""The API in OpenAPI 3.1. Presets, results and events are described by the classes that make them."""

from __future__ import annotations

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from playground.api.bodies import EVENT_STREAM
from playground.api.openai.description import OPENAI_SCHEMAS
from playground.engine.events import Event
from playground.engine.result import Comparison
from playground.engine.trace.effects import Effects
from playground.version import VERSION

_PLACE = "#/components/schemas/"
_STRING = {"type": "string"}
_ERRORS = {
    "400": "The request is at fault. `error.param` names the field.",
    "401": "The server has a password, and this is not it.",
    "403": "The request came from another site's page, or under a foreign Host.",
    "404": "The model is not on offer.",
    "413": "The body is over 8 MB.",
    "429": "The model's queue is full. See Retry-After.",
    "503": "The model failed, or failed to load. `error.text` holds any text so far.",
}
_MODEL = {"name": "model", "in": "query", "schema": _STRING, "description": "A model that the operator has named."}
_STREAM = {"name": "stream", "in": "query", "schema": {"type": "boolean"}, "description": "Send events as they occur."}
_ID = {"name": "id", "in": "path", "required": True, "schema": _STRING}


@cache
def describe() -> dict[str, Any]:
    posts = {
        "/api/v1/generate": _operation("generate", "Run a preset", "Preset", "Result", "Event", _MODEL, _STREAM),
        "/api/v1/compare": _operation(
            "compare", "Run a preset with and without its steering", "Preset", "Comparison", "Event", _MODEL, _STREAM
        ),
        "/api/v1/tokenize": _operation("tokenize", "Cut a text into tokens", "Text", "Tokens", None, _MODEL),
        "/v1/completions": _operation("complete", "Continue a prompt", "CompletionRequest", "Reply", "Reply", _MODEL),
        "/v1/chat/completions": _operation("chat", "Answer a conversation", "ChatRequest", "Reply", "Reply", _MODEL),
    }
    gets = {
        "/v1/models": _operation("listModels", "List the models and presets", None, "Models", None),
        "/v1/models/{id}": _operation("getModel", "Look up a model or preset", None, "Model", None, _ID),
    }
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("basic", "bearer")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Logit Playground", "version": VERSION},
        "paths": {path: {verb: each[path]} for verb, each in (("post", posts), ("get", gets)) for path in each},
        "components": {"schemas": _native_schemas() | OPENAI_SCHEMAS, "securitySchemes": schemes},
        "security": [{}, *({scheme: []} for scheme in schemes)],
    }


def _operation(
    name: str, summary: str, body: str | None, answer: str, event: str | None, *parameters: dict[str, Any]
) -> dict[str, Any]:
    def content(schema: str, media_type: str = "application/json") -> dict[str, Any]:
        return {media_type: {"schema": {"$ref": _PLACE + schema}}}

    answers = content(answer) | (content(event, EVENT_STREAM) if event else {})
    responses = {"200": {"description": "In a stream, each `data:` line." if event else "Done.", "content": answers}}
    responses |= {status: {"description": text, "content": content("Error")} for status, text in _ERRORS.items()}
    operation = {"operationId": name, "summary": summary, "parameters": list(parameters), "responses": responses}
    return operation | ({"requestBody": {"required": True, "content": content(body)}} if body else {})


def _native_schemas() -> dict[str, Any]:
    kinds: dict[str, Any] = {"Comparison": Comparison, "Event": Event, "Effects": Effects}
    roots, found = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(kind)) for name, kind in kinds.items()], ref_template=_PLACE + "{model}"
    )
    schemas: dict[str, Any] = found["$defs"] | {"Event": roots["Event", "validation"]}
    number = {"type": ["number", "null"]}  # null where it is not finite
    schemas["Result"]["properties"] |= {"mean_logprob": number, "effects": roots["Effects", "validation"]}
    schemas["Step"]["properties"] |= {"logprob": number, "kl": number}
    schemas["Comparison"]["properties"]["diverges_at"] = {"type": ["integer", "null"]}
    ban = schemas["Ban"]
    schemas["Ban"] = {"anyOf": [_STRING, ban], "description": ban["description"]}
    schemas["Text"] = {
        "type": "object",
        "properties": {"text": _STRING, "special": {"type": "boolean", "description": "Read special tokens' text."}},
        "required": ["text"],
        "additionalProperties": False,
    }
    tokens = {"type": "array", "items": {"$ref": _PLACE + "Token"}}
    ids = {"type": "array", "items": {"type": "integer"}}
    schemas["Tokens"] = {"type": "object", "properties": {"model": _STRING, "ids": ids, "tokens": tokens}}
    error = dict.fromkeys(("message", "type", "code", "text"), _STRING) | {"param": {"type": ["string", "null"]}}
    faults = {"type": "array", "items": {"type": "array", "items": _STRING}, "description": "Each [field, message]."}
    schemas["Error"] = {
        "type": "object",
        "properties": {"error": {"type": "object", "properties": error}, "problems": faults},
        "required": ["error", "problems"],
    }
    return schemas

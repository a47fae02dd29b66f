"""What FastAPI cannot work out for /openapi.json from the routes and their classes."""

from __future__ import annotations

import inspect
from functools import cached_property
from typing import Any, get_type_hints

from fastapi import FastAPI
from fastapi.openapi.constants import REF_PREFIX, REF_TEMPLATE
from fastapi.sse import EventSourceResponse
from pydantic import TypeAdapter

from playground.api.errors import Error
from playground.engine.events import Event
from playground.runs.result import Comparison, Result

_ERRORS: dict[int | str, str] = {
    400: "The request is not valid. `error.param` names the field.",
    401: "The server has a password, and it is missing or wrong.",
    403: "The request came from another site's page, or under a foreign Host.",
    404: "This server does not offer the model.",
    413: "The body is over the route's limit, which the message gives.",
    429: "The model's queue is full. See Retry-After.",
    503: "The model failed, or failed to load. `error.text` holds any text so far.",
    "default": "Any other error.",  # also keeps FastAPI from listing a 422, which is never sent
}
_ERROR = {"application/json": {"schema": {"$ref": REF_PREFIX + "Error"}}}  # as a `model`, each route would compile it
ERROR_RESPONSES = {status: {"description": text, "content": _ERROR} for status, text in _ERRORS.items()}


def may_stream(schema: str) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can also answer with server-sent events, each of the named schema."""
    content = {EventSourceResponse.media_type: {"schema": {"$ref": REF_PREFIX + schema}}}
    return {200: {"description": "The whole answer or, in a stream, each `data:` line.", "content": content}}


class DescribedApi(FastAPI):
    """An application whose description follows what `to_dict` sends, and names the ways to give the password."""

    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        if "security" not in description:  # FastAPI keeps the description, so it is added to once
            describe_as_sent(description["components"]["schemas"])
            schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("basic", "bearer")}
            description["components"]["securitySchemes"] = schemes
            description["security"] = [{}, *({scheme: []} for scheme in schemes)]
        return description


def describe_as_sent(schemas: dict[str, Any]) -> None:
    """Adds the schemas of errors, events and runs, with what their `to_dict` adds."""

    def schema_of(kind: Any) -> dict[str, Any]:
        roots, found = TypeAdapter.json_schemas([("", "validation", TypeAdapter(kind))], ref_template=REF_TEMPLATE)
        schemas.update(found.get("$defs", {}) | schemas)
        return roots["", "validation"]

    schema_of(Error)
    schemas["Event"] = schema_of(Event)
    for kind in (Result, Comparison):  # `to_dict` sends their properties beside their fields
        schema_of(kind)
        schemas[kind.__name__]["properties"] |= {name: schema_of(hint) for name, hint in _properties(kind).items()}
    ban = schemas["Ban"]
    schemas["Ban"] = {"anyOf": [{"type": "string"}, ban], "description": ban["description"]}


def _properties(kind: type) -> dict[str, Any]:
    """The type of each public property, by name."""
    found = inspect.getmembers(kind, lambda member: isinstance(member, property | cached_property))
    getters = {name: member.fget if isinstance(member, property) else member.func for name, member in found}
    return {name: get_type_hints(getter)["return"] for name, getter in getters.items() if not name.startswith("_")}

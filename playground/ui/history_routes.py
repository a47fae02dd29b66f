"""The history in the data folder, for the page to list, read and change."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Response
from fastapi.responses import JSONResponse
from pydantic import FailFast

from playground.api.request_bodies import JsonRoute
from playground.runs.saved import kind_of
from playground.serving.history import HISTORY_VERSION, MAX_BYTES, EntryId, History, Kind, Write


def history_routes(history: History | Literal["browser", "off"]) -> APIRouter:
    """The first routes also serve a history that a browser keeps. They store nothing."""
    routes = APIRouter(prefix="/history", route_class=JsonRoute)

    @routes.get("/place")
    def place() -> dict[str, Any]:
        where = {"kind": "disk", "path": str(history.path)} if isinstance(history, History) else {"kind": history}
        return where | {"version": HISTORY_VERSION, "bytes": MAX_BYTES}

    @routes.post("/kinds")
    def kinds(stages: Annotated[list[dict[str, Any]], FailFast(), Body(embed=True)]) -> list[str]:
        return list(map(kind_of, stages))

    if not isinstance(history, History):
        return routes

    @routes.get("")
    def entries(kind: Kind | None = None, owner: str | None = None, limit: int = -1) -> Response:
        return _fresh(history.entries(kind, owner, max(-1, min(limit, 2**31))))

    @routes.get("/size")
    def size() -> Response:
        return _fresh(history.size())

    @routes.get("/{entry}")
    def read(entry: EntryId) -> Response:
        if not (stored := history.read(entry)):
            return _fresh(None)
        return _fresh(
            {"entry": stored.entry, "lines": stored.lines, "whole": stored.whole, "isDamaged": stored.is_damaged}
        )

    @routes.post("/write")
    def write(entry: Write) -> str:
        return history.write(entry)

    @routes.post("/{entry}/drop-lines")
    def drop_lines(entry: EntryId) -> None:
        history.drop_lines(entry)

    @routes.post("/{entry}/delete")
    def delete(entry: EntryId) -> None:
        history.delete(entry)

    return routes


def _fresh(data: object) -> Response:
    """A copy in the browser's cache would outlive deleting."""
    return JSONResponse(data, headers={"Cache-Control": "no-store"})

"""The history in the data folder, for the page to list, read and change."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body
from fastapi.responses import PlainTextResponse
from pydantic import FailFast

from playground.api.request_bodies import SMALL_BODY, JsonRoute
from playground.runs.saved import kind_of
from playground.serving.history import HISTORY_VERSION, MAX_BYTES, MAX_ENTRIES, Footprint, History, Kind, to_evict
from playground.ui.forms import EntryId, HistoryEntry


class WholeEntry(HistoryEntry):
    """A whole entry, to add or replace."""

    id: EntryId
    kind: Kind


def history_routes(history: History | Literal["browser", "off"]) -> APIRouter:
    """The first routes also serve a history that a browser keeps. They store nothing."""
    routes = APIRouter(prefix="/history", route_class=JsonRoute)

    @routes.get("/place")
    def place() -> dict[str, Any]:
        where = {"kind": "disk", "path": str(history.path)} if isinstance(history, History) else {"kind": history}
        return where | {"version": HISTORY_VERSION, "bytes": MAX_BYTES, "entries": MAX_ENTRIES}

    @routes.post("/to-evict")
    def evict(entries: Annotated[list[Footprint], FailFast(), Body(embed=True)]) -> list[str]:
        return list(to_evict(entries, MAX_BYTES, MAX_ENTRIES))

    @routes.post("/kinds")
    def kinds(stages: Annotated[list[dict[str, Any]], FailFast(), Body(embed=True)]) -> list[str]:
        return list(map(kind_of, stages))

    if not isinstance(history, History):
        return routes

    @routes.get("")
    def entries(kind: Kind | None = None, limit: int = -1) -> list[dict[str, Any]]:
        return history.entries(kind, min(limit, 2**31))

    @routes.get("/{entry}")
    def read(entry: EntryId) -> PlainTextResponse:
        return PlainTextResponse(history.read(entry), headers={"Cache-Control": "no-store"})

    @routes.post("/write")
    def write(entry: WholeEntry) -> None:
        history.write(entry.id, entry.kind, entry.heading, entry.needs, entry.body)

    @routes.post("/{entry}/mark", max_body_size=SMALL_BODY)
    def mark(
        entry: EntryId, name: Annotated[str | None, Body()] = None, starred: Annotated[bool | None, Body()] = None
    ) -> None:
        history.mark(entry, name=name, starred=starred)

    @routes.post("/{entry}/delete")
    def delete(entry: EntryId) -> None:
        history.delete(entry)

    return routes

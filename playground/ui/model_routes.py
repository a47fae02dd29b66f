"""What the model picker asks: which models there are, to load one, and how far GGUF support has got."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse
from starlette.types import Receive, Scope, Send

from backends.loading import needs_llama_cpp
from backends.on_disk import Listing, find_models
from playground.api.request_bodies import SMALL_BODY, JsonRoute
from playground.api.responses import client_of, error_event, server_event
from playground.errors import PlaygroundError
from playground.serving.memory import Wish
from playground.serving.models import MAX_ROLES, Models
from playground.serving.picking import Picking

Name = Annotated[str, Body(max_length=4096)]
Tab = Annotated[str, Body(max_length=64, embed=True)]  # drawn at random by each opened page


class _Events(StreamingResponse):
    """Calls `on_end` also if the reader goes away, which does not close a generator."""

    def __init__(self, events: Iterator[bytes], on_end: Callable[[], object]) -> None:
        super().__init__(events, media_type=EventSourceResponse.media_type)
        self._on_end = on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_end()


def model_routes(models: Models, folders: Sequence[Path] | None) -> APIRouter:
    """Models are looked for in the usual places and in `folders`, unless that is None or the server is shared."""
    routes = APIRouter(route_class=JsonRoute)
    gguf, local = models.gguf, not models.only_these
    picking = Picking(models)

    @routes.get("/models")
    def offered() -> dict[str, Any]:
        names = list(dict.fromkeys([models.default, *models.recent(), *models.offered()]))
        return {"names": names, "fallback": models.names[0], "onlyThese": models.only_these}

    @routes.get("/models-on-disk")
    def on_disk() -> dict[str, Any]:
        return asdict(find_models(folders) if local and folders is not None else Listing())

    @routes.get("/gguf-support")
    def installation() -> dict[str, Any]:
        progress = gguf.progress
        outcome = {"failure": gguf.failure, "warnings": gguf.warnings} if local else {}  # they quote paths
        return {"progress": progress and asdict(progress), **outcome}

    @routes.post("/model", max_body_size=SMALL_BODY)
    def load(
        request: Request,
        name: Name,
        tab: Tab = "",
        instead_of: Name = "",
        beside: Annotated[Sequence[Name], Body(max_length=MAX_ROLES)] = (),
        install: Annotated[bool, Body()] = False,
    ) -> StreamingResponse:
        """Answers with a stream of lines for the status bar, or an error. It replaces the tab's request before it.

        `instead_of` is given when the user has chosen this model. A tab that only opens changes nothing.
        `beside` are the tab's second models. `install` is the user's answer to `canInstall`.
        """
        if install and local:
            gguf.start()
        key, wish = (client_of(request), tab), Wish(name, beside, instead_of)
        picking.begin(key, wish)

        def progress() -> Iterator[bytes]:
            try:
                for text in picking.progress(wish):
                    models.shutdown.check()
                    if gguf.progress and not wish.model.done() and needs_llama_cpp(name):
                        yield server_event({"type": "installing", "text": "Waiting for GGUF support…"})
                    else:
                        yield server_event({"type": "status", "text": text})
                if instead_of:
                    picking.confirm(key, wish)
                    yield server_event({"type": "chosen", "text": text, "warnings": list(wish.model.result().warnings)})
            except PlaygroundError as error:
                yield server_event(
                    {"type": "failed", "text": "Not loaded", "canInstall": local and gguf.is_lacking_for(name)}
                )
                yield error_event(error)

        return _Events(progress(), lambda: picking.end(key, wish))

    @routes.post("/model/cancel", max_body_size=SMALL_BODY)
    def cancel(request: Request, name: Name, tab: Tab = "") -> None:
        picking.cancel((client_of(request), tab), name)

    return routes

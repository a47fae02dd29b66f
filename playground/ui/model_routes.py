"""What the model picker asks: which models there are, to load one, and how far GGUF support has got."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import StreamingResponse

from backends.on_disk import Listing, find_models
from playground.api.request_bodies import JsonRoute
from playground.api.schemas import SMALL_BODY
from playground.errors import PlaygroundError
from playground.serving.models import Models
from playground.ui.runner import error_line, line

Name = Annotated[str, Body(max_length=4096)]


def model_routes(models: Models, folders: Sequence[Path] | None) -> APIRouter:
    """Models are looked for in the usual places and in `folders`, unless that is None or the server is shared."""
    routes = APIRouter(route_class=JsonRoute)
    gguf, local = models.gguf, not models.only_these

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
    def load(name: Name, instead_of: Name = "", install: Annotated[bool, Body()] = False) -> StreamingResponse:
        """Answers with JSON Lines: lines for the status bar, or an error.

        `instead_of` is given when the user has chosen this model. A tab that only opens changes nothing.
        `install` is the user's answer to `canInstall`.
        """

        def progress() -> Iterator[str | bytes]:
            if install and local:
                gguf.start()
            try:
                for _ in models.wait_for_runtime(name):
                    models.shutdown.check()
                    yield line({"type": "installing", "text": "Waiting for GGUF support…"})
                for text in models.load_with_progress(name):
                    models.shutdown.check()
                    yield line({"type": "status", "text": text})
                if instead_of:
                    models.switch(instead_of, name)
                    yield line({"type": "chosen", "text": text, "warnings": list(models.get(name).warnings)})
            except PlaygroundError as error:
                yield line({"type": "failed", "text": "Not loaded", "canInstall": local and gguf.is_lacking_for(name)})
                yield error_line(error)

        return StreamingResponse(progress(), media_type="application/x-ndjson")

    return routes

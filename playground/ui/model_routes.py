"""What the model picker asks: which models there are, and to load one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import StreamingResponse

from playground.errors import PlaygroundError
from playground.serving.models import Models
from playground.ui.runner import error_line, line

Name = Annotated[str, Body(max_length=4096)]


def model_routes(models: Models) -> APIRouter:
    """Loading answers with JSON Lines: lines for the status bar, or an error."""
    routes = APIRouter()

    @routes.get("/models")
    def offered() -> dict[str, Any]:
        return {"names": models.offered(), "onlyThese": models.only_these}

    @routes.post("/model")
    def load(name: Name, instead_of: Name = "") -> StreamingResponse:
        """`instead_of` is given when the user has chosen this model. A tab that only opens changes nothing."""

        def progress() -> Iterator[str | bytes]:
            try:
                for text in models.load_with_progress(name):
                    yield line({"type": "status", "text": text})
                if instead_of:
                    models.switch(instead_of, name)
            except PlaygroundError as error:
                yield error_line(error)

        return StreamingResponse(progress(), media_type="application/x-ndjson")

    return routes

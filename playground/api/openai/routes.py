"""The routes under /v1."""

from __future__ import annotations

import time
from difflib import get_close_matches
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse

from playground.api.errors import error_body
from playground.api.native import ModelQuery
from playground.api.openai import schemas
from playground.api.openai.completion import Completion
from playground.api.openai.request import parse_request
from playground.api.openapi import may_stream
from playground.api.request_bodies import JsonRoute
from playground.api.responses import JobResponse, server_event
from playground.errors import PlaygroundError
from playground.preset.gallery import gallery_names, gallery_preset
from playground.preset.schema import Preset
from playground.preset.store import PresetStore
from playground.serving.errors import ServingError
from playground.serving.jobs import QueuedJob
from playground.serving.models import OFFERED_MODELS, Models
from playground.serving.recent_runs import RecentRuns


def openai_routes(models: Models, store: PresetStore | None, recent: RecentRuns) -> APIRouter:
    """OpenAI's routes, which offer the gallery and any presets in `store` as models. Runs are added to `recent`."""
    routes = APIRouter(route_class=JsonRoute)
    model_list = ModelList(models, store)

    def respond(request: Request, body: dict[str, Any], runs_on: str, *, chat: bool) -> Response:
        parsed = parse_request(body, chat=chat)
        named = model_list.preset(parsed.model) if parsed.model else None
        name = models.choose(runs_on if named or not parsed.model else parsed.model)
        title = parsed.model or name
        keep = partial(recent.add, request.url.path, title) if recent.keep else None
        job = QueuedJob(
            models,
            name,
            Completion(parsed, named, title, keep).work,
            roles=models.cast(named.roles if named else (), {}),
        )
        return JobResponse(job, EventSourceResponse.media_type, _error_event) if parsed.stream else JobResponse(job)

    @routes.get("/models", operation_id="listModels")
    def list_models() -> schemas.OpenAIModels:
        """Lists the models and the saved presets."""
        return schemas.OpenAIModels(data=model_list.cards())

    @routes.get("/models/{id:path}", operation_id="getModel")
    def get_model(id: str) -> schemas.Model:
        """Looks up a model or preset."""
        return model_list.card(id)

    @routes.post(
        "/completions", operation_id="complete", response_model=schemas.OpenAIReply, responses=may_stream("OpenAIReply")
    )
    def complete(request: Request, body: schemas.CompletionBody, model: ModelQuery = "") -> Response:
        """Continues a prompt."""
        return respond(request, body, model, chat=False)

    @routes.post(
        "/chat/completions",
        operation_id="chat",
        response_model=schemas.OpenAIReply,
        responses=may_stream("OpenAIReply"),
    )
    def chat(request: Request, body: schemas.ChatBody, model: ModelQuery = "") -> Response:
        """Answers a conversation."""
        return respond(request, body, model, chat=True)

    return routes


def _error_event(error: PlaygroundError) -> bytes:
    return server_event(error_body(error))


class ModelList:
    """The names under /v1/models, read afresh at each call. An unknown name raises `model_not_found`."""

    def __init__(self, models: Models, store: PresetStore | None) -> None:
        self._models, self._store = models, store
        self._created = int(time.time())

    def cards(self) -> list[schemas.Model]:
        """The models, with the default first, and the user's presets.

        The gallery's demos answer only by name. So do the models that the page suggests, until one is loaded.
        """
        suggests = tuple(self._models.names[: len(OFFERED_MODELS)]) == OFFERED_MODELS
        unused = set(OFFERED_MODELS[1:] if suggests else ()).difference(self._models.memory.loaded())
        listed = ((name, owner) for name, owner in self._owners().items() if owner != "gallery" and name not in unused)
        return [self._card(name, owner) for name, owner in listed]

    def card(self, name: str) -> schemas.Model:
        """The entry for one name. Of equal names a model wins, then a saved preset."""
        return self._card(name, self._owner(name))

    def preset(self, name: str) -> Preset | None:
        """The preset of that name, or None if the name is a model's."""
        owner = self._owner(name)
        if owner == "saved" and self._store:
            return self._store.load(name)
        return gallery_preset(name) if owner == "gallery" else None

    def _owners(self) -> dict[str, str]:
        saved = self._store.names() if self._store else []
        owners: dict[str, str] = {}
        for owner, names in (("operator", self._models.offered()), ("saved", saved), ("gallery", gallery_names())):
            for name in names:
                owners.setdefault(name, owner)
        return owners

    def _owner(self, name: str) -> str:
        owners = self._owners()
        if name in owners:
            return owners[name]
        folded = {each.lower(): each for each in owners}
        close = get_close_matches(name[:100].lower(), folded, 1, 0.8)
        remedy = f"Did you mean {folded[close[0]]!r}?" if close else "See /v1/models."
        raise ServingError("model_not_found", f"model: no model or preset is called {name[:100]!r}. {remedy}")

    def _card(self, name: str, owner: str) -> schemas.Model:
        return schemas.Model(id=name, created=self._created, owned_by=owner)

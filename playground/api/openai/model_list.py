"""What a client may name as its model: the operator's models, then saved presets, then the gallery."""

from __future__ import annotations

import time

from playground.api.openai.schemas import Model
from playground.preset.gallery import gallery_names, gallery_preset
from playground.preset.schema import Preset
from playground.preset.store import PresetStore
from playground.serving.errors import ServingError
from playground.serving.models import Models


class ModelList:
    """The names under /v1/models, read afresh at each call. An unknown name raises `model_not_found`."""

    def __init__(self, models: Models, store: PresetStore | None) -> None:
        self._models, self._store = models, store
        self._created = int(time.time())

    def cards(self) -> list[Model]:
        """One entry for each name, with the default model first."""
        return [self._card(name, owner) for name, owner in self._owners().items()]

    def card(self, name: str) -> Model:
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
        if owner := self._owners().get(name):
            return owner
        raise ServingError("model_not_found", f"model: no model or preset is called {name[:100]!r}. See /v1/models.")

    def _card(self, name: str, owner: str) -> Model:
        return Model(id=name, created=self._created, owned_by=owner)

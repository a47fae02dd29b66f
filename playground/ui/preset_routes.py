"""What the toolbar asks: the gallery, the user's own presets, import, export and links."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from fastapi.concurrency import run_in_threadpool

from playground.errors import PlaygroundError
from playground.formats.exporting import FORMATS, export
from playground.formats.importing import read_file
from playground.formats.loading import preset_yaml
from playground.preset.encoding import ENCODINGS, decode, guessed_encoding
from playground.preset.gallery import gallery_names, gallery_preset
from playground.preset.limits import check_size
from playground.preset.links import LinkTooLongError, to_link
from playground.preset.schema import Preset
from playground.preset.stacking import stack
from playground.preset.store import NameTakenError, PresetStore
from playground.serving.models import Models
from playground.ui.browser_json import preset_data
from playground.ui.editor_routes import Data, Text

Flag = Annotated[bool, Body(embed=True)]


def preset_routes(models: Models, store: PresetStore | None) -> APIRouter:
    """Without a store, as on a shared address, each browser keeps its own presets and has them validated here."""
    routes = APIRouter()

    def own() -> PresetStore:
        if store is None:
            raise PlaygroundError("This server keeps no presets. Reload the page to keep yours in the browser.")
        return store

    @routes.get("/presets")
    def listing() -> dict[str, Any]:
        presets = {name: gallery_preset(name) for name in gallery_names()}
        gallery = {name: {"title": each.name, "description": each.description} for name, each in presets.items()}
        return {
            "gallery": gallery,
            "folder": str(store.folder) if store else None,
            "formats": {"yaml": "Preset (YAML)", **FORMATS},
        }

    @routes.get("/presets/own")
    def own_names() -> list[str]:
        return own().names()

    @routes.post("/presets/validate")
    def validate(preset: Data) -> dict[str, Any]:
        """In the current format, with its version."""
        return preset_data(Preset.from_dict(preset))

    @routes.post("/presets/open")
    def open_named(name: Text, mine: Flag = False) -> dict[str, Any]:
        return preset_data(own().load(name) if mine else gallery_preset(name))

    @routes.post("/presets/save")
    def save(name: Text, preset: Data, overwrite: Flag = False) -> dict[str, bool]:
        try:
            own().save(name, Preset.from_dict(preset), overwrite=overwrite)
        except NameTakenError:
            return {"taken": True}
        return {"taken": False}

    @routes.post("/presets/rename")
    def rename(name: Text, to: Text) -> None:
        own().rename(name, to)

    @routes.post("/presets/delete")
    def delete(name: Text) -> None:
        own().delete(name)

    @routes.post("/presets/stack")
    def add(preset: Data, added: Data) -> dict[str, Any]:
        """The preset keeps its own title."""
        top = {key: value for key, value in added.items() if key not in ("name", "description")}
        return preset_data(stack(Preset.from_dict(preset), Preset.from_dict(top)))

    @routes.post("/encoding")
    async def guess_encoding(request: Request) -> dict[str, Any]:
        """`guessed` is None for a file that is Unicode."""
        return {"guessed": await run_in_threadpool(guessed_encoding, await _upload(request)), "encodings": ENCODINGS}

    @routes.post("/import")
    async def import_file(request: Request, name: str = "", encoding: str = "") -> dict[str, Any]:
        content = await _upload(request)
        imported = await run_in_threadpool(lambda: read_file(decode(content, encoding or None, name), name))
        preset = await run_in_threadpool(preset_data, imported.preset)
        return {"preset": preset, "format": imported.format, "notes": [asdict(note) for note in imported.notes]}

    @routes.post("/export")
    def export_to(preset: Data, format: Text, model: Text) -> dict[str, Any]:
        checked = Preset.from_dict(preset)
        if format == "yaml":
            return {"text": preset_yaml(checked), "filename": "preset.yaml", "marks": []}
        loaded = models.peek(model)
        return asdict(export(checked, format, loaded.vocabulary if loaded else None))

    @routes.post("/link")
    def link(preset: Data, base: Text) -> str | None:
        """None for a preset that is too large for a link."""
        try:
            return to_link(Preset.from_dict(preset), base)
        except LinkTooLongError:
            return None

    return routes


async def _upload(request: Request) -> bytes:
    content = b""
    async for part in request.stream():
        content += part
        check_size(len(content))
    return content

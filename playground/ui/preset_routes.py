"""What the toolbar asks: the gallery, the user's own presets, import, export and links."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from fastapi.concurrency import run_in_threadpool

from playground.api.access_control import Access
from playground.api.request_bodies import JsonRoute
from playground.api.responses import answer_response, json_response
from playground.errors import PlaygroundError, PresetError
from playground.experiments.template import unfilled_data
from playground.exporting import FORMATS
from playground.formats.adding import add, from_stated_data, stated_data
from playground.formats.importing import read_file
from playground.operations.jobs import ServedRequest
from playground.operations.texts import ExportRequest
from playground.preset.encoding import ENCODINGS, decode, guessed_encoding
from playground.preset.imported import OWN_FORMAT
from playground.preset.limits import check_size
from playground.preset.links import LinkTooLongError, is_link, to_link
from playground.preset.schema import Preset
from playground.preset.store import NameTakenError, PresetStore
from playground.preset.syntax import parse, to_yaml
from playground.runs.browser_json import preset_data, safe_seed
from playground.serving.models import Models
from playground.ui.editor_routes import Data, Text, chosen_data
from playground.ui.examples import gallery_groups

Flag = Annotated[bool, Body(embed=True)]
_QUESTIONS_LISTED = 30


def preset_routes(models: Models, store: PresetStore | None, access: Access) -> APIRouter:
    """Without a store, as on a shared address, each browser keeps its own presets and has them validated here."""
    routes = APIRouter(route_class=JsonRoute)

    def own() -> PresetStore:
        if store is None:
            raise PlaygroundError("This server keeps no presets. Reload the page to keep yours in the browser.")
        return store

    @routes.get("/presets")
    def listing() -> dict[str, Any]:
        return {
            "gallery": gallery_groups(),
            "folder": str(store.folder) if store else None,
            "formats": {"yaml": "Preset (YAML)", **FORMATS},
        }

    @routes.get("/presets/own")
    def own_names() -> list[str]:
        return own().names()

    @routes.post("/presets/validate")
    def validate(preset: Data) -> dict[str, Any]:
        """In the current format, with its version."""
        return safe_seed(chosen_data(preset))

    @routes.post("/presets/open")
    def open_named(name: Text) -> dict[str, Any]:
        return safe_seed(chosen_data(parse(own().text(name))))

    @routes.post("/presets/save")
    def save(name: Text, preset: Data, overwrite: Flag = False) -> dict[str, bool]:
        try:
            own().save(name, chosen_data(preset), overwrite=overwrite)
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
    def add_on_top(preset: Data, added: Data) -> dict[str, Any]:
        return safe_seed(chosen_data(add(Preset.from_dict(preset), from_stated_data(added)).preset))

    @routes.post("/presets/changes")
    def changes(preset: Data, added: Data, model: Text) -> dict[str, Any]:
        """What /presets/stack would do, in words."""
        loaded = models.peek(model)

        def label(token: int) -> str | None:
            return loaded.vocabulary.label(token) if loaded and token < len(loaded.vocabulary.pieces) else None

        addition = add(Preset.from_dict(preset), from_stated_data(added), label)
        return {key: value for key, value in vars(addition).items() if key != "preset"}

    @routes.post("/encoding")
    async def guess_encoding(request: Request) -> dict[str, Any]:
        """`guessed` is None for a file that is Unicode."""
        return {"guessed": await run_in_threadpool(guessed_encoding, await _upload(request)), "encodings": ENCODINGS}

    @routes.post("/import")
    async def import_file(
        request: Request, name: str = "", encoding: str = "", split: str = "", whole: str = ""
    ) -> dict[str, Any]:
        """`split` and `whole` list, between commas, the keys of the questions that were answered each way."""
        answers = dict.fromkeys(split.split(","), True) | dict.fromkeys(whole.split(","), False)
        return await run_in_threadpool(_imported, await _upload(request), name, encoding, answers)

    @routes.post("/export")
    def export_to(request: Request, preset: Data, format: Text, model: Text) -> Response:
        if format == "yaml":
            text = to_yaml(chosen_data(preset))
            return json_response({"text": text, "filename": "preset.yaml", "groups": [], "usage": ""})
        export = ExportRequest.read({"preset": preset, "format": format, "token_ids": bool(models.peek(model))})
        return answer_response(ServedRequest(export, models, model, {}), request)

    @routes.post("/link")
    def link(preset: Data, base: Text) -> str | None:
        """None for a preset that is too large for a link. `base` is used if there is no public address."""
        public = access.public_url.removesuffix("/")
        try:
            return to_link(chosen_data(preset), f"{public}/" if public else base)
        except LinkTooLongError:
            return None

    return routes


def _imported(content: bytes, name: str, encoding: str, answers: dict[str, bool]) -> dict[str, Any]:
    file = decode(content, encoding or None, name)
    try:
        imported = read_file(file, name, answers)
    except PresetError:
        if (data := unfilled_data(file.text)) is None:
            raise
        data = safe_seed(chosen_data(data))
        return {"preset": data, "stated": data, "format": OWN_FORMAT, "notes": [], "questions": [], "question_count": 0}
    is_own = imported.format == OWN_FORMAT or is_link(file.text)  # other tools write out every setting, chosen or not
    return {
        "preset": safe_seed(chosen_data(imported.preset)) if is_own else preset_data(imported.preset),
        "stated": safe_seed(stated_data(imported.preset)),
        "format": imported.format,
        "questions": list(map(asdict, imported.questions[:_QUESTIONS_LISTED])),
        "question_count": len(imported.questions),
        "notes": list(map(asdict, imported.notes)),
    }


async def _upload(request: Request) -> bytes:
    content = bytearray()
    async for part in request.stream():
        content += part
        check_size(len(content))
    return bytes(content)

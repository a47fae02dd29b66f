"""What the rule editors ask as people type: is this valid, and which tokens is it?"""

from __future__ import annotations

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from fastapi import Request as HttpRequest

from backends import Vocabulary
from playground.api.errors import problems
from playground.api.request_bodies import JsonRoute
from playground.api.responses import answer_response
from playground.engine.compiling.exact_ids import Piece
from playground.engine.compiling.program import Program
from playground.engine.resuming import with_exact_ids
from playground.engine.run import Run
from playground.errors import PlaygroundError, PresetError
from playground.experiments.template import checked_data, real_faults
from playground.experiments.word_runs import repeated_phrases
from playground.formats.adding import stated_data
from playground.operations.jobs import ServedRequest
from playground.operations.request import Answer, Needs, Reports, Request, Resources
from playground.preset.limits import check_data
from playground.preset.rules import Ban, Bias
from playground.preset.run_limits import PHRASE, check_runnable
from playground.preset.schema import Preset
from playground.preset.syntax import parse
from playground.runs.browser_json import safe_seed
from playground.runs.step import Token
from playground.serving.models import Models
from playground.steering.bias.spelling import spell
from playground.steering.python_rules import plugin_schemas
from playground.ui.context_use import ContextUse, context_use
from playground.ui.forms import ModelChoice
from playground.ui.yaml_edits import edited_yaml

Text = Annotated[str, Body(embed=True)]
Data = Annotated[dict[str, Any], Body(embed=True)]

_FOUND = 60
_SPELLINGS = 8


def editor_routes(models: Models) -> APIRouter:
    """The routes behind the editors. Checks and token previews use a model only if it is loaded, and never wait."""
    routes = APIRouter(route_class=JsonRoute)

    @routes.get("/schema")
    def schema() -> dict[str, Any]:
        whole = Preset.model_json_schema() | {"plugins": plugin_schemas()}
        whole["properties"]["overflow"]["default"] = None  # the page's differs, so either choice is written down
        return whole

    @routes.post("/check")
    def check(preset: Data, model: Text) -> dict[str, Any]:
        """The preset's faults, and the warnings about its token ids if they are another model's."""
        warnings: list[str] = []
        try:
            checked = _unless_unfilled(preset)
            if checked and (loaded := models.peek(model)):
                stand_ins = dict.fromkeys(checked.roles, loaded)  # a second model is checked when it runs
                warnings = Run.compile(loaded, checked, models=stand_ins).programs[0].warnings
        except PlaygroundError as error:
            return {"problems": problems(error), "warnings": []}
        return {"problems": [], "warnings": [each for each in warnings if each.startswith("model: the token ids")]}

    @routes.post("/context")
    def context(text: _TextOrder) -> ContextUse | None:
        """None while the model is loading, and for a text that cannot be run."""
        if not (loaded := models.peek(text.model)):
            return None
        try:
            preset = with_exact_ids(text.preset | {"overflow": "trim"}, text.pieces, loaded)
            guides = {role: models.peek(text.models.get(role, "")) or loaded for role in preset.roles}
            other = models.peek(text.baseline_model) if text.baseline_model else None
            return context_use(Program(loaded, preset, models=guides, other=other))
        except PlaygroundError:
            return None

    @routes.post("/yaml")
    def write_yaml(preset: Data, text: Text = "") -> str:
        """`text` is the YAML as it was, whose comments are kept."""
        check_data(preset)
        return edited_yaml(text, preset)

    @routes.post("/parse")
    def read_yaml(text: Text) -> dict[str, Any]:
        return typed_data(text)

    @routes.post("/tokens")
    def tokens(kind: Text, rule: Data, model: Text) -> list[list[dict[str, Any]]]:
        """Each spelling of a rule, as tokens. Nothing while the rule is unfinished or the model is loading."""
        loaded = models.peek(model)
        try:
            check_runnable(preset := Preset.from_dict({kind: [rule]}))
        except PlaygroundError:
            return []
        return _spellings(getattr(preset, kind)[0], loaded.vocabulary)[:_SPELLINGS] if loaded else []

    @routes.post("/vocabulary")
    def search(http: HttpRequest, query: Text, model: Text) -> Response:
        return answer_response(ServedRequest(_TokenSearch(query=query), models, model, {}), http)

    @routes.post("/phrases")
    def phrases(text: Text) -> list[tuple[str, int]]:
        return repeated_phrases(text)

    return routes


def typed_data(text: str) -> dict[str, Any]:
    """The keys that some YAML gives, checked."""
    typed = parse(text) or {}
    return {key: value for key, value in safe_seed(chosen_data(typed)).items() if key in typed}


def chosen_data(preset: Preset | dict[str, Any]) -> dict[str, Any]:
    """Checked, with the values that were set to their defaults, since adding the preset to others applies those."""
    checked = preset if isinstance(preset, Preset) else _unless_unfilled(preset)
    if checked is None:
        return checked_data(preset)
    needed = checked.to_dict()
    blank: tuple[object, ...] = (None, "", [], {}, "raw")
    return {key: value for key, value in stated_data(checked).items() if key in needed or value not in blank}


class _TextOrder(ModelChoice):
    preset: dict[str, Any]
    pieces: list[Piece] = []


class _TokenSearch(Request):
    query: str

    @property
    def needs(self) -> Needs:
        return "vocabulary"

    def run(self, resources: Resources) -> Reports:
        query, vocabulary = self.query, resources.model.vocabulary
        wanted = query.encode(errors="ignore").lower()
        found = [token for token, piece in enumerate(vocabulary.pieces) if wanted and wanted in piece.lower()]
        found.sort(key=lambda token: len(vocabulary.pieces[token].strip()))
        if query.isdecimal() and len(query) < 10 and int(query) < len(vocabulary):
            found.insert(0, int(query))
        yield Answer([Token(token, vocabulary.label(token)) for token in islice(dict.fromkeys(found), _FOUND)])


def _unless_unfilled(data: Any) -> Preset | None:
    """None for a template whose only faults are placeholders, which an experiment's rows will fill."""
    try:
        return Preset.from_dict(data)
    except PresetError as error:
        if faults := real_faults(error, data):
            raise PresetError(*faults[0], faults[1:]) from None
        return None


def _spellings(rule: object, vocabulary: Vocabulary) -> list[list[dict[str, Any]]]:
    if isinstance(rule, Bias):
        if max(rule.ids or rule.sequence or [0]) >= len(vocabulary):
            return []
        found = [(spelling.tokens, spelling.weights) for spelling in spell(rule, vocabulary)]
    else:
        text = (getattr(rule, "text", None) or "")[: PHRASE.most]
        ids = vocabulary.encode(" " + text.strip() if isinstance(rule, Ban) and text else text)
        found = [(ids, [0.0] * len(ids))]
    return [
        [{"id": token, "text": vocabulary.label(token), "weight": weight} for token, weight in zip(*each, strict=True)]
        for each in found
        if each[0]
    ]

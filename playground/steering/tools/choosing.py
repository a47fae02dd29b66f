"""Chooses the syntax of a preset's tool calls, for a model."""

from __future__ import annotations

from playground.chat.samples import Samples
from playground.preset.rules import Tools
from playground.steering.grammar import check
from playground.steering.tools.arguments import UnwritableError, json_schema
from playground.steering.tools.formats import FORMATS
from playground.steering.tools.grammar import ToolGrammar
from playground.steering.tools.learning import UnknownSyntaxError, learn_syntax
from playground.steering.tools.schemas import arguments_schema
from playground.steering.tools.syntax import Json, Syntax

_PLAIN = FORMATS["json"].syntax


def choose_syntax(place: str, tools: Tools, samples: Samples) -> tuple[Syntax, list[str]]:
    """The syntax and its warnings. Raises for a bad schema. `place` is where the preset has the tools."""
    warnings = []
    for index, definition in enumerate(tools.definitions.values()):
        source = {"json_schema": json_schema(arguments_schema(definition), Json())}
        warnings += check(f"{place}.functions[{index}]", source, samples.vocabulary)
    syntax, notes = _choose(place, tools, samples)
    return syntax, warnings + notes


def _choose(place: str, tools: Tools, samples: Samples) -> tuple[Syntax, list[str]]:
    if tools.format != "auto" and "format" in tools.model_fields_set:
        return FORMATS[tools.format].syntax, []
    own = samples.learned(learn_syntax)
    if tools.format != "auto":
        differs = isinstance(own, Syntax) and (own.heads, own.closing) != (_PLAIN.heads, _PLAIN.closing)
        advice = (
            f"{place}.format: this model has its own syntax for calls. Set format: auto to use it in place of json."
        )
        return _PLAIN, [advice] if differs else []
    # A template that writes no calls may still tell the model to use a format that has a name.
    source = samples.vocabulary.chat_template.source if samples.vocabulary.chat_template else ""
    name = next((name for name, form in FORMATS.items() if form.trigger and form.trigger in source), "json")
    named = FORMATS[name].syntax
    if own is None:
        return named, []
    fallback = f"{place}.format: calls are written as {name}, and not as this model's chat template writes them"
    if isinstance(own, UnknownSyntaxError):
        return named, [f"{fallback}, because {own}."]
    try:
        grammar = ToolGrammar(tools, own, samples.vocabulary)
    except UnwritableError as error:
        return named, [f"{fallback}, because its way of writing {error} is not understood."]
    return own, [
        f"{place} ({name}): {', '.join(each.not_enforced)} cannot be enforced in this model's own syntax. "
        "Check the arguments, or set format: json."
        for name, each in grammar.arguments.items()
        if each.not_enforced
    ]

"""Chooses the syntax of a preset's tool calls, for a model."""

from typing import NamedTuple

from playground.chat.samples import Samples
from playground.preset.rules import Tools
from playground.steering.json_schema.rules import from_schema
from playground.steering.tools.formats import FORMATS
from playground.steering.tools.grammar import ToolGrammar, UnwritableError
from playground.steering.tools.learning import UnknownSyntaxError, learn_syntax
from playground.steering.tools.schemas import arguments_schema
from playground.steering.tools.syntax import Syntax


class CompiledTools(NamedTuple):
    """Tools made ready for one model."""

    syntax: Syntax
    warnings: list[str]


def compile_tools(place: str, tools: Tools, samples: Samples) -> CompiledTools:
    """Raises for a bad schema. `place` is where the preset has the tools."""
    warnings = []
    for index, definition in enumerate(tools.definitions.values()):
        warnings += from_schema(f"{place}.functions[{index}]", arguments_schema(definition), samples.vocabulary)[1]
    syntax, notes = _choose(place, tools, samples)
    return CompiledTools(syntax, warnings + notes)


def _choose(place: str, tools: Tools, samples: Samples) -> tuple[Syntax, list[str]]:
    if tools.format != "auto":
        return FORMATS[tools.format].syntax, []
    own = samples.learned(learn_syntax)
    # A template that writes no calls may still tell the model to use a format that has a name.
    source = samples.vocabulary.chat_template.every_source if samples.vocabulary.chat_template else ""
    name = next((name for name, form in FORMATS.items() if form.trigger and form.trigger in source), "json")
    named = FORMATS[name].syntax
    if own is None:
        return named, []
    fallback = f"{place}.format: calls are written as {name}, and not as this model's chat template writes them"
    if isinstance(own, UnknownSyntaxError):
        return named, [f"{fallback}, because {own}."]
    try:
        ToolGrammar(tools, own, samples.vocabulary)
    except UnwritableError as error:
        return named, [f"{fallback}, because its way of writing {error} is not understood."]
    return own, []

"""The Lark grammar of a reply that calls tools."""

from __future__ import annotations

import json
import re
from typing import Any

from backends import Vocabulary
from playground.preset.rules import Tools
from playground.steering.grammar import FEW_BLANKS, Source, with_layout
from playground.steering.tools.formats import FORMATS


def arguments_schema(definition: dict[str, Any]) -> dict[str, Any]:
    """A function takes only the parameters that it names, unless it says otherwise."""
    parameters = definition.get("parameters") or {}
    composed = parameters.keys() & {"$ref", "allOf", "anyOf", "oneOf"}
    if composed:
        return with_layout({"type": "object", **parameters}, FEW_BLANKS)
    properties = parameters.get("properties") or {}
    if isinstance(properties, dict):  # anything else is llguidance's to refuse
        required = parameters.get("required")
        unlisted = [key for key in required if isinstance(key, str)] if isinstance(required, list) else []
        properties = properties | {key: {} for key in unlisted if key not in properties}
    schema = {"type": "object", "additionalProperties": False, **parameters, "properties": properties}
    return with_layout(schema, FEW_BLANKS)


def tool_grammar(tools: Tools, vocabulary: Vocabulary, *, opened: bool) -> Source:
    """`opened` says that the prompt already ends with the first call's opening."""
    form = FORMATS[tools.format]

    def literal(text: str) -> str:
        items = []
        for part in filter(None, re.split(r"(<[^<>\s]+>)", text)):
            token = vocabulary.special_id(part)
            if token not in vocabulary.end_ids:  # an end token is allowed wherever the grammar is satisfied
                items.append(json.dumps(part) if token is None else f"<[{token}]>")
        return " ".join(items)

    def prose_until(rule: str, marker: str) -> str:
        plain = vocabulary.special_id(marker) is None
        return f"{rule}[lazy]: TEXT {literal(marker)}" if plain else f"{rule}: TEXT {literal(marker)}"

    definitions = tools.definitions
    names = list(definitions) if tools.choice in ("auto", "required") else [tools.choice]
    # Each function has a %json of its own, so that $defs of the same name do not meet.
    rules = [
        f"call{index}: {literal(name + form.middle)} %json {json.dumps(arguments_schema(definitions[name]))}"
        for index, name in enumerate(names)
    ]
    rules.append(f"call: ({' | '.join(f'call{index}' for index in range(len(names)))}) {literal(form.closing)}")
    several = form.between is not None and tools.choice in ("auto", "required")
    more = f"({literal((form.between or '') + form.opening)} call)*" if several else ""
    ending = literal(form.ending)  # optional: a model that was not trained on it ends with its own end token
    rules.append(f"calls: call {more} {ending and f'({ending})?'}")

    opening = "" if opened else literal(form.opening)
    if tools.choice != "auto" or (opened and not form.prose):
        rules.append(f"start: {opening} calls")
    elif not form.trigger:
        rules += [f"start: PROSE | {opening} calls", rf"PROSE: /\s*[^\s\{form.opening[0]}](?s:.*)/"]
    else:
        answers = ["TEXT", f"lead {literal(form.opening.removeprefix(form.trigger))} calls"]
        # Prose may not spell out a special trigger letter by letter: it would read as a call that nothing checked.
        spelt = "" if vocabulary.special_id(form.trigger) is None else f" & ~(ANY {json.dumps(form.trigger)} ANY)"
        rules += ["ANY: /(?s:.*)/", f"TEXT: ANY{spelt}", prose_until("lead", form.trigger)]
        if form.ending:
            answers.append("closed")
            rules.append(prose_until("closed", form.ending))
        answer = f"({' | '.join(answers)})"
        rules.append(f"start: {opening} (calls | {literal(form.prose)} {answer})" if form.prose else f"start: {answer}")
    return {"lark_grammar": "\n".join(rules)}

"""Asks "why not" about a value for one field: puts it in the place of the value that was written."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from playground.engine.probing.probe import Probe
from playground.errors import PresetError
from playground.explain.why_not import WhyNot, try_phrase
from playground.runs.field import Field, fields_at

_LED_ASTRAY = "Nothing rules it out, but the model began other text, which the grammar finished as the written value."


def try_value(probe: Probe, text: str, path: str) -> WhyNot:
    """`text` is the value as JSON. Where a string was written, another needs no quotes."""
    field, *others = fields_at(probe.result.fields if probe.result else (), path, "field")
    if others or field.path != path or field.unfinished:
        what = "is unfinished" if field.unfinished else f"holds other values, such as {field.path}"
        raise PresetError("field", f"{path[:60]!r} {what}. Name one whole value.")
    if not isinstance(text, str):
        raise PresetError("text", "it is not text. Give the value as JSON.")
    first = field.steps[0]
    texts = [step.text for step in probe.steps[first : field.steps[-1] + 2]]
    written, value = "".join(texts), _read(text, field)
    start, end, is_json = _span(written, field.value)
    spelled = json.dumps(value, ensure_ascii=False) if is_json or not isinstance(value, str) else value
    # A closing quote shares its token with what follows, and 12 must not pass for the start of 123.
    own = "".join(texts[: len(field.steps)])
    is_start = written[start:end].startswith(spelled) and len(spelled) < end - start
    after = (own[end:] or written[end:]) if is_start or isinstance(value, str) else ""
    found = try_phrase(probe, written[:start] + spelled + after, first, exact=True)
    return replace(found, verdict=_LED_ASTRAY) if _was_led_astray(found, field) else found


def _was_led_astray(found: WhyNot, field: Field) -> bool:
    """As when "s" beats "b" for the sake of "sales", and an enum then makes it "shipping"."""
    if found.fails_at is None or found.guided_logprob == -math.inf or found.cause not in ("outdrawn", "cut"):
        return False
    return field.forced and field.step > found.at + found.fails_at and math.exp(found.logprob) > field.probability


def _read(text: str, field: Field) -> Any:
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if value is None or isinstance(value, str) or not isinstance(field.value, str):
            return value
    return text


def _span(written: str, value: Any) -> tuple[int, int, bool]:
    """Where the value is in its steps' text, and whether it is JSON there, and not a call's own notation."""
    lead = len(written) - len(written.lstrip())
    for start in range(lead, lead + 16):  # its first token may hold the end of the key
        with suppress(ValueError):
            found, end = json.JSONDecoder(strict=False).raw_decode(written, start)
            if found == value:
                return start, end, True
    if (start := written.find(str(value))) < 0:
        raise PresetError("field", "its value is not written as plain text here. Ask about its step instead.")
    return start, start + len(str(value)), False

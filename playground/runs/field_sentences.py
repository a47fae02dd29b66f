"""The field report in words."""

import json
import math

from playground.preset.naming import quote, shorten
from playground.runs.field import Field, is_new_number
from playground.runs.record import Record
from playground.runs.sentences import percent

_LISTED = 5  # alternatives
_BEGINS = {'"': "a string", '""': "an empty string", "{": "an object", '{"': "an object", "[": "a list", '["': "a list"}


def field_name(result: Record, field: Field) -> str:
    """Its path, with the call's number if there are several."""
    several = any(each.call for each in result.fields)
    return (f"call {field.call + 1}: " if several and field.call is not None else "") + (field.path or "the value")


def field_flag(field: Field) -> str:
    """The word that it is marked with, if any. Being forced is no mark, as such values are as often right as others."""
    return "unfinished" if field.unfinished else "doubtful" * field.doubtful


def value_text(value: object, longest: int = 60) -> str:
    """Cut short if it is long."""
    return shorten(json.dumps(value, ensure_ascii=False), longest)


def chance(probability: float) -> str:
    """As the sentences about a step give it."""
    return percent(math.log(probability) if probability > 0 else None)


def alternatives_line(field: Field) -> str:
    """Such as `"high" 61%, "low" 39%`."""
    listed = [f"{value_text(each.value)} {chance(each.share)}" for each in field.alternatives[:_LISTED]]
    return ", ".join(listed) + (f" and {more} more" if (more := len(field.alternatives) - _LISTED) > 0 else "")


def wanted_in_words(token: str) -> str:
    """For a refused token whose place in its value is not known, so that a bare quote may open a string or end it."""
    return "a quote mark" if token == '"' else _BEGINS.get(token.strip()) or quote(token)


def field_verdict(result: Record, field: Field) -> str:
    """Why it is unfinished, forced or doubtful. Nothing for any other field."""
    if field.unfinished:
        return f"The run ended inside this value, after {len(field.steps):,} of its tokens."
    said = []
    if field.doubtful and field.forced and is_new_number(field.value, result.prompt_text):
        said.append("The prompt has no such number.")
    elif field.doubtful:
        among = min(1.0, field.probability * math.exp(min(field.pressure, 700)))
        said.append(f"Among what the grammar allowed, the model gave this value only {chance(among)}.")
    if field.forced:
        refused = chance(-math.expm1(-(result.steps[field.step].pressure or 0.0)))
        wanted = f"The model wanted to write {_described(field)}. " if field.wanted else ""
        said.append(f"{wanted}The grammar refused {refused} of the model's probability at step {field.step}.")
    return " ".join(said)


def _described(field: Field) -> str:
    """A lone sign says little, so it is named by what it would have done."""
    sign = (field.wanted or "").strip()
    if sign[:1] == '"' and isinstance(field.value, str) and field.step > field.steps[0] and field.wanted == sign:
        return "the end of the string"
    return _BEGINS.get(sign) or quote(field.wanted or "")

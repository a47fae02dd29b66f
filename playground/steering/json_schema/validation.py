"""Checks a finished value against the whole of its JSON Schema, and its pydantic class if it has one."""

import copy
import json
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, partial
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker, ValidationError, validators
from pydantic import ValidationError as ClassError
from referencing import Registry

from playground.preset.json_schemas import ModelSchema, Schema, subschemas
from playground.preset.patterns import TIMEOUT
from playground.steering.json_schema.ecma import Pattern
from playground.steering.json_schema.formats import FORMATS
from playground.steering.json_schema.patterns import is_found
from playground.steering.json_values import path_text

TIME_LIMIT = 5.0  # seconds for one value; unions inside unions can take for ever
_MAX_FAULTS = 3
_deadline = ContextVar[float]("deadline")

Check = Callable[[Any, Any, Any, Schema], Iterator[ValidationError] | None]  # of one keyword, as jsonschema calls it


class InvalidValueError(Exception):
    """The message names the places where the value breaks its schema."""


def validated(schema: Schema, value: Any) -> Any:
    """The value, or the instance of the schema's class. Raises `InvalidValueError`, also if it cannot be checked."""
    try:
        text = json.dumps(value, allow_nan=False)
    except ValueError:
        raise InvalidValueError("A number in it is too large to be read as anything but infinity") from None
    try:
        faults = list(islice(_faults(schema, value), _MAX_FAULTS))
        if not faults:
            return schema.adapter.validate_json(text) if isinstance(schema, ModelSchema) else value
    except ClassError as error:
        faults = [_placed(each["loc"], each["msg"]) for each in error.errors()[:_MAX_FAULTS]]
    except TimeoutError:
        faults = [f"the check ran past its limit of {TIME_LIMIT:g} s, or {TIMEOUT:g} s for one pattern"]
    except Exception as error:  # a malformed keyword fails in any way, and so may a class's own validator
        faults = [f"it could not be checked ({type(error).__name__}: {str(error)[:200]})"]
    raise InvalidValueError("; ".join(faults))


def knows_keyword(root: Schema, keyword: str) -> bool:
    """Whether the keyword restricts a value, in the draft that the schema is written in."""
    return keyword in _validator(draft_of(root)).VALIDATORS


def can_check_format(name: str) -> bool:
    """Any text passes for another format."""
    return name in _formats().checkers


def _faults(schema: Schema, value: Any) -> Iterator[str]:
    _deadline.set(time.monotonic() + TIME_LIMIT)
    root = copy.deepcopy(dict(schema))
    for _, node in subschemas(root):
        node.pop("$schema", None)  # jsonschema would go back to its own class there
        if isinstance(patterns := node.get("patternProperties"), dict):
            node["patternProperties"] = {_as_list_of_keys(pattern, value): each for pattern, each in patterns.items()}
    validator = _validator(draft_of(schema))(root, format_checker=_formats(), registry=Registry())  # it fetches nothing
    for error in validator.iter_errors(value):
        message = error.message if len(error.message) < 200 else "it does not satisfy one of the schema's keywords"
        yield _placed(error.absolute_path, f"{message} ({error.validator})")


def _placed(path: Any, message: str) -> str:
    return f"{path_text(path)}: {message}" if path else message


def _as_list_of_keys(pattern: str, value: Any) -> str:
    """jsonschema searches keys with `re`, which has no time limit and other syntax. So it gets only the answers."""
    found, waiting = set[str](), [value]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            found.update(key for key in node if _search(pattern, key))
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return rf"(?#{pattern.encode().hex()})^(?:{'|'.join(map(re.escape, sorted(found))) or '(?!)'})\Z"


def _search(pattern: str, text: str) -> bool:
    _check_time()
    return is_found(pattern, text)


def _check_time() -> None:
    if time.monotonic() > _deadline.get():
        raise TimeoutError


def draft_of(root: Schema) -> Any:
    """The validator class of the draft that the schema is written in."""
    named = isinstance(root.get("$schema"), str) and "draft-03" not in root["$schema"]
    return validators.validator_for(root if named else {}, default=Draft202012Validator)


@cache
def _validator(draft: Any) -> Any:
    """The draft's own, but reading the forms of older drafts as the grammar does, and with a time limit."""
    checks: dict[str, Check] = {"dependencies": Draft7Validator.VALIDATORS["dependencies"], **draft.VALIDATORS}
    checks |= {"pattern": _pattern, "multipleOf": _multiple_of, "items": partial(_items, checks["items"])}
    checks["additionalItems"] = Draft7Validator.VALIDATORS["additionalItems"]
    for bound in ("minimum", "maximum"):
        exclusive = f"exclusive{bound.title()}"
        checks[bound] = Draft7Validator.VALIDATORS[bound]
        checks[exclusive] = partial(_exclusive, Draft7Validator.VALIDATORS[exclusive], bound)
    return validators.extend(draft, {keyword: partial(_timed, check) for keyword, check in checks.items()})


def _timed(check: Check, *arguments: Any) -> Iterator[ValidationError] | None:
    _check_time()
    return check(*arguments)


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern}")


def _multiple_of(validator: Any, factor: float, value: Any, schema: Schema) -> Iterator[ValidationError]:
    """In decimals, where 0.3 is a multiple of 0.1."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(factor)):
        yield ValidationError(f"{value} is not a multiple of {factor}")


def _items(check: Check, validator: Any, items: Any, value: Any, schema: Schema) -> Iterator[ValidationError] | None:
    return (Draft7Validator.VALIDATORS["items"] if isinstance(items, list) else check)(validator, items, value, schema)


def _exclusive(
    check: Check, bound: str, validator: Any, limit: Any, value: Any, schema: Schema
) -> Iterator[ValidationError] | None:
    """Draft 4 writes `true` beside the plain bound."""
    limit = schema.get(bound) if limit is True else limit
    return None if limit is False or limit is None else check(validator, limit, value, schema)


@cache
def _formats() -> FormatChecker:
    checker = FormatChecker()
    for name, pattern in FORMATS.items():
        checker.checks(name)(partial(_has_format, pattern))
    checker.checks("regex", raises=ValueError)(_is_regex)
    return checker


def _has_format(pattern: str, value: object) -> bool:
    return not isinstance(value, str) or _search(pattern, value)


def _is_regex(value: object) -> bool:
    return not isinstance(value, str) or bool(Pattern(value))

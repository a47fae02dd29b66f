"""Values as other tools write them. Each reader raises `Unreadable`, whose message never quotes the value."""

from __future__ import annotations

import math
import re
from typing import Any

from playground.errors import PresetError
from playground.preset.limits import check_data
from playground.preset.syntax import parse_json

_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf|infinity)", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_SIGNS = str.maketrans({"−": "-", "–": "-", "∞": "inf"})


class Unreadable(ValueError):
    """One setting or row cannot be used. The rest of the file can."""


def number(value: object) -> float:
    """Also from a string, with a decimal point or, where that cannot be a thousands sign, a decimal comma."""
    if isinstance(value, str):
        written = value.strip().lower().translate(_SIGNS).replace(".inf", "inf")
        if _GROUPED.fullmatch(written):
            raise Unreadable("its comma could mark decimals or thousands. Write the number with a point")
        written = written.replace(",", ".")
        if len(written) < 400 and _NUMBER.fullmatch(written):
            return float(written)
    elif isinstance(value, int | float) and not isinstance(value, bool) and (abs(value) < 1e300 or value == -math.inf):
        return float(value)
    raise Unreadable("it is not a number")


def bias(value: object) -> float:
    """A number, or `false`, with which llama.cpp forbids a token."""
    return -math.inf if value is False or value in ("false", "False") else number(value)


def is_number(value: object) -> bool:
    """Whether `number` can read it."""
    try:
        number(value)
    except Unreadable:
        return False
    return True


def whole(value: object) -> int:
    """An integer, also from a string or from a float with no fraction."""
    if type(value) is int or (isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,30}\s*", value)):
        return int(value)  # a float would round a 64-bit seed
    if not number(value).is_integer():
        raise Unreadable("it is not a whole number")
    return int(number(value))


def switch(value: object) -> bool:
    """True or false, also from a number or a word such as `on` or `no`."""
    if isinstance(value, bool | int | float):
        return bool(value)
    if isinstance(value, str) and value.strip().lower() in _SWITCHES:
        return _SWITCHES[value.strip().lower()]
    raise Unreadable("it is neither true nor false")


def text(value: object) -> str:
    """A string, or a number as it is written."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Unreadable("it is not text")
    return str(value)


def items(value: object) -> list[Any]:
    """A list, unchanged."""
    if not isinstance(value, list):
        raise Unreadable("it is not a list")
    return value


def mapping(value: object) -> dict[str, Any]:
    """A dictionary, also from a string of JSON."""
    value = embedded_json(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise Unreadable("it is not a mapping of keys to values")
    return value


def pair(value: object) -> tuple[Any, Any]:
    """The two items of a list that has exactly two."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise Unreadable("it is not a pair")
    return value[0], value[1]


def texts(value: object) -> list[str]:
    """One text or a list of them, less the empty ones. The list may be JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        listed = embedded_json(value)
        value = listed if isinstance(listed, list) and listed and all(type(item) is str for item in listed) else value
    return [text(item) for item in (value if isinstance(value, list) else [value]) if item not in ("", None)]


def quoted_texts(value: object) -> list[str]:
    """A list, or one inside a string: JSON, quoted items with no brackets, or bare items between commas."""
    if not isinstance(value, str):
        return texts(value)
    inner = value.strip()
    inner = inner[1:-1] if inner[:1] + inner[-1:] == "[]" else inner
    inner = inner.strip().removesuffix(",")
    if isinstance(found := embedded_json(f"[{inner}]"), list):
        return texts(found)
    quoted = r"""(?s)"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'"""
    if len(inner) < 10_000 and not re.sub(quoted, "", inner).strip(", \n"):  # a Python list
        return texts([_unescape(double or single) for double, single in re.findall(quoted, inner)])
    return texts(value.split(","))


def token_ids(value: object) -> list[int]:
    """From a list, one id, or a string of them between commas, with or without brackets."""
    if isinstance(value, str):
        value = [part for part in value.strip().strip("[]()").split(",") if part.strip()]
    try:
        ids = [whole(item) for item in (value if isinstance(value, list) else [value])]
    except Unreadable:
        ids = []
    if not ids or min(ids) < 0:
        raise Unreadable("it is not a list of token ids")
    return ids


def is_id(value: str) -> bool:
    """Whether it is written as an integer. A negative one counts, so that it is reported as a bad id."""
    return bool(re.fullmatch(r"-?[0-9]+", value))


def is_id_list(value: str) -> bool:
    """Whether it is written like `[1, 2]`."""
    return bool(re.fullmatch(r"\[\s*+[0-9][0-9,\s]*+\]", value))


def embedded_json(value: str) -> Any:
    """None if the string is not JSON."""
    try:
        data = parse_json(value)
        check_data(data)
    except (ValueError, PresetError):
        return None
    return data


def _unescape(value: str) -> str:
    return re.sub(r"""\\([nrt\\'"])""", lambda sign: {"n": "\n", "r": "\r", "t": "\t"}.get(sign[1], sign[1]), value)

"""Damages valid input: its text a few characters at a time, or its data a value at a time."""

import copy
import math

from playground import Preset

NUMBERS = [0, 1, -1, 2, 7, 255, 0.5, -0.5, 2**31, 2**63, 2**64, 10**30, 10**400, -(10**400), 1e308, 1e-320, 1e6, 1000]
NUMBERS += [math.inf, -math.inf, math.nan]
SIGNS = [*"\"'\\/()[]{}<>|*+?.,;:=-#&!%@^$~` \t\n\r\0", "\r\n", "::=", "{{", "}}", '"""', "- ", ": ", "<<", "//", "---"]
SIGNS += ["\ud800", "\ufeff", "\x9b", "\u2028", "\xa0", "é", "e\u0301", "🦜", "猫", "ال", "ﷺ", "İ", "²", "٣", "\u200b"]
SIGNS += ["null", "true", "NaN", "-inf", "1e999", "9" * 30, "9" * 5000, "0x1", "\\x", "\\u", "\\ud800", "\\U00110000"]
SIGNS += ["(?R)", "(?i)", "(?x)", "(?V1)", "(?a)", "\\K", "\\b", "{2,1}", "{9999}", "{0}", "[^", "&a ", "*a", "!!set "]
WORDS = [
    "",
    " ",
    "a",
    " red",
    "a b",
    "{{x}}",
    "[1]",
    "{}",
    "auto",
    "chat",
    "mask",
    "lookahead",
    "<|im_end|>",
    "<think>",
]
WORDS += ["#", "#/$defs/a", "object", "array", "string", "integer", "x" * 300]
_SCHEMA = Preset.model_json_schema()
KEYS = sorted({key for part in [_SCHEMA, *_SCHEMA["$defs"].values()] for key in part.get("properties", ())})
KEYS += ["$ref", "type", "properties", "items", "enum", "const", "anyOf", "allOf", "required", "pattern", "minimum"]


def text(dice, source):
    """With a few characters added, dropped, moved or repeated."""
    for _ in range(dice.choice([1, 1, 2, 5])):
        start = dice.randint(0, len(source))
        end = start + dice.choice([0, 0, 1, 1, 3, 20])
        other = dice.randint(0, len(source))
        sign = dice.choice(SIGNS)
        middle = dice.choice(["", sign, sign, sign, sign[:9] * 600, source[other : other + 30], source[start:end] * 3])
        source = source[:start] + middle + ("" if dice.random() < 0.03 else source[end:])
    return source


def value(dice, depth=2):
    """Any JSON value."""
    kind = dice.randrange(9 if depth else 7)
    if kind < 7:
        return dice.choice([NUMBERS, NUMBERS, WORDS, WORDS, SIGNS, [None, True, False], [None, [], {}]][kind])
    items = [value(dice, depth - 1) for _ in range(dice.randint(1, 3))]
    return items if kind == 7 else {dice.choice(KEYS): item for item in items}


def data(dice, source):
    """A copy with a few values changed, dropped, added or moved."""
    root = [copy.deepcopy(source)]
    for _ in range(dice.choice([1, 1, 1, 2, 3])):
        holder, key = _place(dice, root)
        old, choice = holder[key], dice.random()
        if choice < 0.1 and holder is not root:
            del holder[key]
        elif choice < 0.2:
            other, other_key = _place(dice, root)
            holder[key] = copy.deepcopy(other[other_key])
        elif choice < 0.7 and isinstance(old, dict):
            old[dice.choice(KEYS)] = copy.deepcopy(value(dice))
        elif choice < 0.7 and isinstance(old, list):
            holder[key] = copy.deepcopy(old) + copy.deepcopy(dice.choice([old, [value(dice)]]))
        elif choice < 0.7 and not isinstance(old, bool | None):
            holder[key] = text(dice, old) if isinstance(old, str) else dice.choice(NUMBERS)
        else:
            holder[key] = copy.deepcopy(value(dice))
    return root[0]


def _place(dice, root):
    """Each level is as likely as the next, so that a long list does not take every change."""
    holder, key = root, 0
    while isinstance(inner := holder[key], list | dict) and inner and dice.random() < 0.9:
        holder, key = inner, dice.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
    return holder, key

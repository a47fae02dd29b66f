"""The Lark grammar of a reply that calls tools."""

import json
import re
from dataclasses import replace
from fractions import Fraction
from functools import partial

from backends import Vocabulary
from playground.preset.json_schemas import Schema
from playground.preset.rules import Tools
from playground.steering.characters import Spelling, set_of
from playground.steering.grammar import Source
from playground.steering.json_schema.members import Member, array_choices, object_choices
from playground.steering.json_schema.numbers import Numbers
from playground.steering.json_schema.reading import read_schema
from playground.steering.json_schema.rules import FEW_BLANKS, JsonRules, options_of
from playground.steering.json_schema.shapes import Array, Constant, Object, Shape, Value
from playground.steering.json_schema.strings import NOTHING, Strings, Text, is_empty
from playground.steering.lark import Lark
from playground.steering.tools.schemas import arguments_schema
from playground.steering.tools.syntax import CDATA, ID, INDEX, KEY, NAME, Json, Kind, Notation, Syntax, terminator

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_PYTHON_ESCAPES = tuple(zip("\\'\"\n\r\t", "\\'\"nrt", strict=True))
_FREE_KEY = r"^[\p{L}\p{N}_-]{1,100}$"


class UnwritableError(Exception):
    """The syntax has no known way to write a value that the schema demands."""


class ToolGrammar:
    """Raises `UnwritableError` if the syntax cannot write some function's arguments."""

    def __init__(self, tools: Tools, syntax: Syntax, vocabulary: Vocabulary) -> None:
        self._syntax, self._lark = syntax, Lark(vocabulary)
        self._may_speak = tools.choice == "auto"
        names = tools.definitions if tools.choice in ("auto", "required") else [tools.choice]
        self._several = tools.parallel and tools.choice in ("auto", "required")
        definitions = tools.definitions
        self._arguments = {name: _Arguments(self._lark, syntax, arguments_schema(definitions[name])) for name in names}

    def source(self, *, opened: bool = False, space: str = "", gap: str = "", words: bool = True) -> Source:
        """Call it once. `space` comes before calls, and `gap` before the lead of an answer in words.

        `opened` says that the prompt already ends with the first call's opening. Without `words` it is only calls.
        """
        syntax, lark = self._syntax, self._lark
        later = f"{self._call(syntax.later_head)}*" if self._several and syntax.later_head is not None else ""
        # The farewell is optional: a model that was not trained on it ends with its own end token.
        endings = [
            ending + farewell for ending in syntax.endings[0 if later else -1 :] for farewell in ("", syntax.farewell)
        ]
        rest = lark.rule(f"{later} {lark.rule(*dict.fromkeys(map(lark.literal, endings)))}")
        given = len(syntax.opening) if opened else 0
        others = syntax.heads[1:] if self._may_speak and not opened else ()
        heads = [syntax.heads[0][given:] if opened else space + syntax.heads[0], *others]
        choices = [f"{self._call(head)} {rest}" for head in heads]
        may_speak = self._may_speak and words
        if may_speak and syntax.lead:
            choices.append(f"{lark.literal(syntax.lead[given:] if opened else gap + syntax.lead)} {self._words(rest)}")
        elif may_speak and not opened and syntax.trigger:
            choices = [self._words(rest)]
        elif may_speak and not opened:
            start = re.escape(syntax.opening[:1]).replace("/", r"\/") or r"\s"
            choices.append(rf"/\s*[^\s{start}](?s:.*)/")
        lark.rule(*choices, name="start")
        return str(lark)

    def _words(self, rest: str) -> str:
        """Prose, which may turn into calls."""
        syntax, lark = self._syntax, self._lark
        # Prose may not spell out a special trigger letter by letter: it would read as a call that nothing checked.
        text = "ANY" if not syntax.trigger or lark.is_plain(syntax.trigger) else lark.without(syntax.trigger)
        choices = [text]
        if syntax.trigger:
            call = self._call(syntax.heads[0].removeprefix(syntax.trigger))
            choices.append(f"{lark.until(text, syntax.trigger)} {call} {rest}")
        if not syntax.trigger.startswith(syntax.tail):
            choices.append(lark.until(text, syntax.tail))
        return lark.rule(*choices)

    def _call(self, head: str) -> str:
        calls = (
            f"{self._pattern(head, name)} {arguments.rule} {self._pattern(self._syntax.closing, name)}"
            for name, arguments in self._arguments.items()
        )
        return self._lark.rule(*calls)

    def _pattern(self, text: str, name: str) -> str:
        free = {ID: f"/{self._syntax.id_pattern}/", INDEX: "/[0-9]{1,4}/"}
        parts = re.split(f"([{ID}{INDEX}])", text)
        return " ".join(free.get(part) or self._lark.literal(part, {NAME: name}) for part in parts)


class _Arguments:
    """`rule` is the grammar of one function's arguments, in JSON or in another notation."""

    def __init__(self, lark: Lark, syntax: Syntax, schema: Schema) -> None:
        self._lark, self._syntax, self._options = lark, syntax, options_of("tools", schema)
        self._styles: dict[Json, JsonRules] = {}
        shapes = [each for each in read_schema("tools", schema)[0].shapes if isinstance(each, Object)]
        self.rule = lark.rule(*(self._container(each, syntax.arguments) for each in shapes))
        lark.finish()

    def _json(self, shape: Shape, style: Json) -> str:
        if style not in self._styles:
            layout = FEW_BLANKS
            if style.separators:
                layout = {"item_separator": style.separators[0], "key_separator": style.separators[1]}
            self._styles[style] = JsonRules(self._lark, layout, self._options, sorts_keys=style.sorts_inner_keys)
        if style.sorts_keys and isinstance(shape, Object):
            shape = replace(shape, listed=dict(sorted(shape.listed.items())))
        return self._styles[style].rule(Value([shape]))

    def _container(self, shape: Array | Object, notation: Json | Notation) -> str:
        if isinstance(notation, Json):
            return self._json(shape, notation)
        write = partial(self._object, shape) if isinstance(shape, Object) else partial(self._list, shape)
        return self._lark.promise((self, shape, id(notation)), partial(write, notation))

    def _object(self, shape: Object, notation: Notation) -> list[str]:
        lark, listed = self._lark, []
        keys = [key for key, value in shape.listed.items() if value.shapes]
        for key in sorted(keys, key=str.lower) if notation.sorts_keys else keys:
            values = self._values(shape.listed[key], notation, key)
            first, later = (
                lark.rule(*(f"{lark.literal(lead + KEY + before, {KEY: key})} {value}" for before, value in values))
                for lead in (notation.first, notation.separator)
            )
            listed.append(Member(first, later, key in shape.required))
        others = [] if listed else self._other_keys(shape, notation)
        if shape.fewest > len(listed) and not others:
            raise UnwritableError("keys that the schema does not list")
        return object_choices(lark, shape, listed, others, lark.literal(notation.last), lark.literal(notation.empty))

    def _other_keys(self, shape: Object, notation: Notation) -> list[Member]:
        lark, members = self._lark, []
        for keys, value in ((keys, value) for keys, value in shape.others if value.shapes):
            keys = replace(keys, patterns=(*keys.patterns, _FREE_KEY))
            if any(KEY in before + after for before, after in notation.around.values()) or is_empty(keys):
                raise UnwritableError("keys that the schema does not list")
            values = (f"{lark.literal(before)} {rule}" for before, rule in self._values(value, notation, ""))
            entry = f"{Strings(lark, Spelling()).any_of(keys)} {lark.rule(*values)}"
            first, later = (f"{lark.literal(lead)} {entry}" for lead in (notation.first, notation.separator))
            members.append(Member(first, later))
        return members

    def _values(self, value: Value, notation: Notation, key: str) -> list[tuple[str, str]]:
        """What comes between the key and the value, with the rule for the value and what follows it."""
        by_start: dict[str, list[str]] = {}
        is_anything = len(set(map(_kind, value.shapes))) == 6
        for shape in value.shapes:
            kind = _kind(shape)
            if kind in notation.around and (kind not in ("array", "object") or self._syntax.inside(kind, notation)):
                before, after = notation.around[kind]
                by_start.setdefault(before, []).append(self._value(shape, notation, after.replace(KEY, key)))
            elif kind != "null" and not is_anything:
                raise UnwritableError(f"a value of type {kind}")
        if not by_start:
            raise UnwritableError(f"the value of {key}")
        return [(before, self._lark.rule(*values)) for before, values in by_start.items()]

    def _value(self, shape: Shape, notation: Notation, after: str = "") -> str:
        lark = self._lark
        if isinstance(shape, Text):
            return self._string(shape, notation, after)
        if isinstance(shape, Array | Object):
            inside = self._syntax.inside(_kind(shape), notation)
            assert inside is not None
            return f"{self._container(shape, inside)} {lark.literal(after)}"
        if isinstance(shape, Numbers) or isinstance(shape.value, Fraction):
            return f"{self._json(shape, Json((',', ':')))} {lark.literal(after)}"
        if isinstance(shape.value, str):
            start, text, end = _quoted(shape.value, notation)
            return lark.literal(start + KEY + end + after, {KEY: text})
        return lark.literal(notation.constants[(True, False, None).index(shape.value)] + after)

    def _list(self, shape: Array, notation: Notation) -> list[str]:
        def item(value: Value) -> str:
            return self._lark.rule(*(self._value(each, notation) for each in value.shapes))

        return array_choices(self._lark, shape, item, ('"["', json.dumps(notation.comma), '"]"', '"[" "]"'))

    def _string(self, text: Text, notation: Notation, after: str) -> str:
        lark, quote = self._lark, notation.quote
        if len(quote) == 1:
            quotes = "'\"" if notation.escapes and quote == "'" else quote  # Python takes either
            bodies = [lark.terminal(self._in_quotes(text, each, notation)) for each in quotes]
            return f"({' | '.join(bodies)}) {lark.literal(after)}"
        limits = "" if text == Text() else Strings(lark, Spelling()).any_of(text) or NOTHING
        space, marker, rest = terminator(quote + after)
        body = "ANY" if lark.is_plain(marker) and not limits else lark.without(marker, limits or "ANY")
        if limits and space:
            body = lark.rule(f"{body} {json.dumps(space)}", name=lark.name("T"))
        return f"{lark.literal(quote)} {lark.until(body, marker)} {lark.literal(rest)}"

    def _in_quotes(self, text: Text, quote: str, notation: Notation) -> str:
        if text == Text() and not notation.escapes:
            body = rf"/([^{quote}\\]|\\(?s:.))*/"
        else:
            spelling = Spelling(set_of(quote + "\\"), _PYTHON_ESCAPES if notation.escapes else ((quote, quote),))
            body = Strings(self._lark, spelling).any_of(text) or NOTHING
        return f"{json.dumps(quote)} {body} {json.dumps(quote)}"


def _kind(shape: Shape) -> Kind:
    if isinstance(shape, Numbers):
        return "integer" if shape.step and shape.step.denominator == 1 else "number"
    if isinstance(shape, Constant):
        is_whole = isinstance(shape.value, Fraction) and shape.value.denominator == 1
        return "integer" if is_whole else shape.kind
    return "string" if isinstance(shape, Text) else "array" if isinstance(shape, Array) else "object"


def _quoted(text: str, notation: Notation) -> tuple[str, str, str]:
    quote = notation.quote
    if notation.cdata and re.search("[<&\n]", text):
        return CDATA[0], text, CDATA[1]
    if len(quote) == 1:
        if notation.escapes:
            quote = '"' if "'" in text and '"' not in text else quote
            text = re.sub(r"[\\\n\r\t]", lambda found: _ESCAPES[found[0]], text)
        text = text.replace(quote, "\\" + quote)
    return quote, text, quote

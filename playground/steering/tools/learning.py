"""Learns a model's own call syntax from the sample calls that its chat template writes."""

import re
from dataclasses import replace
from typing import Any

from playground.chat.framing import Framing, learn_framing
from playground.chat.markers import MARKER, before_end_token, leading_space, shared_end, shared_start, units
from playground.chat.samples import ANSWER, IDS, KEYS, NAMES, THOUGHT, Samples
from playground.steering.tools.reader import read_reply
from playground.steering.tools.syntax import CDATA, ID, INDEX, KEY, NAME, SLOT, Json, Kind, Notation, Syntax

_TEXT, _NUMBER = "Qzvalue", 7654321
_SHORTEST_TRIGGER = 4  # characters; prose holds anything shorter by chance
_CONTAINERS: tuple[Kind, ...] = ("array", "object")
_ONE = {KEYS[0]: _TEXT}
_VALUES: dict[Kind, tuple[Any, str]] = {  # with a regex for the value as any notation writes it
    "integer": (_NUMBER, str(_NUMBER)),
    "number": (_NUMBER + 0.5, rf"{_NUMBER}\.5"),
    "boolean": (True, "true|True"),
    "null": (None, "null|None"),
    "array": ([_NUMBER], rf"\[{_NUMBER}\]"),
    "object": ({"qzinner": _NUMBER}, rf"\{{[^{{}}]*qzinner[^{{}}]*{_NUMBER}\}}"),
}
_JSON_ARGUMENTS = re.compile(rf'\{{(\s*)"{KEYS[0]}"(:\s*)"{_TEXT}"(?:(,\s*)"{KEYS[1]}":\s*"{_TEXT}")?\s*\}}')
_NESTED = re.compile(
    rf"\{{(?P<key_quote>[^{{}}]*)qzinner(?P=key_quote)(?P<colon>: ?)\[(?P<true>true|True)(?P<comma>, ?)"
    rf"(?P<false>false|False)(?P=comma)(?P<null>null|None)(?P=comma)(?P<quote>.+){_TEXT}(?P=quote)\]\}}"
)
# gpt-oss names the recipient after the channel, although its template puts it before.
_OTHER_HEADS = {
    f"to=functions.{NAME}<|channel|>commentary": (
        f"<|channel|>commentary to=functions.{NAME} <|constrain|>json<|message|>"
    )
}


class UnknownSyntaxError(Exception):
    """The template writes calls in a way that `Syntax` cannot describe. The message says which part."""


def learn_syntax(samples: Samples) -> Syntax | UnknownSyntaxError | None:
    """None if the template writes no calls."""
    if NAMES[0] not in samples.calls(_ONE):
        return None
    try:
        return _Learner(samples).syntax()
    except UnknownSyntaxError as error:
        return error.with_traceback(None)


class _Learner:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._framing: Framing = samples.learned(learn_framing)
        self._prompt = samples.prompt(tools=True)

    def syntax(self) -> Syntax:
        arguments, written = self._arguments()
        syntax = self._calls(written)
        space, space_after_thought = self._spaces()
        head, framing = syntax.heads[0].lstrip(), self._framing
        if before_end_token(head, self._samples.vocabulary) != head:
            raise UnknownSyntaxError("a call comes after an end token")
        syntax = replace(
            syntax,
            heads=(head, *(other for start, other in _OTHER_HEADS.items() if head.startswith(start))),
            arguments=arguments,
            nested={
                kind: style for kind in _CONTAINERS if isinstance(arguments, Notation) and (style := self._nested(kind))
            },
            space=space,
            space_after_thought=space_after_thought,
            lead=framing.lead,
            tail=framing.tail.lstrip(),
            trigger=self._trigger(head),
            example=self._example(),
        )
        if self._samples.dialect.short_ids:
            syntax = replace(syntax, id_pattern="[A-Za-z0-9]{9}")
        self._check(syntax)
        return syntax

    def _reply(self, *arguments: dict[str, Any]) -> str:
        reply = self._framing.reply_in(self._samples.calls(*arguments), self._prompt)
        if reply is None:
            raise UnknownSyntaxError("a turn with a call does not begin as the prompt for a reply does")
        return reply

    def _arguments(self) -> tuple[Json | Notation, re.Pattern[str]]:
        """Their notation, and a regex for `_ONE` in it."""
        both = self._reply(dict.fromkeys(KEYS, _TEXT))
        if (found := _JSON_ARGUMENTS.search(both)) and found[3]:
            return Json(
                None if found[1] else (found[3], found[2]), self._sorts_keys(), self._sorts_inner_keys("object")
            ), _JSON_ARGUMENTS
        notation = self._notation(both)
        before, after = notation.around["string"]
        quoted = notation.quote + _TEXT + notation.quote
        written = notation.first + KEY + before + quoted + after + notation.last
        return notation, re.compile(re.escape(written.replace(KEY, KEYS[0])))

    def _notation(self, both: str) -> Notation:
        start, before, end = self._around(_TEXT, _TEXT) or ("", "", "")
        if not start or both.count(_TEXT) != 2:
            raise UnknownSyntaxError("it does not write each argument as a key and then a value")
        between = both.partition(_TEXT)[2].partition(KEYS[1])[0].replace(KEYS[0], KEY)
        after = shared_start(between, end)
        if not after:
            raise UnknownSyntaxError("nothing marks the end of a string")
        rest = end[len(after) :]
        around: dict[Kind, tuple[str, str]] = {"string": (before, after)}
        for kind, sample in _VALUES.items():
            if (parts := self._around(*sample)) and parts[0] == start and parts[2].endswith(rest):
                around[kind] = parts[1], parts[2].removesuffix(rest)
        quote = units(after)[0]
        if before.endswith(quote) and (quote in "'\"" or MARKER.fullmatch(quote)):
            around["string"] = before.removesuffix(quote), after.removeprefix(quote)
        else:
            quote = ""
        without = self._reply({})
        head = shared_start(start, without)
        closing = shared_end(rest, without[len(head) :])
        python = "True" in self._reply({KEYS[0]: True}), "None" in self._reply({KEYS[0]: None})
        return Notation(
            first=start[len(head) :],
            separator=between[len(after) :],
            last=rest.removesuffix(closing),
            empty=without[len(head) :].removesuffix(closing),
            around=around,
            quote=quote,
            escapes=f"{_TEXT}\\n" in self._reply({KEYS[0]: f"{_TEXT}\n"}),
            constants=(*(("True", "False") if python[0] else ("true", "false")), "None" if python[1] else "null"),
            cdata=CDATA[0] + _TEXT in self._reply({KEYS[0]: f"{_TEXT}<"}),
            sorts_keys=self._sorts_keys(),
        )

    def _around(self, value: Any, pattern: str) -> tuple[str, str, str] | None:
        """The text before a call's only key, between that and the value, and after the value."""
        start, found, rest = self._samples.calls({KEYS[0]: value}).partition(KEYS[0])
        matches = list(re.finditer(pattern, rest)) if found else []
        if not matches or (reply := self._framing.reply_in(start, self._prompt)) is None:
            return None
        match = matches[-1]  # an earlier one would be the name of a type
        return reply, rest[: match.start()].replace(KEYS[0], KEY), rest[match.end() :].replace(KEYS[0], KEY)

    def _sorts_keys(self) -> bool:
        backwards = self._reply(dict.fromkeys(reversed(KEYS), _TEXT))
        return backwards.find(KEYS[0]) < backwards.find(KEYS[1])

    def _sorts_inner_keys(self, kind: Kind) -> bool:
        backwards = self._holding(kind, {"qzlate": 1, "qzearly": 1})
        return backwards.find("qzearly") < backwards.find("qzlate")

    def _holding(self, kind: Kind, inner: dict[str, Any]) -> str:
        """A call whose argument is that object, or a list of it."""
        return self._samples.calls({KEYS[0]: [inner] if kind == "array" else inner})

    def _nested(self, kind: Kind) -> Json | Notation | None:
        """Of an argument of that kind, and of everything in it."""
        found = _NESTED.search(self._holding(kind, {"qzinner": [True, False, None, _TEXT]}))
        if found is None:
            return None
        key_quote, comma, constants = found["key_quote"], found["comma"], found.group("true", "false", "null")
        sorts_keys = self._sorts_inner_keys(kind)
        if key_quote == found["quote"] == '"' and constants == ("true", "false", "null"):
            return Json((comma, found["colon"]), sorts_keys, sorts_keys)
        kinds: list[Kind] = ["string", *_VALUES]
        return Notation(
            first="{" + key_quote,
            separator=comma + key_quote,
            last="}",
            empty="{}",
            around=dict.fromkeys(kinds, (key_quote + found["colon"], "")),
            quote=found["quote"],
            escapes=f"{_TEXT}\\n" in self._holding(kind, {"qzinner": f"{_TEXT}\n"}),
            constants=(constants[0], constants[1], constants[2]),
            sorts_keys=sorts_keys,
            comma=comma,
        )

    def _calls(self, written: re.Pattern[str]) -> Syntax:
        """What lies around the arguments of one call, and of three."""
        one = _cut(self._reply(_ONE), written)
        if len(one) != 2:
            raise UnknownSyntaxError("it does not write the arguments once, in one piece")
        head, end = (_with_slots(text, 0) for text in one)
        if NAME not in head:
            raise UnknownSyntaxError("the function's name does not come before its arguments")
        three = _cut(self._framing.reply_in(self._samples.calls(_ONE, _ONE, _ONE), self._prompt) or "", written)
        if len(three) == 4:
            last = _with_slots(three[3], 2)
            closing = shared_start(_with_slots(three[1], 0), _with_slots(three[2], 1), last, end)
            second, third = (_with_slots(_with_slots(three[at], at - 1)[len(closing) :], at) for at in (1, 2))
            later = _with_index(second, third)
            if before_end_token(closing + later, self._samples.vocabulary) == closing + later:
                endings = [self._until_turn_ends(text[len(closing) :]) for text in (last, end)]
                first = _with_index(head, second) if INDEX in later else head
                return Syntax(
                    (first,), later, closing, tuple(dict.fromkeys(each for each, _ in endings)), endings[0][1]
                )
        closing, farewell = self._until_turn_ends(end)
        return Syntax((head,), None, closing, farewell=farewell)

    def _until_turn_ends(self, text: str) -> tuple[str, str]:
        """What must be written, and what may follow: a turn's usual end, where that is no end token."""
        cut = before_end_token(text, self._samples.vocabulary)
        if cut != text:
            return cut, ""
        usual = shared_end(text, self._samples.answer().partition(ANSWER)[2])
        return text.removesuffix(usual), usual.rstrip()

    def _spaces(self) -> tuple[str, str]:
        """The white space before the calls, whoever writes it: where no thought comes first, and after one."""
        plain = self._samples.calls(_ONE)
        before = plain[: len(plain) - len(self._reply(_ONE).lstrip())]
        space = before[len(before.rstrip()) :]
        thought = self._framing.thoughts[0]
        after = self._samples.calls(_ONE, thought=THOUGHT).partition(THOUGHT)[2].partition(thought.closing.strip())[2]
        if thought.is_closed(before) and not self._framing.lead:
            return "", leading_space(after) if after else space
        return space, leading_space(after or self._reply(_ONE))

    def _trigger(self, head: str) -> str:
        """The head up to the first marker that an answer's own end does not have. Bare JSON has no trigger."""
        opening, vocabulary = SLOT.split(head)[0], self._samples.vocabulary
        shared = len(shared_start(opening, self._framing.tail.lstrip()))
        marker = MARKER.search(opening, shared)
        trigger = opening[: marker.end()] if marker else re.split(r"\s*\[?\s*\{", opening)[0]
        for token in vocabulary.encode(opening, special=True)[:1]:  # a special token need not look like a marker
            trigger = max(trigger, vocabulary.label(token), key=len) if token in vocabulary.special_ids else trigger
        return trigger if len(trigger) >= shared + _SHORTEST_TRIGGER and not self._framing.lead else ""

    def _example(self) -> str:
        reply = self._reply(_ONE)
        ended = before_end_token(reply, self._samples.vocabulary).strip()
        return ended.replace(NAMES[0], "NAME").replace(KEYS[0], "PARAMETER").replace(_TEXT, "VALUE")

    def _check(self, syntax: Syntax) -> None:
        """The reader must get back what the template was given."""
        given = [{KEYS[0]: _TEXT, KEYS[1]: _NUMBER}, {}][: 2 if syntax.later_head is not None else 1]
        parameters = {"properties": {KEYS[0]: {"type": "string"}, KEYS[1]: {"type": "integer"}}}
        functions = {name: {"parameters": parameters} for name in NAMES}
        calls = read_reply(self._reply(*given), syntax, functions).calls
        if [(call.name, call.arguments) for call in calls] != list(zip(NAMES, given, strict=False)):
            raise UnknownSyntaxError("its calls cannot be read back")


def _cut(text: str, arguments: re.Pattern[str]) -> list[str]:
    return arguments.sub("\0", text).split("\0")


def _with_slots(text: str, call: int) -> str:
    return text.replace(NAMES[call], NAME).replace(IDS[call], ID)


def _with_index(head: str, following: str) -> str:
    """A number that the next call has one more of counts the calls."""
    own, other = re.split(r"(\d+)", head), re.split(r"(\d+)", following)
    for back in range(2, min(len(own), len(other)) + 1, 2):
        if int(other[-back]) == int(own[-back]) + 1:
            own[-back] = INDEX
    return "".join(own)

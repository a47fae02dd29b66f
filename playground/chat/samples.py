"""Renders made-up conversations with a model's template, to see how it writes an assistant's turn."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, TypeVar, cast

from backends import PlaygroundError, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.chat.turns import TemplateDialect, Turn, switches
from playground.preset.schema import Message

# Words that no template holds. Ids have the nine letters and digits that the strictest templates demand.
QUESTION, THOUGHT, ANSWER = "Qzquestion", "Qzthought", "Qzanswer"
NAMES = ("qzfirst", "qzsecond", "qzthird")
IDS = ("QzIdAAAAA", "QzIdBBBBB", "QzIdCCCCC")
KEYS = ("qzkeya", "qzkeyb")

_PARAMETERS = {
    "type": "object",
    "properties": {key: {"type": "string", "description": "A value."} for key in KEYS},
    "required": [],
}
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A function.", "parameters": _PARAMETERS}}
    for name in NAMES
]
# Each with the value by which it is known, as other templates mean other things by the name, and the value for on.
_OWN_SWITCHES = {"reasoning_effort": ("no_think", "high"), "thinking_mode": ("adaptive", "enabled")}
_DAY = datetime(2025, 1, 1)
_KEPT = 8  # sets of template variables
_T = TypeVar("_T")


class Samples:
    """Each text that it gives begins after the user's question. A template that fails gives an empty one."""

    def __init__(self, vocabulary: Vocabulary, variables: Mapping[str, Any]) -> None:
        self.vocabulary = vocabulary
        self._variables = variables
        self._learned: dict[object, Any] = {}

    def learned(self, learn: Callable[[Samples], _T]) -> _T:
        """`learn(self)`, worked out once."""
        if learn not in self._learned:
            self._learned[learn] = learn(self)
        return cast(_T, self._learned[learn])

    def switches(self, thinking: bool) -> dict[str, Any]:
        """The usual ones, and any of this template's own that turns thinking on."""
        source = template.every_source if thinking and (template := self.vocabulary.chat_template) else ""
        own = {name: on for name, (default, on) in _OWN_SWITCHES.items() if name in source and default in source}
        return switches(thinking) | own

    def prompt(self, *, thinking: bool = False, tools: bool = False) -> str:
        """Up to where the model begins to write."""
        return self.render([], thinking=thinking, tools=tools)

    def render(self, turns: Sequence[Turn], *, thinking: bool = False, tools: bool = False) -> str:
        """With these turns after the question."""
        template = self.vocabulary.chat_template
        given = self.switches(thinking) | {"add_generation_prompt": not turns} | ({"tools": _TOOLS} if tools else {})
        asked = [{"role": "user", "content": QUESTION}, *turns]
        try:
            text = template.render(asked, now=_DAY, **given | dict(self._variables)) if template else ""
        except PlaygroundError:
            return ""
        return text.rpartition(QUESTION)[2] if QUESTION in text else ""

    def answer(self, thought: str = "", *, thinking: bool = False) -> str:
        """With a reply in words."""
        reply = Message(role="assistant", content=ANSWER, reasoning=thought)
        return self.render([self.dialect.turn(reply)], thinking=thinking)

    def calls(self, *arguments: Mapping[str, Any], thought: str = "", dialect: TemplateDialect | None = None) -> str:
        """With a reply that makes one call for each of `arguments`."""
        made: list[Turn] = [
            {"id": IDS[at], "name": NAMES[at], "arguments": dict(each)} for at, each in enumerate(arguments)
        ]
        turn = (dialect or self.dialect).turn(Message(role="assistant", tool_calls=made, reasoning=thought))
        return self.render([turn], thinking=bool(thought), tools=True)

    @cached_property
    def dialect(self) -> TemplateDialect:
        """The plainest one in which the template writes a call, and a thought if it can."""
        tried = (TemplateDialect(needs, null, text) for needs, text, null in product([False, True], repeat=3))
        dialect = next(
            (each for each in tried if NAMES[0] in self.calls({KEYS[0]: 1}, dialect=each)), TemplateDialect()
        )
        reply = Message(role="assistant", content=ANSWER, reasoning=THOUGHT)
        for each in (dialect, dialect._replace(thought_in="parts"), dialect._replace(thought_in="blocks")):
            before = self.render([each.turn(reply)], thinking=True).partition(ANSWER)[0]
            if THOUGHT in before and "type" not in before:  # not a printout of the blocks
                dialect = each
                break
        call = Message(role="assistant", tool_calls=[{"id": IDS[0] + "long", "name": NAMES[0], "arguments": {}}])
        refuses_long_ids = NAMES[0] in self.calls({}, dialect=dialect) and not self.render(
            [dialect.turn(call)], tools=True
        )
        return dialect._replace(short_ids=refuses_long_ids)


def samples_for(vocabulary: Vocabulary, variables: Mapping[str, Any]) -> Samples:
    """The same object for the same `template_variables`, so that what was learned from it is kept."""
    return _kept(vocabulary)(json.dumps(variables))


@per_vocabulary
def _kept(vocabulary: Vocabulary) -> Callable[[str], Samples]:
    return lru_cache(_KEPT)(lambda variables: Samples(vocabulary, json.loads(variables)))

"""The Lark grammar of a reply that calls tools."""

from __future__ import annotations

import re

from backends import Vocabulary
from playground.preset.rules import Tools
from playground.steering.grammar import Source
from playground.steering.lark import Lark
from playground.steering.tools.argument_grammar import ArgumentsGrammar
from playground.steering.tools.schemas import arguments_schema
from playground.steering.tools.syntax import ID, INDEX, NAME, Syntax


class ToolGrammar:
    """Raises `UnwritableError` if the syntax cannot write some function's arguments."""

    def __init__(self, tools: Tools, syntax: Syntax, vocabulary: Vocabulary) -> None:
        self._syntax, self._lark = syntax, Lark(vocabulary)
        self._may_speak = tools.choice == "auto"
        names = tools.definitions if tools.choice in ("auto", "required") else [tools.choice]
        self._several = tools.parallel and tools.choice in ("auto", "required")
        definitions = tools.definitions
        self.arguments = {
            name: ArgumentsGrammar(self._lark, syntax, arguments_schema(definitions[name])) for name in names
        }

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
            for name, arguments in self.arguments.items()
        )
        return self._lark.rule(*calls)

    def _pattern(self, text: str, name: str) -> str:
        free = {ID: f"/{self._syntax.id_pattern}/", INDEX: "/[0-9]{1,4}/"}
        parts = re.split(f"([{ID}{INDEX}])", text)
        return " ".join(free.get(part) or self._lark.literal(part, {NAME: name}) for part in parts)

"""Collects the rules of a Lark grammar whose text may hold a model's special tokens."""

import json
import re
from collections.abc import Callable, Hashable, Mapping

from backends import Vocabulary
from playground.chat.markers import cut_at_specials


class Lark:
    """A marker is one special token where the model has that, and plain text otherwise.

    llguidance's lexer never goes back. So choices that begin alike are each written as one whole literal.
    """

    def __init__(self, vocabulary: Vocabulary | None = None) -> None:
        self._vocabulary = vocabulary
        self._terminals: dict[str, str] = {}  # their names, by their text
        self._rules = ["ANY: /(?s:.*)/"]
        self._count = 0
        self._promised: dict[Hashable, str] = {}  # their names
        self._unwritten: list[tuple[str, Callable[[], list[str]]]] = []

    def __str__(self) -> str:
        return "\n".join(self._rules)

    def name(self, stem: str = "r") -> str:
        """One that no rule has yet. A terminal's stem is in capitals."""
        self._count += 1
        return f"{stem}{self._count}"

    def rule(self, *choices: str, name: str = "", options: str = "") -> str:
        """Adds a rule, and returns its name."""
        name = name or self.name()
        self._rules.append(f"{name}{options}: {' | '.join(choice.strip() or EMPTY for choice in choices)}")
        return name

    def promise(self, key: Hashable, choices: Callable[[], list[str]]) -> str:
        """The name of a rule that may reach itself. `finish` writes it, so that no recursion follows a schema's."""
        if key not in self._promised:
            self._promised[key] = self.name()
            self._unwritten.append((self._promised[key], choices))
        return self._promised[key]

    def finish(self) -> None:
        """Writes the promised rules, and those that they promise."""
        while self._unwritten:
            name, choices = self._unwritten.pop()
            self.rule(*choices(), name=name)

    def terminal(self, *choices: str) -> str:
        """The name of a terminal, which is added unless there is one like it."""
        text = " | ".join(choices)
        if text not in self._terminals:
            self._terminals[text] = text if re.fullmatch("T[0-9]+", text) else self.rule(text, name=self.name("T"))
        return self._terminals[text]

    def literal(self, text: str, words: Mapping[str, str] | None = None) -> str:
        """`words` replace some of its characters, and are always plain text."""
        items = []
        for part in self.cut(text):
            if isinstance(part, str):
                items.append(json.dumps(part.translate(str.maketrans(dict(words or {})))))
            elif self._vocabulary and part not in self._vocabulary.end_ids:  # an end is allowed once it is satisfied
                items.append(f"<[{part}]>")
        return " ".join(items)

    def is_plain(self, marker: str) -> bool:
        """Whether it holds no special token."""
        return self.cut(marker) == [marker]

    def without(self, marker: str, terminal: str = "ANY") -> str:
        """A terminal for those texts of another that do not spell the marker."""
        return self.rule(f"({terminal}) & ~(ANY {json.dumps(marker)} ANY)", name=self.name("T"))

    def until(self, terminal: str, marker: str) -> str:
        """A rule for a terminal's text and then the marker, which it must not spell if the marker is special."""
        if self.is_plain(marker):
            return self.rule(f"{terminal} {json.dumps(marker)}", options="[lazy]")
        start = self.cut(marker)[0]
        if isinstance(start, str):
            terminal = self.rule(f"{terminal} {json.dumps(start)}", name=self.name("T"))
            marker = marker[len(start) :]
        return self.rule(f"{terminal} {self.literal(marker)}")

    def cut(self, text: str) -> list[str | int]:
        """Its stretches of plain text, and the ids of the special tokens between them."""
        return cut_at_specials(text, self._vocabulary) if self._vocabulary is not None else [text] * bool(text)


EMPTY = '""'


def repeated(name: str, fewest: int, most: int | None) -> str:
    """A piece of a rule or a terminal."""
    return EMPTY if most == 0 else f"{name}{{{fewest},{'' if most is None else most}}}"

"""A place in a reply that is being read, with a label for each character before it."""

import re
from typing import Literal, NamedTuple, NoReturn

Label = Literal["pre-function", "function", "pre-parameter", "parameter-name", "parameter-value"]


class UnreadableError(Exception):
    """The text ends before the part that is being read does, or goes on in another way."""


class Bookmark(NamedTuple):
    """How far a call's JSON was read, so that a reply that has grown need not be read again from its start."""

    text: str
    labels: list[Label]
    depth: int
    in_value: bool


Bookmarks = dict[int, Bookmark]  # by where the JSON begins


class Cursor:
    """It is at `len(labels)`."""

    def __init__(self, text: str, start: int = 0, bookmarks: Bookmarks | None = None) -> None:
        self.text = text
        self.bookmarks = {} if bookmarks is None else bookmarks
        self.labels: list[Label] = ["pre-function"] * start

    def sees(self, literal: str) -> bool:
        """Whether it comes next."""
        return self.text.startswith(literal, len(self.labels))

    def peek(self, pattern: re.Pattern[str]) -> str:
        """The match that comes next, or nothing."""
        found = pattern.match(self.text, len(self.labels))
        return found[0] if found else ""

    def take(self, count: int, label: Label) -> str:
        """Moves past that many characters, and returns them."""
        self.labels += [label] * count
        return self.text[len(self.labels) - count : len(self.labels)]

    def take_until(self, marker: str, label: Label) -> str:
        """Stops before the marker."""
        end = self.text.find(marker, len(self.labels))
        return self.take(end - len(self.labels), label) if end >= 0 else self.run_out(label)

    def expect(self, literal: str, label: Label) -> None:
        """Moves past it."""
        if self.sees(literal):
            self.take(len(literal), label)
        elif literal.startswith(self.text[len(self.labels) :]):
            self.run_out(label)
        else:
            raise UnreadableError

    def run_out(self, label: Label) -> NoReturn:
        """The rest of the text is the beginning of one part."""
        self.take(len(self.text) - len(self.labels), label)
        raise UnreadableError

"""A description of how a model writes tool calls.

Calls are a head, arguments and a closing, then any number of (later head, arguments, closing), then an ending.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from playground.chat.markers import MARKER

# These private-use characters stand for what differs from one call to the next.
NAME, ID, INDEX, KEY = "\ue000", "\ue001", "\ue002", "\ue003"
CDATA = ("<![CDATA[", "]]>")
SLOT = re.compile(f"([{NAME}-{INDEX}])")

Kind: TypeAlias = Literal["string", "integer", "number", "boolean", "null", "array", "object"]


@dataclass(frozen=True)
class Json:
    """Values are JSON. Without `separators` (between items, and after a key), the model chooses the white space."""

    separators: tuple[str, str] | None = None
    sorts_keys: bool = False
    sorts_inner_keys: bool = False


@dataclass(frozen=True)
class Notation:
    """Keys and values in any other notation: XML tags, Python's keywords, or JSON with other quotes.

    They are `first` key value, then any number of (`separator` key value), then `last`; or just `empty`.
    """

    first: str
    separator: str
    last: str
    empty: str
    around: Mapping[Kind, tuple[str, str]]  # what is between the key and a value, and what follows the value
    quote: str = ""  # without one, a string runs up to what follows it
    escapes: bool = False  # a string's backslashes are as in Python
    cdata: bool = False  # a string with `<`, `&` or a line break is wrapped as in XML
    constants: tuple[str, str, str] = ("true", "false", "null")
    sorts_keys: bool = False
    comma: str = ", "  # between a list's items


@dataclass(frozen=True)
class Syntax:
    """The grammar, the labels of the steps and the parser are all made from this."""

    heads: tuple[str, ...]  # from the start of the calls to the first arguments; one that is not forced may use any
    later_head: str | None = None  # None allows one call only
    closing: str = ""
    endings: tuple[str, ...] = ("",)  # after several calls, and after one if that differs
    farewell: str = ""  # may follow the ending
    arguments: Json | Notation = Json()
    nested: Mapping[Kind, Json | Notation] = field(default_factory=dict)  # a `Notation`'s lists and objects, if known
    id_pattern: str = "[A-Za-z0-9_-]{1,40}"
    space: str = ""  # before the first head
    space_after_thought: str = ""
    lead: str = ""  # opens an answer in words
    tail: str = ""  # ends one
    trigger: str = ""  # the start of the head that turns words into a call; without one, a reply is one or the other
    example: str = ""  # a call, for a prompt that explains the syntax

    @property
    def opening(self) -> str:
        """The text that all calls begin with."""
        return SLOT.split(self.heads[0])[0]

    def inside(self, kind: Kind, notation: Notation) -> Json | Notation | None:
        """How a list or an object is written that is a value in `notation`. None if that is not known."""
        return self.nested.get(kind) if notation is self.arguments else notation


def terminator(after: str) -> tuple[str, str, str]:
    """Cuts what follows a bare string into white space, the marker that ends the string, and the rest."""
    marked = after.lstrip() or after
    marker = MARKER.search(marked)
    end = marker.end() if marker else len(marked)
    return after[: len(after) - len(marked)], marked[:end], marked[end:]

"""What a rule may know about the run so far."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from backends import Tokens


@dataclass(frozen=True, slots=True)
class Context:
    """The tokens so far and their text. Both include the prompt."""

    tokens: Tokens  # the prompt's and the reply's
    text: str  # the prompt and the reply
    reply_token: int  # where the reply begins in `tokens`
    reply_char: int  # ... and in `text`
    undecoded: bytes = b""  # the start of a character that the tokens have not finished
    healed: bytes = b""  # in `text` but not in `tokens`: the next token must begin with it

    @property
    def reply(self) -> Tokens:
        return self.tokens[self.reply_token :]

    def append(self, token: int, piece: bytes) -> Context:
        """The context after a token that spells `piece`."""
        return self.extend((token,), piece)

    def extend(self, tokens: Sequence[int], spelled: bytes) -> Context:
        """The context after tokens that together spell these bytes."""
        text, undecoded = decode(self.undecoded + spelled[len(self.healed) :])
        rest = self.healed[len(spelled) :]
        return Context(
            self.tokens + tuple(tokens), self.text + text, self.reply_token, self.reply_char, undecoded, rest
        )


def decode(data: bytes) -> tuple[str, bytes]:
    """The whole characters in `data`, and the unfinished one after them."""
    text, used = codecs.utf_8_decode(data, "replace", False)
    return text, data[used:]

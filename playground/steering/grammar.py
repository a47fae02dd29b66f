"""Regexes and grammars, as token masks from llguidance."""

from __future__ import annotations

import copy
import json
import re
import weakref
from collections.abc import Callable, Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from backends import Tokens, Vocabulary
from backends.protocol import shared_length
from backends.vocabulary import per_vocabulary
from playground.errors import PresetError
from playground.steering.distribution import Ids
from playground.steering.gbnf.parser import GbnfError
from playground.steering.gbnf.translation import gbnf_to_lark
from playground.steering.grammar_limits import check_lark
from playground.steering.lark import Lark

# GBNF is parsed letter by letter, which takes many more items than llguidance expects.
# A number's spellings take more of its lexer than its own schemas do.
_LIMITS = LLParserLimits(
    verbose_errors=False, max_items_in_row=50_000, step_max_items=500_000, initial_lexer_fuel=10_000_000
)

Source = str  # a grammar in llguidance's Lark


def from_regex(pattern: str) -> Source:
    """The whole output must match."""
    return str(json.loads(LLMatcher.grammar_from_regex(pattern))["grammars"][0]["lark_grammar"])


def from_text(field: str, grammar: str, vocabulary: Vocabulary) -> tuple[Source, list[str]]:
    """GBNF or Lark, with its warnings."""
    if is_lark(grammar):
        return grammar, []
    try:
        lark, notes = gbnf_to_lark(grammar, vocabulary)
    except GbnfError as error:
        raise PresetError(field, str(error)) from None
    return lark, [f"{field}: {note}" for note in dict.fromkeys(notes)]


def is_lark(grammar: str) -> bool:
    """Otherwise it is GBNF, which may have a rule called start too."""
    return bool(re.search(r"(?m)^[ \t]*(%llguidance\b|start\s*:(?!:=))", grammar))


def check(field: str, source: Source, vocabulary: Vocabulary) -> list[str]:
    """Raises for a grammar that cannot be used. Returns llguidance's warnings."""
    check_lark(field, source)
    failed, notes = LLMatcher.validate_grammar_with_warnings(_packed(source), _tokenizer(vocabulary), limits=_LIMITS)
    if failed:
        raise PresetError(field, f"{_tidy(notes[0])}\nChange that part, or leave it out.")
    return [f"{field}: {note}" for note in notes]


def compiles(schema: Mapping[str, Any]) -> bool:
    """Whether llguidance's own compiler takes a JSON Schema. It must be within our limits."""
    return not LLMatcher.validate_grammar(json.dumps({"grammars": [{"json_schema": schema}]}), limits=_LIMITS)


def has_text(source: Source) -> bool | None:
    """Whether a grammar of one terminal allows any text at all. None if llguidance cannot tell."""
    check_lark("", source)
    matcher = LLMatcher(_bytes(), _packed(source), log_level=0, limits=_LIMITS)
    if not matcher.is_error() and any(matcher.compute_bitmask()) and not matcher.is_error():
        return True
    return False if "NoExtension" in matcher.get_error() + matcher.stop_reason() else None


class Grammar:
    """Answers for any tokens after `start`. Its matcher is a cache of the latest ones asked about."""

    def __init__(
        self,
        field: str,
        source: Source,
        vocabulary: Vocabulary,
        start: int,
        healed: bytes = b"",
        before: str = "",
        given: Tokens = (),
    ) -> None:
        """The first tokens write the `healed` text again, and then `before`, which may hold special tokens.

        `given` stands for a beginning that the prompt already holds.
        """
        check_lark(field, source)
        self._sources = [source]
        if healed or before:
            lark = Lark(vocabulary)
            lark.rule(f"{json.dumps(healed.decode()) if healed else ''} {lark.literal(before)} @body", name="start")
            self._sources = [str(lark), source]
        self.field = field
        self._vocabulary = vocabulary
        self._start, self._given = start, given
        self._restart()

    def own(self, tokens: Tokens) -> Tokens:
        """Those that it reads."""
        return self._given + tokens[self._start :]

    def rewritten(self, rewrite: Callable[[str], str]) -> Grammar | None:
        """With other Lark text, unless that comes out the same. It is to be asked about this one's `own` tokens."""
        if (sources := list(map(rewrite, self._sources))) == self._sources:
            return None
        other = copy.copy(self)
        other._sources, other._start, other._given = sources, 0, ()
        other._restart()
        return other

    def accepts(self, tokens: Tokens) -> bool:
        """Whether the tokens are the beginning of something that the grammar allows."""
        wanted = self.own(tokens)
        known = 0 if self._matcher.is_error() else shared_length(wanted, self._consumed)
        return self._after(wanted[:known]).validate_tokens(list(wanted[known:])) == len(wanted) - known

    def allowed(self, tokens: Tokens) -> Ids:
        matcher = self._at(tokens)
        bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
        if matcher.is_error() and matcher.stop_reason() != "NoExtensionBias":
            if "NoExtension" in matcher.get_error():  # the vocabulary cannot spell what must come next
                return np.empty(0, dtype=np.int64)
            raise PresetError(self.field, f"{_tidy(matcher.get_error())}\nSimplify it.")
        bits = bits[: len(self._vocabulary)]
        bits[list(self._vocabulary.end_ids)] = self.satisfied(tokens)
        return np.flatnonzero(bits)

    def forced(self, tokens: Tokens) -> Tokens:
        """The tokens that must come next."""
        return tuple(self._at(tokens).compute_ff_tokens())

    def satisfied(self, tokens: Tokens) -> bool:
        return self._at(tokens).is_accepting()

    def finished(self, tokens: Tokens) -> bool:
        """Satisfied, with nothing more that could follow."""
        matcher = self._at(tokens)
        return matcher.is_stopped() and matcher.is_accepting()

    def _restart(self) -> None:
        self._matcher = LLMatcher(_tokenizer(self._vocabulary), _packed(*self._sources), log_level=0, limits=_LIMITS)
        self._consumed: Tokens = ()
        self._asked: Tokens | None = None
        if self._matcher.is_error():
            raise PresetError(self.field, f"{_tidy(self._matcher.get_error())}\nChange that part, or leave it out.")

    def _at(self, tokens: Tokens) -> LLMatcher:
        if tokens is not self._asked or self._matcher.is_error():  # a step asks several times
            self._after(self.own(tokens))
            self._asked = tokens
        return self._matcher

    def _after(self, wanted: Tokens) -> LLMatcher:
        shared = shared_length(wanted, self._consumed)
        extra = len(self._consumed) - shared
        if self._matcher.is_error() or (extra and not self._matcher.rollback(extra)):  # an error state is for ever
            self._restart()
            shared = 0
        for token in wanted[shared:]:
            self._matcher.consume_token(token)
        self._consumed, self._asked = wanted, None
        return self._matcher


def _packed(*sources: Source) -> str:
    """As llguidance takes them. The first may refer to the last as `@body`."""
    *outer, body = ({"lark_grammar": source} for source in sources)
    return json.dumps({"grammars": [*outer, body | {"name": "body"}]})


def _tidy(message: str) -> str:
    return re.sub(r"\n\s*\n", "\n", message.strip())[:600]


@cache
def _bytes() -> LLTokenizer:
    return LLTokenizer("byte")


@per_vocabulary
def _tokenizer(vocabulary: Vocabulary) -> LLTokenizer:
    encoder = weakref.proxy(vocabulary)  # the garbage collector cannot see a cycle through llguidance

    class Described(SimpleNamespace):
        def __call__(self, text: str) -> list[int]:
            return list(encoder.encode(text))

    # llguidance needs an end token, so a model that has none is lent one past the end of its vocabulary.
    ends = list(vocabulary.end_ids) or [len(vocabulary)]
    described = Described(
        tokens=[*vocabulary.pieces, *([] if vocabulary.end_ids else [b"<end>"])],
        eos_token_id=ends[0],
        bos_token_id=None,
        special_token_ids=sorted({*vocabulary.special_ids, *ends}),
    )
    return LLTokenizer(TokenizerWrapper(described), eos_token=ends)

r"""Tells which tokens a schema's grammar allows only for the sake of another spelling: 2e-4, \u00e9 or \/."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.steering.distribution import Ids
from playground.steering.grammar import Grammar
from playground.steering.json_schema.numbers import EXPONENT
from playground.steering.json_schema.strings import NOTHING
from playground.steering.markup import escapes

LONGEST = 40  # tokens of a number with an exponent
_BEGUN = re.compile(rb"(?<![\d.])-?\d[\d.]*+(?:[eE][-+]?\d*)?\Z")
_ENDED = re.compile(rb"(?<![\d.])-?\d[\d.]*+[eE][-+]?\d{1,3}(?=\D)")
_without_exponents = partial(re.compile(rf"(?m)(?<=: ){re.escape(EXPONENT)}$").sub, lambda _: NOTHING)
_NEEDED = (r"\n", r"\"", r"\\")  # a string that can hold one of these has a backslash in any grammar
_OPTIONAL = re.compile(rb"\\(?:[u/]|\Z)")
_TAIL = 64  # characters


class PlainNumbers:
    """Follows a text in copies of its grammars that have no exponents. The tokens must be ones that those allow."""

    def __init__(self, grammars: Sequence[Grammar], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._copies = {grammar: grammar.rewritten(_without_exponents) for grammar in grammars}
        self._respelt: dict[Grammar, tuple[Tokens, Tokens]] = {}  # the latest beginning with an exponent, and without

    def needing_exponent(self, tokens: Tokens, allowed: Ids) -> Ids:
        """Those of the `allowed` tokens that begin or go on with a number which cannot do without one."""
        if not any(self._copies.values()):
            return allowed[:0]
        ids = allowed[_in_numbers(self._vocabulary)[allowed]]
        followed = self._followed(tokens) if len(ids) else []
        for grammar in followed:
            if not (plain := self._copies[grammar]):
                ids = ids[~np.isin(ids, grammar.allowed(tokens))]
            elif (respelt := self._plainly(grammar, plain, tokens)) is not None:
                ids = ids[~np.isin(ids, plain.allowed(respelt))]
        return ids if followed else ids[:0]

    def is_in_number(self, tokens: Tokens) -> bool:
        """Whether they end in what looks like one."""
        return bool(self._begun(tokens))

    def is_committed(self, tokens: Tokens) -> bool:
        """Whether they end in a number that has an exponent, or must get one."""
        return self.is_in_number(tokens) and all(
            (plain := self._copies[grammar]) and self._plainly(grammar, plain, tokens) is None
            for grammar in self._followed(tokens)
        )

    def ends_validly(self, tokens: Tokens, token: int) -> bool:
        """Whether a token ends a valid number with an exponent, whatever it writes after that."""
        begun = self._begun(tokens)
        ended = begun and _ENDED.match(begun[0] + self._vocabulary.pieces[token])
        if not (begun and ended):
            return False
        whole = tokens + self._vocabulary.encode(ended[0][len(begun[0]) :].decode())
        return any(
            grammar.satisfied(whole) or not _in_numbers(self._vocabulary)[grammar.allowed(whole)].all()
            for grammar in self._followed(whole)
        )

    def _followed(self, tokens: Tokens) -> list[Grammar]:
        return [grammar for grammar in self._copies if grammar.accepts(tokens)]

    def _begun(self, tokens: Tokens) -> re.Match[bytes] | None:
        return _BEGUN.search(self._vocabulary.decode(tokens[-LONGEST:]))

    def _plainly(self, grammar: Grammar, plain: Grammar, tokens: Tokens) -> Tokens | None:
        """The grammar's own tokens with each 2e-4 as 0.0002. None if they end in such a number."""
        own = grammar.own(tokens)
        old, new = self._respelt.get(grammar, ((), ()))
        text = new + own[len(old) :] if own[: len(old)] == old else own
        while not plain.accepts(text):
            refused = bisect_left(range(len(text)), True, key=lambda at: not plain.accepts(text[: at + 1]))
            spelt = self._vocabulary.decode(text)
            starts = list(accumulate((len(self._vocabulary.pieces[token]) for token in text), initial=0))
            number = next((each for each in _ENDED.finditer(spelt) if each.end() > starts[refused]), None)
            if number is None or number.start() >= starts[refused + 1]:
                return None
            first, last = bisect_right(starts, number.start()) - 1, bisect_left(starts, number.end())
            before, after = spelt[starts[first] : number.start()], spelt[number.end() : starts[last]]
            digits = f"{Decimal(number[0].decode()).normalize():f}".encode()
            new = text[:first] + self._vocabulary.encode((before + digits + after).decode(errors="ignore"))
            if rest := text[last:]:  # without it, another digit could still follow
                self._respelt[grammar] = own[: 1 - len(rest) or None], new + rest[:1]
            text = new + rest
        return text


@per_vocabulary
def _in_numbers(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """For each token, whether it can begin a number's digits or go on with a number."""
    pattern = re.compile(rb"[.eE+-]|\D*\d")
    found = np.array([bool(pattern.match(piece)) for piece in vocabulary.pieces])
    found[[*vocabulary.special_ids, *vocabulary.end_ids]] = False
    return found


def needless_escapes(vocabulary: Vocabulary, accepts: Callable[[Tokens], bool], tokens: Tokens, allowed: Ids) -> Ids:
    """Those of the `allowed` tokens that begin an escape where the string needs none."""
    ids = allowed[_beginning_escapes(vocabulary)[allowed]]
    return ids[:0] if len(ids) and any(accepts(tokens + vocabulary.encode(each)) for each in _NEEDED) else ids


def ends_in_escape(text: str) -> bool:
    """An unfinished one, or the first half of a surrogate pair."""
    return any(seen is None for _, _, seen in escapes(text[-_TAIL:], 0))


@per_vocabulary
def _beginning_escapes(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    return np.array([bool(_OPTIONAL.search(piece)) for piece in vocabulary.pieces])

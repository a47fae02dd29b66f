"""The `mask` strategy: finds every token that would complete a phrase, taking the token's end as a word boundary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from backends import Logits, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.steering.ban.phrases import ENDS, Node, PhraseMatcher, Phrases
from playground.steering.context import Context, decode
from playground.steering.moves import Moves
from playground.steering.words import classify

_REMEMBERED = 256  # sets of partial matches


class Mask:
    """Remembers its answer for each set of partial matches, since most steps share a few."""

    def __init__(
        self, phrases: Phrases, names: Sequence[str], penalties: Sequence[float | None], vocabulary: Vocabulary
    ) -> None:
        self._roots = phrases.roots
        self._names = names
        self._penalties = penalties
        self._vocabulary = vocabulary
        self._known: dict[object, NDArray[np.int64]] = {}

    def moves(self, state: PhraseMatcher, context: Context, *, whole_words: bool) -> Moves:
        state = replace(state, waiting=())
        tree = _token_tree(self._vocabulary)
        key = _future_of(state)
        if context.undecoded:
            pairs = self._encode(self._after_part_of_a_character(state, context.undecoded))
        elif context.healed:
            for char in decode(context.healed)[0]:
                tree = tree.get(char, {})
            pairs = self._remembered((context.healed, key), state, tree)
        else:  # a phrase lies within the token, which is the same at most steps, or continues a partial match
            within = self._within[state.previous.in_word]
            pairs = np.union1d(within, self._remembered(key, replace(state, roots={}), tree))
        rules, ids = np.divmod(pairs, len(self._vocabulary))
        moves = Moves(self._names, rules, ids, self._amounts[rules])
        if not whole_words:
            return moves
        certain = [self._completes(state, context, *pair) for pair in zip(rules.tolist(), ids.tolist(), strict=True)]
        return moves.where(np.array(certain, dtype=bool) | (moves.amounts > -np.inf))

    def _completes(self, state: PhraseMatcher, context: Context, rule: int, token: int) -> bool:
        text, _ = decode(context.undecoded + self._vocabulary.pieces[token][len(context.healed) :])
        return any(match.rule == rule for match in state.feed(text).matches)

    @cached_property
    def _amounts(self) -> Logits:
        return -np.array([penalty or np.inf for penalty in self._penalties], dtype=np.float32)

    @cached_property
    def _within(self) -> list[NDArray[np.int64]]:
        """For a token after a character that is not in a word, and for one after a character that is."""
        tree = _token_tree(self._vocabulary)
        return [self._encode(_walk(PhraseMatcher(self._roots, previous=classify(char)), tree)) for char in ".a"]

    def _remembered(self, key: object, state: PhraseMatcher, tree: Node) -> NDArray[np.int64]:
        if key not in self._known:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[key] = self._encode(_walk(state, tree))
        return self._known[key]

    def _after_part_of_a_character(self, state: PhraseMatcher, undecoded: bytes) -> Iterator[tuple[int, int]]:
        # Any other token leaves U+FFFD behind, which ends every partial match and every word.
        tails = {token for byte in range(0x80, 0xC0) for token in self._vocabulary.starting_with(bytes([byte]))}
        rules, ids = np.divmod(self._within[False], len(self._vocabulary))
        yield from (pair for pair in zip(rules.tolist(), ids.tolist(), strict=True) if pair[1] not in tails)
        for token in tails:
            after = state.feed(decode(undecoded + self._vocabulary.pieces[token])[0])
            yield from ((match.rule, token) for match in (*after.matches, *after.waiting))

    def _encode(self, pairs: Iterator[tuple[int, int]]) -> NDArray[np.int64]:
        """(rule, token) pairs as single numbers, which sort by rule."""
        return np.unique(np.array([rule * len(self._vocabulary) + token for rule, token in pairs], dtype=np.int64))


def _future_of(state: PhraseMatcher) -> tuple[object, ...]:
    """Equal for states in which any further text completes the same rules."""
    partials, waiting = [id(partial.node) for partial in state.partials], [match.rule for match in state.waiting]
    return state.previous.in_word, state.previous.cased == " ", tuple(partials), tuple(waiting)


def _walk(start: PhraseMatcher, tree: Node) -> Iterator[tuple[int, int]]:
    """(rule, token) for each token in the tree that completes a rule's phrase."""
    # Most tokens pass through the same few states, so each (state, character) is worked out once.
    steps: dict[tuple[object, str], tuple[PhraseMatcher, object, frozenset[int]]] = {}
    todo: list[tuple[PhraseMatcher, object, Node, frozenset[int]]] = [(start, _future_of(start), tree, frozenset())]
    while todo:
        state, key, node, found = todo.pop()
        if found or state.waiting:
            rules = found | {match.rule for match in state.waiting}
            yield from ((rule, token) for rule in rules for token in node.get(ENDS, ()))
        if found or state.roots or state.partials or state.waiting:
            for char, child in node.items():
                if char == ENDS:
                    continue
                if (key, char) not in steps:
                    after = state.feed(char)
                    steps[key, char] = after, _future_of(after), frozenset(match.rule for match in after.matches)
                after, after_key, completed = steps[key, char]
                todo.append((after, after_key, child, found | completed))


@per_vocabulary
def _token_tree(vocabulary: Vocabulary) -> Node:
    """The tokens by their whole characters."""
    root: Node = {}
    for token, piece in enumerate(vocabulary.pieces):
        if token not in vocabulary.end_ids:
            node = root
            for char in decode(piece)[0]:
                node = node.setdefault(char, {})
            node.setdefault(ENDS, []).append(token)
    return root

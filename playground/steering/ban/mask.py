"""The `mask` strategy: finds every token that would complete a phrase, taking the token's end as a word boundary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from backends import Logits, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.steering.ban.match import BothWays
from playground.steering.ban.phrases import ENDS, Node, PhraseMatcher, Phrases
from playground.steering.context import Context, decode
from playground.steering.markup import decoded
from playground.steering.moves import Moves
from playground.steering.words import classify

_REMEMBERED = 256  # sets of partial matches
_ESCAPES_REMEMBERED = 8  # trees, each of up to a quarter of the vocabulary

Pairs = NDArray[np.int64]  # (rule, token) as single numbers, which sort by rule


class Mask:
    """Remembers its answer for each set of partial matches, since most steps share a few."""

    def __init__(
        self, phrases: Phrases, names: Sequence[str], penalties: Sequence[float | None], vocabulary: Vocabulary
    ) -> None:
        self._roots = phrases.roots
        self._names = names
        self._penalties = penalties
        self._vocabulary = vocabulary
        self._known: dict[object, Pairs] = {}
        self._known_within: dict[tuple[bool, bool], Pairs] = {}

    def moves(self, both: BothWays[PhraseMatcher], context: Context, *, whole_words: bool) -> Moves:
        size = len(self._vocabulary)
        written, seen = (replace(state, waiting=()) for state in (both.written, both.seen))
        pairs = unescaped = self._as_written(written, context)
        if both.as_written is not None:
            pairs = pairs[np.isin(pairs // size, list(both.as_written))]
        if begun := context.text[both.view.read :]:
            if not context.undecoded and not context.healed:
                tree = _escape_trees(self._vocabulary)(begun)
                pairs = _union(pairs, self._remembered(("escape", begun), seen, tree))
        else:
            if _future_of(seen) != _future_of(written):
                unescaped = self._as_written(seen, context)
            if unescaped is not pairs:
                pairs = _union(pairs, unescaped[~_has_backslash(self._vocabulary)[unescaped % size]])
            if not context.undecoded and not context.healed:
                pairs = _union(pairs, self._in_tree(seen, escaped=True))
        rules, ids = np.divmod(pairs, size)
        moves = Moves(self._names, rules, ids, self._amounts[rules])
        if not whole_words:
            return moves
        both = replace(both, written=written, seen=seen)
        certain = [self._completes(both, context, *pair) for pair in zip(rules.tolist(), ids.tolist(), strict=True)]
        return moves.where(np.array(certain, dtype=bool) | (moves.amounts > -np.inf))

    def completing(self, state: PhraseMatcher) -> Iterator[tuple[int, int]]:
        """(rule, token) for each token that completes a phrase after this state, which is not remembered."""
        return _walk(state, _token_tree(self._vocabulary))

    def _as_written(self, state: PhraseMatcher, context: Context) -> Pairs:
        if context.undecoded:
            return self._encode(self._after_part_of_a_character(state, context.undecoded))
        if not context.healed:
            return self._in_tree(state, escaped=False)
        tree = _token_tree(self._vocabulary)
        for char in decode(context.healed)[0]:
            tree = tree.get(char, {})
        return self._remembered(context.healed, state, tree)

    def _in_tree(self, state: PhraseMatcher, *, escaped: bool) -> Pairs:
        """A phrase lies within the token, which is the same at most steps, or continues a partial match."""
        within = self._within(in_word=state.previous.in_word, escaped=escaped)
        return _union(within, self._remembered(escaped, replace(state, roots={}), self._tree(escaped)))

    def _tree(self, escaped: bool) -> Node:
        return _escape_trees(self._vocabulary)("") if escaped else _token_tree(self._vocabulary)

    def _completes(self, both: BothWays[PhraseMatcher], context: Context, rule: int, token: int) -> bool:
        text, _ = decode(context.undecoded + self._vocabulary.pieces[token][len(context.healed) :])
        return any(match.rule == rule for match in both.advance(context.text + text).matches)

    @cached_property
    def _amounts(self) -> Logits:
        return -np.array([penalty or np.inf for penalty in self._penalties], dtype=np.float32)

    def _within(self, *, in_word: bool, escaped: bool) -> Pairs:
        """For a token after a character that is in a word, or one that is not."""
        if (in_word, escaped) not in self._known_within:
            start = PhraseMatcher(self._roots, previous=classify("a" if in_word else "."))
            self._known_within[in_word, escaped] = self._encode(_walk(start, self._tree(escaped)))
        return self._known_within[in_word, escaped]

    def _remembered(self, tree_key: object, state: PhraseMatcher, tree: Node) -> Pairs:
        if (key := (tree_key, _future_of(state))) not in self._known:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[key] = self._encode(_walk(state, tree))
        return self._known[key]

    def _after_part_of_a_character(self, state: PhraseMatcher, undecoded: bytes) -> Iterator[tuple[int, int]]:
        # Any other token leaves U+FFFD behind, which ends every partial match and every word.
        tails = {token for byte in range(0x80, 0xC0) for token in self._vocabulary.starting_with(bytes([byte]))}
        rules, ids = np.divmod(self._within(in_word=False, escaped=False), len(self._vocabulary))
        yield from (pair for pair in zip(rules.tolist(), ids.tolist(), strict=True) if pair[1] not in tails)
        for token in tails:
            after = state.feed(decode(undecoded + self._vocabulary.pieces[token])[0])
            yield from ((match.rule, token) for match in (*after.matches, *after.waiting))

    def _encode(self, pairs: Iterator[tuple[int, int]]) -> Pairs:
        return np.unique(np.array([rule * len(self._vocabulary) + token for rule, token in pairs], dtype=np.int64))


def _union(many: Pairs, few: Pairs) -> Pairs:
    """Of sorted pairs. A long list of bans has many, which are not sorted again at each step."""
    if not len(many) or not len(few):
        return many if len(many) else few
    places = np.searchsorted(many, few)
    new = many[np.minimum(places, len(many) - 1)] != few
    return np.insert(many, places[new], few[new])


def _future_of(state: PhraseMatcher) -> tuple[object, ...]:
    """Equal for states in which any further text completes the same rules."""
    partials, waiting = [id(partial.node) for partial in state.partials], [match.rule for match in state.waiting]
    previous, markup = state.previous, None
    if state.markup:
        before, marks, passed = state.markup
        markup = before.in_word, before.cased == " ", marks, *(id(partial.node) for partial in passed)
    return previous.in_word, previous.cased == " ", previous.caseless == "i", tuple(partials), tuple(waiting), markup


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
        if found or state.roots or state.is_open:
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
    return _tree(vocabulary, ((token, decode(piece)[0]) for token, piece in enumerate(vocabulary.pieces)))


@per_vocabulary
def _has_backslash(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    return np.array([b"\\" in piece for piece in vocabulary.pieces])


@per_vocabulary
def _escape_trees(vocabulary: Vocabulary) -> Callable[[str], Node]:
    """The tokens that finish an escape that has begun, by their decoded text. After none, those that hold one."""

    @lru_cache(_ESCAPES_REMEMBERED)
    def tree(begun: str) -> Node:
        tokens: Iterable[int] = np.flatnonzero(_has_backslash(vocabulary)).tolist()
        if begun:
            firsts = b"\"'\\/bfnrtu" if begun.endswith("\\") else b"\\0123456789abcdefABCDEF"
            tokens = (token for first in firsts for token in vocabulary.starting_with(bytes([first])))
        texts = ((token, begun + decode(vocabulary.pieces[token])[0]) for token in tokens)
        seen = ((token, text, decoded(text)) for token, text in texts)
        return _tree(vocabulary, ((token, new) for token, text, new in seen if new != text or not begun))

    return tree


def _tree(vocabulary: Vocabulary, texts: Iterable[tuple[int, str]]) -> Node:
    root: Node = {}
    for token, text in texts:
        if token not in vocabulary.end_ids:
            node = root
            for char in text:
                node = node.setdefault(char, {})
            node.setdefault(ENDS, []).append(token)
    return root

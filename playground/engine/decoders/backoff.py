"""Backs out further when the search keeps running into dead ends."""

from __future__ import annotations

from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position

_PATIENCE = 16  # dead ends in a row that go back only one token
_CLEAR = 32  # characters past the furthest of them, after which the count starts again
_FOLLOWING = 8  # steps
_LONGEST_TOKEN = 64  # bytes; longer ones are too rare to matter here


class Backoff:
    """Going back one token at a time tries every ending of a doomed beginning, and there can be millions.

    So after a while each dead end gives up the choice at one place, a little earlier each time. A sweep that reaches
    the start begins again, with more tries at each place. Tokens are only avoided, and so no clean text is missed.
    """

    def __init__(self, drawer: Drawer) -> None:
        self._drawer = drawer
        self._furthest = -1  # characters of text at the furthest dead end
        self._failures = 0  # since the text last got past that
        self._depth = 0  # of the step that the sweep has come back to
        self._tries_each, self._tries_left = 0, 0
        self._given_up: set[int] = set()  # tokens, at that step
        self._rule = ""  # that they ran into

    def prepare(self, head: Position) -> None:
        """Before each draw. What was given up stays avoided for a few steps, or it would only come a little later."""
        if len(head.context.text) > self._furthest + _CLEAR:
            self._failures = self._tries_each = 0
        if self._tries_each and self._depth - 1 <= head.depth < self._depth + _FOLLOWING:
            exclusions, constraint = self._drawer.exclusions[head.dice], head.constraint
            tokens = [token for token in self._given_up if token not in exclusions.restored]
            allowed = set(constraint.allowed(head.context.tokens).tolist()) if constraint else set()
            if allowed and allowed <= set(tokens):  # the shortest of them leaves the most ways open
                tokens.remove(min(allowed, key=lambda token: len(self._drawer.program.vocabulary.pieces[token])))
            exclusions.avoided.update(dict.fromkeys(tokens, self._rule))

    def target(self, head: Position, rule: str) -> Position | None:
        """After a dead end at `head`: where to go back to, or None for just one token."""
        self._furthest = max(self._furthest, len(head.context.text))
        self._failures += 1
        lineage = head.lineage() if self._failures > _PATIENCE else ()
        choices = [at for at in lineage if not at.is_fixed and at.step and at.step.source == "drawn"]
        if not choices:
            return None
        if not self._tries_left:
            self._depth, self._tries_left = self._depth - 1, self._tries_each
        place = next((at for at in choices if at.depth <= self._depth), None) if self._tries_each else None
        if place is None:
            self._tries_each = self._tries_left = 2 * self._tries_each or 1
            place = choices[0]
        self._depth, self._tries_left = place.depth, self._tries_left - 1
        assert place.parent is not None
        self._given_up, self._rule = self._respellings(place.parent, head), rule
        return place.parent

    def _respellings(self, before: Position, head: Position) -> set[int]:
        """The token after `before`, and those that could write it again in pieces, as "c" and "at" write "cat"."""
        vocabulary = self._drawer.program.vocabulary
        taken = head.context.tokens[len(before.context.tokens) :]
        failed = vocabulary.decode(taken)[:_LONGEST_TOKEN]
        starts = range(min(len(vocabulary.pieces[taken[0]]), len(failed)))
        pieces = (failed[start:end] for start in starts for end in range(start + 1, len(failed) + 1))
        return {taken[0], *(vocabulary.plain_ids[piece] for piece in pieces if piece in vocabulary.plain_ids)}

"""Where to go back to when a ban matches, or when no token is left."""

from __future__ import annotations

from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.steering.ban import Match
from playground.steering.layers import Layer, Layers


class Rewinder:
    """A depth-first search that tries the likely ways out first.

    Every match marks the very token that confirmed it as dead, so the search ends; and an avoided token comes back
    before its prefix is given up, so it misses no clean text.
    """

    def __init__(self, drawer: Drawer) -> None:
        self.conflicts: dict[str, None] = {}  # the rules that closed a way, in order
        self._drawer = drawer
        self._bans = drawer.bans
        self._exclusions = drawer.exclusions

    def hard_match(self, position: Position) -> Match | None:
        return next(iter(self._drawer.hard_matches(position, at_end=position.finish is not None)), None)

    def is_clean_end(self, position: Position) -> bool:
        return not self._drawer.hard_matches(position, at_end=True)

    def condemn(self, head: Position, rule: str) -> Position:
        """Marks the head's token as dead, and returns the position before it."""
        assert head.parent is not None
        self.conflicts[rule] = None
        self._exclusions[head.parent.dice].dead[head.context.tokens[-1]] = rule
        return head.parent

    def note_start(self, head: Position, match: Match) -> None:
        """If a space led to the match, notes the place before that space."""
        text = head.context.text
        if (end := len(text[: match.start].rstrip())) < match.start:
            before = head.before(end)
            if len(before.context.text) == end:
                self._exclusions[before.dice].taken_back.add(match.rule)

    def avoid(self, head: Position, match: Match) -> Position | None:
        """Rules out the match's first drawn token that has not been restored, and returns the position before it."""
        for before, token in drawn_tokens(head, match):
            if token not in self._exclusions[before.dice].restored:
                self._exclusions[before.dice].avoided[token] = self._bans.names[match.rule]
                return before
        return None

    def penalise(self, head: Position, *, masked: bool) -> tuple[Position, str] | None:
        """For the first soft match whose token has not paid yet: the position before that token, and the rule."""
        for match in head.matches:
            rule, penalty = self._bans.names[match.rule], self._bans.penalties[match.rule]
            if penalty is None or (masked and self._bans.is_phrase(match.rule)):
                continue
            for before, token in drawn_tokens(head, match)[:1]:
                if (rule, token) not in self._exclusions[before.dice].penalties:
                    self._exclusions[before.dice].penalties[rule, token] = penalty
                    self.note_start(head, match)
                    return before, rule
        return None

    def blame(self, layers: Layers) -> str:
        """Notes the rules that left a position without tokens, and returns the last of them."""
        names = [name for layer in layers.layers[1:] for name in _removers(layer)] or ["model"]
        self.conflicts.update(dict.fromkeys(names))
        return names[-1]


def drawn_tokens(head: Position, match: Match) -> list[tuple[Position, int]]:
    """The tokens of a match that were drawn and are not final, each with the position before it."""
    return [
        (position.parent, position.step.token.id)
        for position in head.since(head.before(match.start))
        if position.parent and not position.kept and position.step and position.step.source == "drawn"
        if position.parent.characters < match.end
    ]


def _removers(layer: Layer) -> list[str]:
    if layer.moves is None:
        return [layer.name] if layer.removes_only or layer.distribution.empty else []
    rules = layer.moves.rules[layer.moves.amounts == float("-inf")]
    return [layer.moves.names[rule] for rule in dict.fromkeys(rules.tolist())]

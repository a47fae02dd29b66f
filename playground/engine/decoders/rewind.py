"""Where to go back to when a ban matches, or when no token is left."""

from __future__ import annotations

from dataclasses import replace

from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.steering.ban.match import Match
from playground.steering.layers import Layer, Layers

_PATIENCE = 16  # dead ends in a row that go back only one token
_CLEAR = 32  # characters past the furthest of them, after which the count starts again
_FOLLOWING = 8  # steps
_LONGEST_TOKEN = 64  # bytes; longer ones are too rare to matter here


class Rewinder:
    """A depth-first search that tries the likely ways out first.

    Every match marks the very token that confirmed it as dead, so the search ends; and an avoided token comes back
    before its prefix is given up, so it misses no clean text.
    """

    def __init__(self, drawer: Drawer) -> None:
        self.conflicts: dict[str, None] = {}  # the rules that closed a way, in order
        self._bans = drawer.bans
        self._exclusions = drawer.exclusions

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


def look_ahead(drawer: Drawer, head: Position, match: Match) -> Work[tuple[Position, Position] | None]:
    """The `lookahead` strategy, which rewrites the lead-up to a match too.

    Gives the fork and the tip of the clean variation with the best mean log-probability, if there is one.
    """
    reach = drawer.settings.lookahead
    drawn = drawn_tokens(head, match)
    if not drawn:
        return None
    lead_up = head.since(head.at_depth(drawn[0][0].depth - reach.tokens))
    taken = next(each for each in lead_up if not each.kept and each.step and each.step.source == "drawn")
    fork = taken.parent
    assert fork is not None
    goal = head.depth + (len(head.context.text) <= match.end)

    (weighing,) = yield from drawer.weigh([fork], reach.branches)
    if weighing.layers.current.empty:
        return None
    # The same dice would lead the token that was taken into the same match again.
    tokens = [token for token in weighing.ranked(reach.branches) if token != taken.context.tokens[-1]]
    growing = [drawer.pick(fork, weighing, token) for token in tokens]
    for first in growing:
        first.step = first.step and replace(first.step, variation=drawer.bans.names[match.rule])
    grown: list[Position] = []
    while growing := [tip for tip in growing if not drawer.hard_match(tip)]:
        grown += [tip for tip in growing if tip.finish or tip.depth >= goal]
        growing = [tip for tip in growing if tip not in grown]
        weighed = zip(growing, (yield from drawer.weigh(growing)), strict=True)
        growing = [drawer.pick(tip, each) for tip, each in weighed if not each.layers.current.empty]

    def mean_logprob(tip: Position) -> float:
        path = tip.since(fork)
        penalties = sum(drawer.bans.penalties[match.rule] or 0 for position in path for match in position.matches)
        return (sum(position.score for position in path) - penalties) / len(path)

    clean = [tip for tip in grown if not drawer.hard_matches(tip, at_end=True)]
    return (fork, max(clean, key=mean_logprob)) if clean else None

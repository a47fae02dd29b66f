"""The `lookahead` strategy: rewrite the lead-up to a match, not only the match."""

from __future__ import annotations

from dataclasses import replace

from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.decoders.rewind import Rewinder, drawn_tokens
from playground.engine.events import Work
from playground.steering.ban.match import Match


def look_ahead(
    drawer: Drawer, rewinder: Rewinder, head: Position, match: Match
) -> Work[tuple[Position, Position] | None]:
    """The fork and the tip of the clean variation with the best mean log-probability, if there is one."""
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
    tokens = [token for token in drawer.stepper.ranked(weighing, reach.branches) if token != taken.context.tokens[-1]]
    growing = [drawer.pick(fork, weighing, token) for token in tokens]
    for first in growing:
        first.step = first.step and replace(first.step, variation=drawer.bans.names[match.rule])
    grown: list[Position] = []
    while growing := [tip for tip in growing if not rewinder.hard_match(tip)]:
        grown += [tip for tip in growing if tip.finish or tip.depth >= goal]
        growing = [tip for tip in growing if tip not in grown]
        weighed = zip(growing, (yield from drawer.weigh(growing)), strict=True)
        growing = [drawer.pick(tip, each) for tip, each in weighed if not each.layers.current.empty]

    def mean_logprob(tip: Position) -> float:
        path = tip.since(fork)
        penalties = sum(drawer.bans.penalties[match.rule] or 0 for position in path for match in position.matches)
        return (sum(position.score for position in path) - penalties) / len(path)

    clean = [tip for tip in grown if rewinder.is_clean_end(tip)]
    return (fork, max(clean, key=mean_logprob)) if clean else None

"""Draws one step as the loop would, but does a ban's rewinding on the spot, without writing the text after it."""

from collections.abc import Collection, Iterator
from functools import cached_property

from backends import Tokens
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.preset.rules import Ban
from playground.preset.schema import Preset
from playground.runs.result import Result
from playground.runs.step import SetAside, Step
from playground.steering.ban.match import Match

TRIAL_LENGTH = 8  # tokens of room that a trial needs, to see a word to its end
_READ_AHEAD = 64  # of the run's own steps, in which a new ban may turn out to match


class Trial:
    """Tries steps with one drawer. `result` is the run whose rewinds are taken over, where it wrote the same tokens."""

    def __init__(self, drawer: Drawer, result: Result | None) -> None:
        self._drawer, self._bans, self._result = drawer, drawer.bans, result
        self._known: dict[int, dict[str, Ban]] = {}  # the bans of each preset that wrote a step, by its id

    def recall(self, head: Position) -> int | None:
        """Sets aside what the run did at this step, for the bans that are still there. Returns the token it wrote."""
        result, drawer = self._result, self._drawer
        if result is None or head.depth >= len(result.steps):
            return None
        then = self._bans_of(result.stretch_at(head.depth).preset)
        for each in _set_aside(result, head.depth):
            if each.rule in then and (rule := self._places.get(_matcher(then[each.rule]))) is not None:
                self.set_aside(head, each.id, rule, firmly=False)
            elif each.rule not in then and all(_matcher(ban) in self._places for ban in then.values()):
                drawer.exclusions[head.dice].avoided[each.id] = each.rule  # it led to a dead end
        written = result.steps[head.depth].token.id
        if self._bans.rules == list(then.values()):
            return written
        ahead = result.steps[head.depth : head.depth + _READ_AHEAD]
        text = head.context.text + "".join(step.text for step in ahead)
        old = {_matcher(ban): ban.penalty for ban in then.values()}
        for match in head.scan.advance(text).matches(at_end=len(ahead) < _READ_AHEAD):
            rule = match.rule
            is_new = old.get(_matcher(self._bans.rules[rule]), -1.0) != self._bans.penalties[rule]
            if is_new and match.start < len(head.context.text) + len(ahead[0].text) and self.rewinds_for(match):
                self.set_aside(head, written, rule)
        return written

    def adopt(self, head: Position, step: Step) -> int:
        """Sets aside what a run under these very settings did at its `step` here. Returns the token that it wrote."""
        for each in step.set_aside:
            if each.rule in self._bans.names:
                self.set_aside(head, each.id, self._bans.names.index(each.rule), firmly=False)
            else:
                self._drawer.exclusions[head.dice].avoided[each.id] = each.rule
        return step.token.id

    def draw(self, head: Position, spared: Collection[int | None] = (), required: Tokens = ()) -> Work[Position | None]:
        """The position after the pick, or None if no token is left.

        The `spared` tokens are not judged, as the caller knows how the text goes on after them.
        """
        for _ in range(self._drawer.program.preset.max_rewinds + 1):
            (weighing,) = yield from self._drawer.weigh([head], required=required)
            if weighing.layers.current.empty:
                break
            tip = self._drawer.pick(head, weighing)
            if tip.context.tokens[-1] in spared or not (yield from self.judge(head, tip)):
                return tip
        return None

    def judge(self, head: Position, tip: Position) -> Work[bool]:
        """Sets the tip's token aside for each ban that it completes, and tells whether that changed anything.

        If it ends a banned word that could still grow into another, the next draw decides. Only that needs the model.
        """
        matches, end = tip.matches, tip
        waiting = set(tip.scan.matches(at_end=True)) - set(matches) - self._drawer.excused
        while waiting and not end.finish:
            (weighing,) = yield from self._drawer.weigh([end])
            if weighing.layers.current.empty:
                matches += waiting
                break
            end = self._drawer.pick(end, weighing)
            matches += waiting.intersection(end.matches)
            waiting = waiting.intersection(end.scan.matches(at_end=True)).difference(end.matches)
        new = sorted(set(matches) - self._drawer.excused)
        acting = [each.rule for each in new if self._bans.penalties[each.rule] is None or self.rewinds_for(each)]
        changed = [self.set_aside(head, tip.context.tokens[-1], rule) for rule in acting]
        return any(changed)

    def rewinds_for(self, match: Match) -> bool:
        """Whether a rewind deals with it, and not a mask."""
        return self._drawer.strategy != "mask" or not self._bans.is_phrase(match.rule)

    def set_aside(self, head: Position, token: int, rule: int, *, firmly: bool = True) -> bool:
        """Rules a token out for a ban, or makes it pay. Unless `firmly`, it comes back if nothing else is left.

        Returns whether that is news.
        """
        exclusions, name = self._drawer.exclusions[head.dice], self._bans.names[rule]
        before = len(exclusions.listed())
        if (penalty := self._bans.penalties[rule]) is not None:
            exclusions.penalties[name, token] = penalty
        else:
            (exclusions.dead if firmly else exclusions.avoided)[token] = name
        if self._drawer.program.vocabulary.pieces[token][:1].isspace():
            exclusions.taken_back.add(rule)
        return len(exclusions.listed()) > before

    @cached_property
    def _places(self) -> dict[tuple[object, ...], int]:
        return {_matcher(rule): index for index, rule in enumerate(self._bans.rules)}

    def _bans_of(self, preset: Preset) -> dict[str, Ban]:
        if id(preset) not in self._known:
            parts = [("", preset), *((f"{name}.", entry) for name, entry in preset.named("script"))]
            self._known[id(preset)] = dict(named for prefix, part in parts for named in part.named("bans", prefix))
        return self._known[id(preset)]


def _matcher(ban: Ban) -> tuple[object, ...]:
    """Equal for bans that match the same text."""
    return ban.text, ban.regex, ban.repeat, ban.match, ban.case_sensitive, ban.wildcards


def _set_aside(result: Result, index: int) -> Iterator[SetAside]:
    """A run that was saved without `set_aside` shows it in the stages of the rules that rewound to that step."""
    step = result.steps[index]
    yield from step.set_aside
    rewinds = [] if step.set_aside else [rewind for rewind in result.rewinds if rewind.position == index]
    for before, stage in zip(step.stages, step.stages[1:], strict=False):
        for token, old, new in zip(step.candidates, before.logits, stage.logits, strict=True):
            if old != new and any(each.rule == stage.name and token.text.strip() in each.text for each in rewinds):
                yield SetAside(token.id, stage.name)

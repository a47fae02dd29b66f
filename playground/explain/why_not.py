"""Forces a phrase through every stage, and finds the first of its tokens that would not have been written."""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from backends import Tokens
from playground.engine.decoders.place import DrawPlace, Place, SelectPlace
from playground.engine.decoders.position import Position
from playground.engine.probing.probe import ROWS_AT_ONCE, Probe
from playground.engine.probing.rerun import Rerun
from playground.engine.probing.trial import TRIAL_LENGTH, Trial
from playground.errors import PresetError
from playground.explain.what_if import selected_steps
from playground.preset.limits import check_characters
from playground.preset.naming import quote
from playground.preset.rules import Select
from playground.runs.names import Names
from playground.runs.sentences import one_in, percent, tokens_kept
from playground.runs.step import Step, Token, Unbounded, fields_to_json
from playground.steering.layers import Layers
from playground.steering.select import separator
from playground.steering.stage import StepState

MAX_CHARACTERS = 10_000
_LONGEST_WORD = 30  # characters
_RUN_ON = 64  # tokens after the phrase, in which a ban may still take it back
Cause: TypeAlias = Literal["banned", "refused", "ruled_out", "cut", "outdrawn", "ended"]


@dataclass(frozen=True)
class WhyNot:
    """How a phrase fares at one place in a run."""

    text: str  # as it was tried
    at: int
    seed: int  # of the draws
    steps: list[Step]  # one for each of its tokens. After a grammar's refusal they have only the model's numbers
    logprob: Unbounded  # of all its tokens, under the unsteered model
    guided_logprob: Unbounded  # after the rules and before the samplers; -inf if a rule forbids it
    fails_at: int | None  # the first of `steps` that would not have been kept
    cause: Cause | None
    rule: str | None  # the stage that stopped it
    reason: str
    odds: str  # the two log-probabilities, in a sentence
    approximate: bool  # the server did not report every token, so only the model's own numbers are exact
    verdict: str = ""  # whether the grammar, a rule, the draw or the model decided, in a sentence

    to_dict = fields_to_json

    def __repr__(self) -> str:
        return f"<WhyNot: {self.reason} {self.odds}>"


def try_phrase(probe: Probe, text: str, at: int, *, exact: bool) -> WhyNot:
    """Why `text` was not written from step `at` on. Unless `exact`, a space is added where the words need one."""
    at = probe.check_step("at", at, or_end=True)
    if not isinstance(text, str) or not text:
        raise PresetError("text", "there is no phrase. Type the text that you expected.")
    if len(text) > MAX_CHARACTERS:
        raise PresetError("text", f"it is over the limit of {MAX_CHARACTERS:,} characters. Ask about a part of it.")
    check_characters(text)
    place = probe.reach(at, len(text.encode()) + 2 * TRIAL_LENGTH)
    text = text if exact else _spaced(probe, place, text, at)
    walk = _Walk(probe, place, at)
    return walk.selected(place, text) if isinstance(place, SelectPlace) else walk.drawn(place, text)


def _spaced(probe: Probe, place: Place, text: str, at: int) -> str:
    """With a space in front where the words need one.

    Where the run's own token had none, the phrase may be the rest of a word or a new one, and the model's odds decide.
    """
    options, head = Select(options=[text]), place.head
    if at < len(probe.steps) and probe.steps[at].text.startswith(" "):
        return separator(options, "a", text) + text
    gap = separator(options, head.context.text, text)
    if at == len(probe.steps) or not gap:
        return gap + text
    if isinstance(place, SelectPlace):
        return text
    word = text.split()[0][:_LONGEST_WORD]
    return gap + text if _logprob(probe, place, gap + word) > _logprob(probe, place, word) else text


def _logprob(probe: Probe, place: Place, text: str) -> float:
    """Under the unsteered model, or -inf if the constraint refuses the text."""
    context, constraint, stepper = place.head.context, place.head.constraint, place.stepper
    tokens = probe.model.vocabulary.encode(context.healed.decode(errors="ignore") + text)
    if not tokens or (constraint and not constraint.accepts(context.tokens + tokens)):
        return -math.inf
    tokens, total = tokens[: stepper.program.room(stepper.segment, context.tokens)], 0.0
    probe.fetch(stepper, context.tokens, tokens)
    for count, token in enumerate(tokens):
        before = context.tokens + tokens[:count]
        (((row, *_),),) = probe.do(stepper.logits([(before, 1)]))
        total += probe.do(stepper.unsteered(before, row, (token,))).logprob(token)
    return total


class _Failure(NamedTuple):
    at: int
    cause: Cause
    rule: str | None
    how: str  # completes "it is …"


class _Walk:
    """Goes along the phrase's tokens. `tip` is the position after those so far."""

    def __init__(self, probe: Probe, place: Place, at: int) -> None:
        self._probe, self._place, self._at, self._stepper = probe, place, at, place.stepper
        self._vocabulary = probe.model.vocabulary
        self._names = Names(place.stepper.program.preset, self._vocabulary.label)
        self._tip, self._guided = place.head, 0.0
        self._failures: list[_Failure] = []
        self._skipped = 0  # tokens of an option that come before the phrase

    def drawn(self, place: DrawPlace, text: str) -> WhyNot:
        tokens = self._tokens(text, place.head.context.healed)
        drawer, trial = place.drawer, Trial(place.drawer, self._probe.result)
        bans, on_path = self._bans_by_token(place, trial, tokens), True
        rerun = self._rerun(place, len(tokens))
        for count, token in enumerate(tokens):
            head = self._tip
            if head.finish and head.finish != "length":
                self._fail(count, *self._ending(head))
                break
            self._fetch(tokens, count)
            written = None
            if on_path and rerun:
                step = rerun.pick(head.depth, drawer.segment.entry)
                written = trial.adopt(head, step) if step else None
            elif on_path:
                written = trial.recall(head)
            for rule in bans[count]:
                trial.set_aside(head, token, rule)
            rival = None if self._failures else self._probe.do(trial.draw(head, [written, token], (token,)))
            if rule_name := None if bans[count] else drawer.exclusions[head.dice].avoided.pop(token, None):
                how = f"set aside, as here it led to text that {self._names(rule_name)} took back"
                self._fail(count, "ruled_out", rule_name, how)
            (weighing,) = self._probe.do(drawer.weigh([head], required=(token,)))
            if not self._allows(count, weighing.layers, token) and not _can_follow(place, head, weighing.layers, token):
                break
            self._tip = drawer.pick(head, weighing, token)
            self._guided += self._tip.score
            if rival and not self._failures:
                self._judge_draw(count, token, rival.context.tokens[-1], None if rerun else written)
            if self._tip.finish == "stop":
                self._fail(count, "ended", None, "part of a stop string, which ends the text and is left out")
                break
            on_path &= token == written
        return self._answer(text, tokens)

    def _rerun(self, place: DrawPlace, length: int) -> Rerun | None:
        """What the bans take back under settings that no run has had yet."""
        probe, at = self._probe, self._at
        is_written = at < len(probe.steps)
        if not place.drawer.strategy or (is_written and probe.is_unchanged):
            return None
        return probe.rerun(at, max(length, probe.length_from(at)) if is_written else length + _RUN_ON, traced=False)

    def selected(self, place: SelectPlace, text: str) -> WhyNot:
        self._skipped = depth = len(place.begun)
        named = [each for each in place.options if each.text.strip() == text.strip() and not depth]
        healed = place.head.context.healed[len(self._vocabulary.decode(place.begun)) :]
        tokens = named[0].tokens if named else (*place.begun, *self._tokens(text, healed))
        winner = [step.token for step in selected_steps(self._probe, place)]
        bans, context = self._stepper.segment.bans, place.head.context
        scan = self._stepper.program.scan(self._stepper.segment, context)
        for match in scan.advance(context.text + named[0].written).matches(at_end=True) if named else ():
            if bans.penalties[match.rule] is None:
                self._guided = -math.inf
                self._fail(0, "banned", bans.names[match.rule], f"banned by {self._names(bans.names[match.rule])}")
        for count, token in enumerate(tokens):
            self._fetch(tokens, count)
            options = [each.tokens for each in place.options if each.tokens[:count] == tokens[:count]]
            allowed = np.array(sorted({each[count] for each in options if len(each) > count}), dtype=np.int64)
            ((rows,),) = self._probe.do(self._stepper.logits([(self._tip.context.tokens, 1)]))
            state = StepState(self._tip.context, allowed=allowed)
            weighing = self._probe.do(self._stepper.weigh("selected", state, rows, required=(token,)))
            if not self._allows(count - depth, weighing.layers, token):
                break
            self._guided += weighing.layers.current.logprob(token) if count >= depth else 0
            self._tip = self._tip.then(self._stepper.record(weighing, token), self._vocabulary.pieces[token])
            if [each.id for each in winner[count : count + 1]] != [token]:
                chosen = self._vocabulary.decode(each.id for each in winner).decode(errors="replace")
                self._fail(count - depth, "outdrawn", None, f"outscored by the option {quote(chosen)}")
        return self._answer(text, tokens)

    def _tokens(self, text: str, healed: bytes) -> Tokens:
        """The run's own tokens if they spell just this text, and otherwise the usual ones."""
        wanted, own = healed + text.encode(), [step.token.id for step in self._probe.steps[self._at :]]
        ends = list(accumulate(len(self._vocabulary.pieces[token]) for token in own))
        tokens = tuple(own[: bisect_left(ends, len(wanted)) + 1])
        if self._vocabulary.decode(tokens) != wanted:
            tokens = self._vocabulary.encode(wanted.decode(errors="ignore"))
        if not tokens:
            raise PresetError("text", "this model has no tokens for it. Try another phrase.")
        self._stepper.program.check_length("text", self._place.head.context.tokens + tokens)
        return tokens

    def _fetch(self, tokens: Tokens, count: int) -> None:
        if count % ROWS_AT_ONCE == 0:
            self._probe.fetch(self._stepper, self._tip.context.tokens, tokens[count:])

    def _bans_by_token(self, place: DrawPlace, trial: Trial, tokens: Tokens) -> dict[int, list[int]]:
        """The bans that the phrase matches. A rewind goes back to a match's first token, and a mask stops its last."""
        context, ends = place.head.context, []
        for token in tokens:
            context = context.append(token, self._vocabulary.pieces[token])
            ends.append(len(context.text) + bool(context.undecoded))
        found = defaultdict(list)
        for match in place.head.scan.advance(context.text).matches(at_end=True):
            rewinds = trial.rewinds_for(match)
            if match.end > len(place.head.context.text) and (rewinds or not place.drawer.bans.penalties[match.rule]):
                offset = match.start if rewinds else match.end - 1
                found[next(count for count, end in enumerate(ends) if end > offset)].append(match.rule)
        return found

    def _allows(self, count: int, layers: Layers, token: int) -> bool:
        """Notes the stage that rules the token out, if one does."""
        if (rule := layers.remover_of(token)) is None:
            return True
        name = self._names(rule, self._stepper.segment.entry)
        if rule in self._stepper.segment.bans.names:
            self._fail(count, "banned", rule, f"banned by {name}")
        elif rule == self._stepper.segment.constraint:
            how, tip = self._refusal(), self._tip
            if tip.constraint and token in tip.constraint.allowed(tip.context.tokens):
                how += ", as it needs an exponent or an escape that the model would not choose here"
            self._fail(count, "refused", rule, how)
        else:
            self._fail(count, "ruled_out", rule, f"ruled out by {'the model' if rule == 'model' else name}")
        return False

    def _refusal(self) -> str:
        segment = self._stepper.segment
        if segment.select:
            return "refused by the select, as no option goes on that way"
        name = self._names(segment.constraint)
        return "refused by the grammar" + ("" if name == "grammar" else f" of your {name}")

    def _ending(self, head: Position) -> tuple[Cause, str | None, str]:
        if head.finish == "complete" and self._stepper.segment.constraint:
            return "refused", self._stepper.segment.constraint, f"{self._refusal()}, which is complete before it"
        what = "the end of the thought" if head.finish == "complete" else "the end of the text"
        return "ended", None, f"never reached, as {what} comes first"

    def _judge_draw(self, count: int, token: int, rival: int, written: int | None) -> None:
        step, then = self._tip.step, None if written is None else self._probe.steps[self._at + count]
        assert step is not None
        if then and self._probe.is_unchanged and (token == written or then.chosen or then.variation):
            if token != written:
                who = "you" if then.chosen else "lookahead"
                self._fail(count, "outdrawn", then.variation, f"passed over, as {who} chose {quote(then.token.text)}")
            return
        if then and self._probe.is_unchanged:  # a near tie may have rounded the other way since
            rival = then.token.id
        if rival == token:
            return
        place = step.candidates.index(step.token)
        cut = next((stage for stage in step.stages if stage.logits[place] is None), None)
        by = quote(self._vocabulary.label(rival))
        name = self._names(cut.name, step.entry) if cut else ""
        if cut is None:
            chance = percent(step.stages[-1].logprobs[place])
            self._fail(count, "outdrawn", None, f"outdrawn by {by} with this seed. Its chance in the draw was {chance}")
        elif cut.kind == "greedy":
            self._fail(count, "outdrawn", cut.name, f"outdrawn by {by}, as {name} always takes the likeliest token")
        else:
            self._fail(count, "cut", cut.name, f"cut by {name}, which keeps {tokens_kept(step, cut)}")

    def _fail(self, count: int, cause: Cause, rule: str | None, how: str) -> None:
        self._failures.append(_Failure(max(0, count), cause, rule, how))

    def _unsteered_rest(self, tokens: Tokens) -> None:
        for count in range(self._tip.depth - self._place.head.depth, len(tokens)):
            self._guided, token, before = -math.inf, tokens[count], self._tip.context.tokens
            self._fetch(tokens, count)
            (((row, *_),),) = self._probe.do(self._stepper.logits([(before, 1)]))
            model = self._probe.do(self._stepper.unsteered(before, row, (token,)))
            written, entry = Token(token, self._vocabulary.label(token)), self._stepper.segment.entry
            step = Step(written, "fed", entry, None, model.logprob(token), model.entropy, 0.0)
            self._tip = self._tip.then(step, self._vocabulary.pieces[token])

    def _answer(self, text: str, tokens: Tokens) -> WhyNot:
        self._unsteered_rest(tokens)
        steps = self._place.steps_to(self._tip)[self._skipped :]
        logprob = math.fsum(step.logprob for step in steps)
        approximate = any(step.seen is not None for step in steps)
        odds = f"The model's own chance of writing all of it is {one_in(logprob)}"
        if self._guided == -math.inf:
            odds += ", and your rules leave it none"
        elif one_in(self._guided) != one_in(logprob):
            odds += f", and after your rules it is {'about ' * approximate}{one_in(self._guided)}"
        fails_at, cause, rule, _ = self._failures[0] if self._failures else (None, None, None, "")
        reason, seed, guided = self._reason(quote(text, 60), steps), self._probe.seed, self._guided
        words = reason, f"{odds}.", approximate, self._verdict(steps)
        return WhyNot(text, self._at, seed, steps, logprob, guided, fails_at, cause, rule, *words)

    def _verdict(self, steps: list[Step]) -> str:
        if not self._failures:
            return "Nothing keeps it out."
        first = next((each for each in self._failures if each.cause not in ("cut", "outdrawn")), self._failures[0])
        if first.cause == "refused":
            return "It is none of the options." if self._stepper.segment.select else "The grammar keeps it out."
        if first.cause == "ended":
            return "The text ends before it."
        if first.cause in ("banned", "ruled_out"):
            return "The model rules it out." if first.rule == "model" else "A rule keeps it out."
        step = steps[first.at]
        if isinstance(self._place, SelectPlace) or not step.stages:
            return "Nothing rules it out, but another answer scores higher."
        own, ruled = step.stages[0].logprobs, [each for each in step.stages if not each.is_sampler][-1].logprobs
        allowed = [at for at, logprob in enumerate(ruled) if logprob is not None]
        before, after = (step.candidates[max(allowed, key=lambda at: each[at] or 0.0)] for each in (own, ruled))
        if after == step.token:
            return "No rule or grammar keeps it out: it lost the draw."
        if before == step.token:
            return "A rule made another token likelier."
        return "No rule or grammar keeps it out: the model prefers another token."

    def _reason(self, phrase: str, steps: list[Step]) -> str:
        if not self._failures:
            return f"Nothing stops {phrase}: these settings and this seed write it here."
        first = self._failures[0]
        step, where = steps[first.at], ""
        if len(steps) > 1:
            where = f" at {quote(step.token.text)}, its token {first.at + 1} of {len(steps)}"
        reason = f"{phrase} fails{where}, which the model gave {percent(step.logprob)}: it is {first.how}."
        if not where:
            reason = f"The model gave {phrase} {percent(step.logprob)}, but it is {first.how}."
        later = next((each for each in self._failures if each.cause not in ("cut", "outdrawn")), first)
        if later is not first:
            reason += f" Further on, {quote(steps[later.at].token.text)} would be {later.how}."
        return reason


def _can_follow(place: DrawPlace, head: Position, layers: Layers, token: int) -> bool:
    """Whether the stages can still be run after a token that they have ruled out."""
    constraint, healed = head.constraint, head.context.healed
    if layers.current.empty or (constraint and token not in constraint.allowed(head.context.tokens)):
        return False
    piece = place.stepper.program.vocabulary.pieces[token]
    return piece.startswith(healed) or healed.startswith(piece)

"""Why a step wrote its token. Each sentence is read from the step's own numbers, so it holds for any saved run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from playground.preset.naming import quote
from playground.preset.rules import Ban
from playground.runs.names import Names
from playground.runs.record import Record
from playground.runs.step import Rewind, Stage, Step, Token, option_spans

_NAMED = 3  # stages in one list
_NOTABLE = 0.0005  # of the probability
_ROUNDING = 1e-4  # of a logit
_ENDINGS = {
    "eos": "came to an end",
    "stop": "reached a stop string",
    "length": "reached the length limit",
    "complete": "completed the constraint",
    "context": "filled the context",
    "dead_end": "had no token left",
    "invalid": "wrote a value that breaks the schema",
    "cancelled": "got stopped",
}


def preview(step: Step, written: Token, names: Names) -> str:
    """What a step under other settings would pick in place of `written`, and how many tokens each cut leaves."""
    pick, old = quote(step.token.text), quote(written.text)
    joins = step.token.text[:1].isalnum() and written.text.startswith(" ")  # it is no word of its own
    if joins or (pick == old and step.token != written):
        pick, old = (quote(each.text.replace(" ", "␣")) for each in (step.token, written))
    if step.source == "drawn" and step.stages and step.stages[-1].survivors != 1:
        chance = percent(step.stages[-1].logprobs[step.candidates.index(step.token)])
        pick += f" ({'about ' * (step.seen is not None)}{chance})"
    said = f"These settings would {f'still pick {pick}' if step.token == written else f'pick {pick} instead of {old}'}"
    cuts = [stage for stage in step.stages if stage.survivors and stage.kind != "greedy"]
    kept = ", then ".join(f"{names(each.name, step.entry)} keeps {tokens_kept(step, each)}" for each in cuts)
    return f"{said}. {kept[0].upper()}{kept[1:]}." if kept else f"{said}."


def tokens_kept(step: Step, cut: Stage) -> str:
    """How many tokens a cut left, with the noun."""
    return f"{'about ' * (step.seen is not None)}{cut.survivors:,} token{'s' * (cut.survivors != 1)}"


def endings(counts: Mapping[str, int]) -> str:
    """How some runs ended, from their number by finish reason."""
    said = ", ".join(f"{count:,} {_ENDINGS[reason]}" for reason, count in counts.items())
    return f"All {said}" if len(counts) == 1 and sum(counts.values()) > 1 else said


def explain_step(result: Record, index: int) -> list[str]:
    """The sentences for one step of a finished run."""
    said = sentences(result.steps[index], standing(result.rewinds).get(index, []), Names.of(result)(index))
    for selection, span in zip(result.selections, option_spans(result.steps), strict=False):
        if selection.instead_of is not None and span.start <= index < span.stop:
            said.append(f"Without the select's offsets, {quote(selection.instead_of)} would have won.")
    return said


def standing(rewinds: Sequence[Rewind]) -> dict[int, list[Rewind]]:
    """The rewinds by position, without those in text that a later rewind took back."""
    found: dict[int, list[Rewind]] = {}
    earliest = math.inf
    for rewind in reversed(rewinds):
        if rewind.position <= earliest:
            earliest = rewind.position
            found.setdefault(rewind.position, []).insert(0, rewind)
    return found


def sentences(step: Step, rewinds: Sequence[Rewind], names: Names) -> list[str]:
    """`rewinds` are those that came back to this step, and `names` are for the preset that wrote it."""
    return [sentence[0].upper() + sentence[1:] for sentence in _Explanation(step, rewinds, names).sentences()]


def percent(logprob: float | None) -> str:
    """Never rounded to 0% or 100% from something else."""
    share = 0.0 if logprob is None else 100 * math.exp(logprob)
    if 0 < share < 0.01 or 99.9 < share < 100:
        return "under 0.01%" if share < 1 else "over 99.9%"
    return f"{share:.1f}%" if 99 < share < 100 else f"{share:.0f}%" if share >= 10 else f"{share:.2g}%"


def one_in(logprob: float) -> str:
    """A percentage, or for a chance under 1% the odds, as in `1 in 160,000`."""
    tens = -logprob / math.log(10)
    if tens <= 2 or tens == math.inf:
        return percent(logprob)
    return f"1 in {float(f'{10**tens:.2g}'):,.0f}" if tens < 12 else f"1 in 10^{tens:,.0f}"


def _listed(items: Sequence[str]) -> str:
    shown = list(dict.fromkeys(items))
    if len(shown) > _NAMED + 1:
        shown[_NAMED:] = [f"{len(shown) - _NAMED} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


class _Explanation:
    def __init__(self, step: Step, rewinds: Sequence[Rewind], names: Names) -> None:
        self._step, self._rewinds, self._names = step, rewinds, names
        self._pick = self._place(step.token)
        self._changes = list(pairwise(step.stages))  # each stage, after the one before it
        self._told: set[str] = set()  # stages that a sentence has named
        self._roughly = "" if step.seen is None else "about "

    def sentences(self) -> Iterator[str]:
        step = self._step
        yield from self._displaced()
        yield self._how()
        if self._pick is not None:
            yield from self._rules()
            yield from self._samplers()
        if self._rewinds and not step.variation:
            texts = _listed([quote(rewind.text) for rewind in self._rewinds])
            yield f"{_listed([self._names(rewind.rule) for rewind in self._rewinds])} took back {texts} here."
        elif len(step.stages) == 1 and not (step.chosen or step.variation or step.conditioned):
            yield "No rule or sampler changed the odds here."
        if count := sum(stop - start for start, stop in step.dropped):
            yield f"The model no longer saw {count:,} earlier token{'s' * (count != 1)} of the text."

    def _displaced(self) -> Iterator[str]:
        """The token that would have been written, and each stage that worked against it."""
        loser, pick = self._place(self._step.instead_of), self._pick
        if loser is None or pick is None:
            return
        model, name = self._step.stages[0], self._quote(loser)
        odds = percent(model.logprobs[loser])
        opening = f"The model preferred {name} ({odds})"
        if not self._is_best(model, loser):
            opening = f"From the model's own odds, this seed would have drawn {name} ({odds})"
        lowered, raised = list[Stage](), list[Stage]()
        for before, stage in self._changes:
            if stage.is_sampler and stage.name != self._step.changed_by:  # as one written in Python can be
                continue
            lost, gained = -self._change(before, stage, loser), self._change(before, stage, pick)
            if lost == math.inf:
                self._told.add(stage.name)
                yield f"{opening}, but {self._ruled_out(stage, loser)}."
                return
            if lost + gained > _ROUNDING:
                (lowered if lost >= gained else raised).append(stage)
        causes = [
            f"{_listed([self._tell(stage) for stage in stages])} {effect}"
            for stages, effect in [(lowered, "lowered it"), (raised, f"raised {self._quote(pick)}")]
            if stages
        ]
        yield f"{opening}, but {', and '.join(causes) or 'the rules changed which tokens the samplers kept'}."

    def _ruled_out(self, stage: Stage, at: int) -> str:
        rule, text = self._names.rule(stage.name), self._step.candidates[at].text
        if isinstance(rule, Ban) and rule.text and rule.text.strip().casefold() == text.strip().casefold():
            return "you banned it"
        return f"{self._name(stage)} ruled it out"

    def _how(self) -> str:
        step = self._step
        token = quote(step.token.text) if self._pick is None else self._quote(self._pick)
        odds = f"The model gave it {percent(step.logprob)}"
        if any(self._is_rule(stage) for stage in step.stages) and self._pick is not None:
            steered = [stage for stage in step.stages if self._is_rule(stage)][-1].logprobs[self._pick]
            if percent(steered) != percent(step.logprob):
                odds += f", and after your rules it had {self._roughly}{percent(steered)}"
        if step.chosen:
            return f"You chose {token}. {odds}."
        if step.conditioned and step.source == "drawn":
            method = "Exact conditioning" if step.conditioned == "exact" else "A particle"
            return f"{method} chose {token}, by the odds of the whole text that it leads to. {odds}."
        if step.variation:
            taken = f" took back {quote(self._rewinds[-1].text)}" if self._rewinds else " matched further on"
            return (
                f"{self._names(step.variation)}{taken}, and lookahead chose the variation that begins with {token}. "
                f"{odds}."
            )
        if step.source == "drawn" and self._pick is not None and self._only_one_left(step.stages[-1]):
            left = "token" if self._is_best(step.stages[0], self._pick) else "token after your rules"
            if self._is_best(step.stages[-2], self._pick) and step.stages[-1].kind == "greedy":
                self._told.add(step.stages[-1].name)
                return f"{token} was the likeliest {left}, which {self._name(step.stages[-1])} always takes. {odds}."
        over_budget = any(stage.kind == "thinking_budget" for stage in step.stages)
        how = {
            "drawn": "was drawn",
            "forced": f"was forced by {'the thinking budget' if over_budget else 'the grammar'}",
            "selected": "is part of the chosen option",
            "fed": "was fed by the script",
        }
        return f"{token} {how[step.source]}. {odds}."

    def _rules(self) -> Iterator[str]:
        """What the stages before the samplers did, beyond what has been said."""
        assert self._pick is not None
        said, rest = 0, []
        for before, stage in self._changes:
            if stage.evidence:
                found, against = (
                    ", ".join(map(quote, each)) for each in (stage.evidence.found, stage.evidence.against)
                )
                yield (
                    f"{self._tell(stage)} acted at {stage.evidence.strength:.0%} strength: among the likeliest tokens "
                    f"it found {found or 'none of its words'}{against and f', against {against}'}."
                )
            if stage.is_sampler or stage.name in self._told or stage.kind == "unseen":
                continue
            change, removed = self._change(before, stage, self._pick), stage.removed or 0
            if said < _NAMED and removed >= _NOTABLE:
                said += 1
                yield f"{self._name(stage)} ruled out {self._roughly}{percent(math.log(removed))} of the probability."
            elif said < _NAMED and 0.005 <= abs(change) < math.inf:
                said += 1
                yield f"{self._name(stage)} {'raised' if change > 0 else 'lowered'} its logit by {abs(change):.3g}."
            else:
                rest.append(self._name(stage))
        if rest:
            yield f"{_listed(rest)} {'also acted here' if said == _NAMED else 'changed the odds of other tokens'}."

    def _samplers(self) -> Iterator[str]:
        assert self._pick is not None
        told = self._told - {self._step.changed_by}
        stages = [stage for stage in self._step.stages if stage.is_sampler and stage.name not in told]
        if stages and not self._step.conditioned:  # its chance also depended on what could follow
            chance = percent(stages[-1].logprobs[self._pick])
            yield f"After {_listed(list(map(self._name, stages)))}, its chance was {self._roughly}{chance}."

    def _place(self, token: Token | None) -> int | None:
        return next((at for at, each in enumerate(self._step.candidates) if token and each.id == token.id), None)

    def _quote(self, at: int) -> str:
        """With its spaces shown, if the sentences have another token that differs only by them."""
        text = self._step.candidates[at].text
        pair = [token.text for token in (self._step.token, self._step.instead_of) if token]
        return quote(text.replace(" ", "␣") if len(set(map(quote, pair))) < len(pair) else text)

    def _name(self, stage: Stage) -> str:
        name = self._names(stage.name, self._step.entry)
        return f"the {name}" if stage.kind in ("constraint", "ignore_eos") else name

    def _tell(self, stage: Stage) -> str:
        self._told.add(stage.name)
        return self._name(stage)

    def _only_one_left(self, stage: Stage) -> bool:
        return len(self._step.stages) > 1 and stage.removed is not None and stage.logprobs[self._pick or 0] == 0

    def _is_rule(self, stage: Stage) -> bool:
        return stage.kind not in ("model", "unseen") and not stage.is_sampler

    @staticmethod
    def _is_best(stage: Stage, at: int) -> bool:
        return stage.logits[at] == max((logit for logit in stage.logits if logit is not None), default=math.inf)

    @staticmethod
    def _change(before: Stage, stage: Stage, at: int) -> float:
        old, new = before.logits[at], stage.logits[at]
        return 0.0 if old == new else -math.inf if new is None else math.inf if old is None else new - old

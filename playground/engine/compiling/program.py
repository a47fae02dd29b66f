"""Everything about one side of a run that is known before the model is asked, and so is checked before that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from backends import Backend, Plan, Query, Tokens
from playground.chat.control_tokens import control_tokens
from playground.chat.framing import Framing
from playground.chat.splitter import Splitter
from playground.engine.compiling.constraint import Constraint
from playground.engine.compiling.lengths import MAX_WRITTEN, check_length, check_lengths, longest_text
from playground.engine.compiling.prompt import Prompter, PromptTokens, mark_cells
from playground.engine.compiling.second_models import Roles, guiding_model, why_odds_differ
from playground.engine.compiling.segment import Segment, check_conditioning, compile_segments, without_steering
from playground.engine.compiling.thought import after_thought
from playground.engine.compiling.window import Variation, Window
from playground.engine.events import SecondQuery
from playground.engine.partial_rows import check_support, lists_top, short_list
from playground.errors import ContextLengthError
from playground.preset.cells import unfilled_warnings
from playground.preset.run_limits import check_runnable
from playground.preset.schema import Preset
from playground.runs.result import Result
from playground.runs.step import Spans
from playground.steering.ban import Scan
from playground.steering.bias.spelling import check_ids, first_tokens
from playground.steering.context import Context
from playground.steering.python_rules import NamedRule

_ROOM = 4096  # tokens set aside for a sequence at first; a cache grows if a run really needs more


class Program:
    """A preset compiled for a model. `start` is the context of its first step."""

    def __init__(
        self,
        model: Backend,
        preset: Preset,
        rules: Sequence[NamedRule] = (),
        *,
        guided: bool = True,
        resumed: Result | None = None,
        before_script: Sequence[int] = (),
        models: Roles | None = None,
        other: Backend | None = None,
    ) -> None:
        """A run that is `resumed` keeps its prompt. Its script begins after the tokens `before_script`.

        `models` are for negative prompts. `other` is the model of a comparison's other side, which reads along.
        """
        check_runnable(preset)
        check_lengths(preset, model)
        self.model, self._lists_top = model, lists_top(model)
        self.vocabulary = vocabulary = model.vocabulary
        self.preset = preset if guided else without_steering(preset)
        self.rules = [rule.name for rule in rules]
        prompter = Prompter(preset, vocabulary)  # both sides see the tools and options that the prompt lists
        check_ids("prefill_ids", preset.prefill_ids, vocabulary)
        self._resumed, recorded = resumed, None
        if resumed:
            prompter.restore(resumed)
            recorded = tuple(resumed.prompt_ids[: len(resumed.prompt_ids) - len(preset.prefill_ids)])
        self.shape = prompter.shape(self.preset)
        self.segments = compile_segments(self.preset, rules, vocabulary)
        for segment in self.segments:
            check_support(model, segment.settings, preset.trace_top_k)
        self.watched = [token for word in preset.watch for token in first_tokens(word, vocabulary)]
        if len(self.segments) == 1:
            given = [*preset.prefill_ids, *before_script]
            self.segments = after_thought(
                self.segments[0], self.shape, prompter.text + preset.prefill, given, vocabulary
            )

        first = next((part for part in self.segments if part.feed or part.settings.max_tokens), self.segments[0])
        self.prompt = prompt = PromptTokens(prompter, preset, first, model, recorded)
        self.start = prompt.followed_by(preset.prefill_ids)
        check_length("prompt", len(self.start.tokens), model, preset)
        negatives = {name: rule for part in self.segments for name, rule in part.negatives}
        self.negatives = {name: prompt.negative(name, rule) for name, rule in negatives.items()}
        self._guides = {name: guiding_model(name, rule.model, model, models) for name, rule in negatives.items()}
        self.models = {rule.model: self._guides[name].name for name, rule in negatives.items() if rule.model}
        obstacle = why_odds_differ(model, other) if other and other is not model else None
        self.other = other if obstacle == "" else None
        self.window: Window | None = None
        self._variations: dict[str, Variation] = {}
        if preset.overflow == "trim":
            self.window = window = Window(prompt.layout(), vocabulary, self.context_size)
            for name, rule in negatives.items():
                own = prompt.given.tokens[: prompt.given.reply_token]
                self._variations[name] = window.variation(own, self.negatives[name], unrelated=rule.mode == "replace")
            window.fit(each.room(self._guides[name].context_size) for name, each in self._variations.items())

        self.check_length("prompt", self.start.tokens)
        self._check_options(first)
        for segment in self.segments:
            if segment.tools:  # its grammar depends on the text before it, so the segment has not checked it
                Constraint(segment, prompt.given, vocabulary, self.shape)
        notes = [note for each in self.segments for note in (*each.warnings, *check_conditioning(model, each))]
        if (
            (preset.max_thinking_tokens is not None or preset.answer_only)
            and not self.shape.may_think
            and preset.script
        ):
            notes.append("max_thinking_tokens, answer_only: not used, as a script decides where each part ends.")
        if obstacle and guided:
            notes.append(f"baseline_model: the two models' odds are not compared step by step, as {obstacle}.")
        self.warnings = [*model.warnings, *prompter.warnings, *unfilled_warnings(preset), *notes, *self._foreign_ids()]

    @property
    def context_size(self) -> int:
        """Of the models that read the run's own sequence."""
        return min(self.model.context_size, (self.other or self.model).context_size)

    @property
    def longest(self) -> int:
        """The most tokens that `query` takes."""
        most = longest_text(self.model, self.preset)
        if not self.window:
            return most
        given = len(self.start.tokens) + (len(self._resumed.steps) if self._resumed else 0)
        return int(min(self.window.longest, most, given + max(MAX_WRITTEN, self.model.context_size)))

    def plans(self) -> list[tuple[Backend, Plan]]:
        """What a model should make room for, for the guided sequence and then for each of the others."""
        given = self.prompt.given
        own = self.query(given.tokens).tokens
        prompts = [(self.model, own)]
        prompts += [(self._guides[name], self._negative(name, given.tokens, 1).tokens) for name in self.negatives]
        prompts += [(self.other, own)] if self.other else []
        width = max(segment.width for segment in self.segments)
        kept = len(self.preset.prefill_ids) + (len(self._resumed.steps) if self._resumed else 0)
        written = sum(segment.settings.max_tokens + len(segment.feed) for segment in self.segments)
        room = min(kept, self.model.context_size) + min(written, self.model.context_size, _ROOM)
        return [(model, Plan((prompt,), width, room, resume=bool(kept or self._resumed))) for model, prompt in prompts]

    def queries(self, segment: Segment, tokens: Tokens, rows: int = 1) -> list[Query]:
        """For the guided sequence, for each negative one, which receives the same reply, and for the `other` model."""
        top = short_list(segment.setup, segment.pipeline, self.preset.trace_top_k) if self._lists_top else None
        return [
            self._trimmed(Query(tokens, rows, top=top)),
            *(self._negative(name, tokens, rows) for name, _ in segment.negatives),
            *([self._trimmed(SecondQuery(tokens, rows, model=self.other))] if self.other else []),
        ]

    def query(self, tokens: Tokens, rows: int = 1, *, aside: bool = False) -> Query:
        """For the guided sequence alone. As in `queries`, `tokens` are the whole text, of which it has what is seen."""
        return self._trimmed(Query(tokens, rows, aside=aside))

    def dropped(self, tokens: Tokens) -> Spans:
        """Those of the tokens that the model no longer sees."""
        return self.window.dropped(tokens) if self.window else ()

    def domain(self, text: str, context: Context, ending: Tokens) -> Tokens:
        """The neutral prompt of a pmi select. It lacks the turns that the model lacks by the longest `ending`."""
        domain = self.prompt.domain(text, context.healed)
        if not self.window or not (dropped := self.dropped(context.tokens + ending)):
            return domain
        prompt = context.tokens[: context.reply_token]
        variation = self.window.variation(prompt, domain, unrelated=True)
        return variation._replace(alone=variation.own).visible(prompt, dropped)

    def fed(self, segment: Segment) -> Tokens:
        """The tokens of the text that it feeds."""
        return control_tokens(self.vocabulary).encode(mark_cells(segment.feed, self.preset, self.vocabulary))

    def scan(self, segment: Segment, context: Context) -> Scan:
        """Starts the scan for a segment's bans. In a script, each entry gives an answer of its own."""
        splitter = self.shape.splitter if segment.entry is None else Splitter(Framing(), len(context.text))
        return segment.bans.start(context, splitter)

    def room(self, segment: Segment, tokens: Tokens) -> int:
        """How many more tokens fit in the context of every sequence."""
        if self.window:
            return self.longest - len(tokens)
        limit = self.context_size
        for name, _ in segment.negatives:
            limit = min(limit, self._guides[name].context_size - len(self.negatives[name]) + self.start.reply_token)
        return limit - len(tokens)

    def check_length(self, field: str, tokens: Sequence[int]) -> None:
        """Raises if the tokens, or a negative prompt with their reply, do not fit in the model's context."""
        check_length(field, len(tokens), self.model, self.preset)
        if self.window and len(tokens) > self.window.longest:
            raise ContextLengthError(
                field,
                f"what cannot be trimmed leaves it too little of the model's context of {self.context_size}. Shorten "
                "the memory, the system message, the negative prompts, or the tools and their latest results.",
            )
        if self.window:
            return
        check_length(field, len(tokens), self.other or self.model)
        for name, negative in self.negatives.items():
            check_length(name, len(negative) + len(tokens) - self.start.reply_token, self._guides[name])

    def _trimmed(self, query: Query) -> Query:
        return self.window.query(query, Variation()) if self.window else query

    def _negative(self, name: str, tokens: Tokens, rows: int) -> Query:
        guide = self._guides[name]
        tokens = tokens if self.window else self.negatives[name] + tokens[self.start.reply_token :]
        query = Query(tokens, rows) if guide is self.model else SecondQuery(tokens, rows, model=guide)
        return self.window.query(query, self._variations[name]) if self.window else query

    def _check_options(self, first: Segment) -> None:
        longest = max((len(option.tokens) for option in self.prompt.options), default=0)
        if self.prompt.options and longest > (room := self.room(first, self.start.tokens)):
            raise ContextLengthError(
                first.constraint,
                f"an option has {longest} tokens, and the context has room for {room}. Shorten it.",
            )

    def _foreign_ids(self) -> list[str]:
        made_with = self.preset.model
        if not made_with or PurePath(made_with).name.lower() == PurePath(self.model.name).name.lower():
            return []
        rules = [rule for part in self.segments for rule in part.settings.biases if rule.enabled]
        ids = list(dict.fromkeys(token for rule in rules for token in rule.ids or rule.sequence or ()))
        ids += self.preset.prefill_ids
        meanings = ", ".join(f"{token} is {self.vocabulary.label(token)!r}" for token in ids[:10])
        return [f"model: the token ids were chosen for {made_with}. In {self.model.name}, {meanings}."] if ids else []


def joint_plans(plans: Iterable[tuple[Backend, Plan]]) -> list[tuple[Backend, Plan]]:
    """One plan for each model, for sequences that run in one batch."""
    joint: dict[int, tuple[Backend, Plan]] = {}
    for model, plan in plans:
        _, rest = joint.get(id(model), (model, Plan((), 0, 0, resume=True)))
        prompts = tuple(dict.fromkeys(rest.prompts + plan.prompts))
        joint[id(model)] = (
            model,
            Plan(prompts, rest.width + plan.width, rest.room + plan.room, rest.resume & plan.resume),
        )
    return list(joint.values())

"""Everything about one side of a run that is known before the model is asked, and so is checked before that."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePath

from backends import Backend, Plan, Tokens
from backends.protocol import shared_length
from playground.engine.compiling.prompt import THOUGHT_END, Prompter
from playground.engine.compiling.segment import Segment, compile_segments, without_steering
from playground.engine.partial_rows.requests import check_support
from playground.errors import PresetError
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Preset
from playground.steering.bias import check_ids, first_tokens
from playground.steering.context import Context
from playground.steering.select import Option

_GAP = "\n\n"  # between a thought and its answer
_ROOM = 4096  # tokens set aside for a sequence at first; a cache grows if a run really needs more


class Program:
    def __init__(self, model: Backend, preset: Preset, *, guided: bool = True) -> None:
        self.model = model
        self.vocabulary = vocabulary = model.vocabulary
        self.preset = preset if guided else without_steering(preset)
        self.prompter = Prompter(preset, vocabulary)  # both sides see the tools and options that the prompt lists
        check_ids("prefill_ids", preset.prefill_ids, vocabulary)
        self.segments = compile_segments(self.preset, vocabulary)
        for segment in self.segments:
            check_support(model, segment, preset.trace_top_k)
        self.watched = [token for word in preset.watch for token in first_tokens(word, vocabulary)]
        thought = self._wait_for_thought() if guided and self.prompter.thinks_first else 0

        self.options: list[Option] = []  # of a select that comes right after the prompt
        self.given = self._read_prompt()  # before `prefill_ids`
        self.answer_start = self._extended(self.given, preset.prefill_ids[:thought])  # where a grammar begins
        self.start = self._extended(self.answer_start, preset.prefill_ids[thought:])
        self.negatives = {name: self._negative(name, rule) for part in self.segments for name, rule in part.negatives}

        self._check_length("prompt", len(self.start.tokens))
        for name, tokens in self.negatives.items():
            self._check_length(name, len(tokens) + len(self.start.reply))
        self._check_options()
        notes = [note for segment in self.segments for note in segment.warnings]
        self.warnings = [*model.warnings, *self.prompter.warnings, *notes, *self._foreign_ids()]

    def plan(self) -> Plan:
        prompts = (self.given.tokens, *(tokens + self.given.reply for tokens in self.negatives.values()))
        branches, extra = 1, 0
        for segment in self.segments:
            if segment.select:
                branches = max(branches, 2 * len(segment.select.options))
                extra = max(extra, min(1024, sum(len(option) for option in segment.select.options)))
            elif segment.settings.ban_strategy == "lookahead":
                reach = segment.settings.lookahead
                branches, extra = max(branches, reach.branches + 1), max(extra, 2 * reach.branches * (reach.tokens + 8))
        written = sum(segment.settings.max_tokens + len(segment.feed) for segment in self.segments)
        room = len(self.preset.prefill_ids) + min(written, self.model.context_size, _ROOM) + extra + 32
        return Plan(prompts, len(prompts) * branches, len(prompts) * room, resume=bool(self.preset.prefill_ids))

    def sequences(self, segment: Segment, tokens: Tokens) -> list[Tokens]:
        """The guided sequence, then each negative one, which receives the same reply."""
        reply = tokens[self.start.reply_token :] if segment.negatives else ()
        return [tokens, *(self.negatives[name] + reply for name, _ in segment.negatives)]

    def room(self, segment: Segment, tokens: Tokens) -> int:
        """How many more tokens fit in the context of every sequence."""
        longest = max(len(self.negatives[name]) for name, _ in segment.negatives) if segment.negatives else 0
        return self.model.context_size - len(tokens) - max(0, longest - self.start.reply_token)

    def in_place_of_prompt(self, text: str, taken_back: bytes) -> Tokens:
        """Another prompt's tokens, less the same ending that healing took from the real one."""
        tokens = self.prompter.encode(text)
        for count in range(1, min(len(tokens), len(taken_back)) + 1):
            if self.vocabulary.decode(tokens[-count:]) == taken_back:
                return tokens[:-count] or (self.vocabulary.start_id,)
        return tokens

    @property
    def _first(self) -> Segment:
        """The first segment that adds anything."""
        return next((part for part in self.segments if part.feed or part.settings.max_tokens), self.segments[0])

    def _extended(self, context: Context, tokens: list[int]) -> Context:
        for token in tokens:
            context = context.append(token, self.vocabulary.pieces[token])
        return context

    def _wait_for_thought(self) -> int:
        """Puts the constraint after the template's open thought. Returns how many `prefill_ids` belong to that."""
        (answer,), vocabulary, given = self.segments, self.vocabulary, self.preset.prefill_ids
        begun, closing = self.preset.prefill.encode(), THOUGHT_END.encode()
        if closing in begun:
            return 0
        for count, token in enumerate(given, 1):
            begun += vocabulary.pieces[token]
            if closing in begun:
                gap = vocabulary.encode(_GAP)
                fed = shared_length(gap, tuple(given[count:]))
                if count + fed == len(given):
                    self.segments = [replace(answer, feed=vocabulary.decode(gap[fed:]).decode())]
                return count + fed
        self.segments = [answer.unconstrained(until=THOUGHT_END), replace(answer, feed=_GAP)]
        return len(given)

    def _healed_before_prefill(self, text: str, tokens: Tokens) -> int:
        """The run that `prefill_ids` continue took tokens back from the prompt, if they write that text again."""
        first = self._first
        count, _ = first.take_back(text, tokens, self.vocabulary)
        taken = self.vocabulary.decode(tokens[len(tokens) - count :])
        if not first.constraint:
            return count if self.vocabulary.pieces[self.preset.prefill_ids[0]].startswith(taken) else 0
        written = self.vocabulary.decode(self.preset.prefill_ids)  # a constraint may cut it into several tokens
        return count if written.startswith(taken) or taken.startswith(written) else 0

    def _read_prompt(self) -> Context:
        vocabulary, preset, first = self.vocabulary, self.preset, self._first
        text = self.prompter.text + preset.prefill
        tokens = self.prompter.encode(text)
        alone = self.prompter.encode(self.prompter.text) if preset.prefill else tokens
        count = 0
        if preset.prefill_ids:
            count = self._healed_before_prefill(text, tokens)
        elif first.settings.max_tokens and not first.feed:
            count, self.options = first.take_back(text, tokens, vocabulary)
        kept = tokens[: len(tokens) - count]
        reply_token = shared_length(alone, kept)
        self._taken_back = vocabulary.decode(alone[reply_token:])
        if not kept:
            kept, reply_token = (vocabulary.start_id,), 1
        healed = vocabulary.decode(tokens[len(tokens) - count :])
        return Context(kept, text, reply_token, len(self.prompter.text), healed=healed)

    def _negative(self, name: str, rule: NegativePrompt) -> Tokens:
        prompt = self.start.tokens[: self.start.reply_token]
        if rule.mode == "last_token":
            return prompt[-1:] or (self.vocabulary.start_id,)
        text = self.prompter.negative(name, rule)
        return prompt if text == self.prompter.text else self.in_place_of_prompt(text, self._taken_back)

    def _check_options(self) -> None:
        longest = max((len(option.tokens) for option in self.options), default=0)
        if self.options and longest > (room := self.room(self._first, self.start.tokens)):
            raise PresetError(
                self._first.constraint,
                f"an option has {longest} tokens, and the context has room for {room}. Shorten it.",
            )

    def _check_length(self, field: str, length: int) -> None:
        if length > self.model.context_size:
            raise PresetError(
                field,
                f"it comes to {length} tokens, over the model's context of {self.model.context_size}. "
                "Shorten it, or load the model with a larger context_size.",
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


def joint_plan(programs: list[Program]) -> Plan:
    plans = [program.plan() for program in programs]
    prompts = tuple(dict.fromkeys(prompt for plan in plans for prompt in plan.prompts))
    resume = all(plan.resume for plan in plans)
    return Plan(prompts, sum(plan.width for plan in plans), sum(plan.room for plan in plans), resume)

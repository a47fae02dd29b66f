"""Everything about one side of a run that is known before the model is asked, and so is checked before that."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePath

from backends import Backend, Plan, Tokens
from backends.protocol import shared_length
from playground.engine.prompt import THOUGHT_END, Prompter
from playground.engine.segment import Segment, compile_segments, without_steering
from playground.errors import PresetError
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Preset
from playground.steering.bias import check_ids, first_tokens
from playground.steering.context import Context
from playground.steering.select import Option

_ROOM = 4096  # tokens set aside for a sequence at first; a cache grows if a run really needs more


class Program:
    def __init__(self, model: Backend, preset: Preset, *, guided: bool = True) -> None:
        self.model = model
        self.vocabulary = vocabulary = model.vocabulary
        self.preset = preset if guided else without_steering(preset)
        self.prompter = Prompter(preset, vocabulary)  # both sides see the tools and options that the prompt lists
        check_ids("prefill_ids", preset.prefill_ids, vocabulary)
        self.segments = compile_segments(self.preset, vocabulary)
        self.watched = [token for word in preset.watch for token in first_tokens(word, vocabulary)]
        begun = preset.prefill.encode() + vocabulary.decode(preset.prefill_ids)
        if guided and self.prompter.thinks_first and THOUGHT_END.encode() not in begun:
            answer = self.segments[0]
            self.segments = [answer.unconstrained(until=THOUGHT_END), replace(answer, feed="\n\n")]

        self.options: list[Option] = []  # of a select that comes right after the prompt
        self.given = self._read_prompt()
        self.start = self.given  # and after `prefill_ids`:
        for token in preset.prefill_ids:
            self.start = self.start.append(token, vocabulary.pieces[token])
        self.negatives = {name: self._negative(name, rule) for part in self.segments for name, rule in part.negatives}

        self._check_length("prompt", len(self.start.tokens))
        for name, tokens in self.negatives.items():
            self._check_length(name, len(tokens) + len(self.start.reply))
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

    def _read_prompt(self) -> Context:
        vocabulary, preset = self.vocabulary, self.preset
        text = self.prompter.text + preset.prefill
        tokens = self.prompter.encode(text)
        alone = self.prompter.encode(self.prompter.text) if preset.prefill else tokens
        first = next((part for part in self.segments if part.feed or part.settings.max_tokens), self.segments[0])
        count = 0
        if preset.prefill_ids:  # the run that they continue began with healing, if they write the healed text
            count, _ = first.unconstrained().take_back(text, tokens, vocabulary)
            if count and not vocabulary.pieces[preset.prefill_ids[0]].startswith(vocabulary.pieces[tokens[-1]]):
                count = 0
        elif not first.feed:
            count, self.options = first.take_back(text, tokens, vocabulary)
        kept = tokens[: len(tokens) - count]
        reply_token = shared_length(alone, kept)
        self._taken_back = vocabulary.decode(alone[reply_token:])
        if not kept:
            kept, reply_token = (vocabulary.start_id,), 1
        healed = vocabulary.decode(tokens[len(tokens) - count :])
        return Context(kept, text, reply_token, len(self.prompter.text), healed=healed)

    def _negative(self, name: str, rule: NegativePrompt) -> Tokens:
        if rule.mode == "last_token":
            return self.start.tokens[: self.start.reply_token][-1:] or (self.vocabulary.start_id,)
        return self.in_place_of_prompt(self.prompter.negative(name, rule), self._taken_back)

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
    return Plan(prompts, sum(plan.width for plan in plans), sum(plan.room for plan in plans), plans[0].resume)

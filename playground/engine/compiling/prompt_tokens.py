"""The prompt as tokens: less what healing takes back, and with the prefill after it."""

from __future__ import annotations

from backends import Backend, Tokens
from backends.protocol import shared_length
from playground.chat.control_tokens import unmarked
from playground.engine.compiling.lengths import check_fits
from playground.engine.compiling.prompt import Prompter
from playground.engine.compiling.segment import Segment
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Preset
from playground.steering.context import Context
from playground.steering.select import Option


class PromptTokens:
    """`given` is the context before `prefill_ids`. `options` are those of a select that comes right after it."""

    def __init__(
        self, prompter: Prompter, preset: Preset, first: Segment, model: Backend, recorded: Tokens | None = None
    ) -> None:
        """`first` is the first segment that adds anything. `recorded` are the tokens that an earlier run kept."""
        self._prompter, self._model = prompter, model
        self._vocabulary = vocabulary = model.vocabulary
        self.options: list[Option] = []
        text = prompter.text + preset.prefill
        check_fits("prompt", [text], model)
        tokens = prompter.encode(prompter.marked + prompter.prefill)
        alone = prompter.encode(prompter.marked) if preset.prefill else tokens
        count = 0
        if preset.prefill_ids:
            count = self._healed_before(preset.prefill_ids, first, text, tokens)
        elif first.settings.max_tokens and not first.feed:
            count, self.options = first.take_back(text, tokens, vocabulary)
        if recorded is not None and count != (healed_then := len(tokens) - shared_length(tokens, recorded)):
            count, self.options = healed_then, []
        kept = tokens[: len(tokens) - count]
        reply_token = shared_length(alone, kept)
        self._taken_back = vocabulary.decode(alone[reply_token:])
        if not kept:
            kept, reply_token = (vocabulary.start_id,), 1
        healed = vocabulary.decode(tokens[len(tokens) - count :])
        self.given = Context(kept, text, reply_token, len(prompter.text), healed=healed)

    def followed_by(self, tokens: list[int]) -> Context:
        """The context after some of the `prefill_ids`."""
        return self.given.extend(tokens, self._vocabulary.decode(tokens)) if tokens else self.given

    def negative(self, name: str, rule: NegativePrompt) -> Tokens:
        """What a negative prompt's sequence has before the reply."""
        prompt = self.given.tokens[: self.given.reply_token]
        if rule.mode == "last_token":
            return prompt[-1:] or (self._vocabulary.start_id,)
        if rule.mode == "same":
            return prompt
        text = self._prompter.negative(name, rule)
        check_fits(name, [unmarked(text)], self._model)
        return prompt if text == self._prompter.marked else self._alike(text, self._taken_back)

    def domain(self, text: str, taken_back: bytes) -> Tokens:
        """The neutral prompt of a pmi select."""
        return self._alike(self._prompter.domain(text), taken_back)

    def _alike(self, text: str, taken_back: bytes) -> Tokens:
        """Another prompt's tokens, less the same ending that healing took from the real one."""
        tokens = self._prompter.encode(text)
        for count in range(1, min(len(tokens), len(taken_back)) + 1):
            if self._vocabulary.decode(tokens[-count:]) == taken_back:
                return tokens[:-count] or (self._vocabulary.start_id,)
        return tokens

    def _healed_before(self, prefill_ids: list[int], first: Segment, text: str, tokens: Tokens) -> int:
        """The run that `prefill_ids` continue took tokens back from the prompt, if they write that text again."""
        vocabulary = self._vocabulary
        count, _ = first.take_back(text, tokens, vocabulary)
        taken = vocabulary.decode(tokens[len(tokens) - count :])
        if not first.constraint:
            return count if vocabulary.pieces[prefill_ids[0]].startswith(taken) else 0
        written = vocabulary.decode(prefill_ids)  # a constraint may cut it into several tokens
        return count if written.startswith(taken) or taken.startswith(written) else 0

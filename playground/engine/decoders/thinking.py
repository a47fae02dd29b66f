"""What is different while a model thinks: the budget that closes the thought, and the rules that spare it."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate

from backends import Tokens
from playground.chat.markers import overlap
from playground.chat.splitter import Split
from playground.engine.compiling.program import Program
from playground.steering.context import Context


class Thinking:
    """Everything here follows from a context alone, so it is right after a rewind."""

    def __init__(self, program: Program) -> None:
        self._shape, self._vocabulary = program.shape, program.vocabulary
        self._budget, self._answer_only = program.preset.max_thinking_tokens, program.preset.answer_only

    def closing(self, context: Context) -> Tokens:
        """The tokens that close a thought which has used up its budget. A character is finished first."""
        if self._budget is None or context.undecoded or context.healed:
            return ()
        split = self._shape.split(context.text)
        if split.thought is None or split.phase != "thinking":
            return ()
        if len(context.tokens) - self._token_at(context, split.thought_start) < self._budget:
            return ()
        thought = context.text[split.thought_start :]
        rests = (text[overlap(thought, text) :] for text in (split.thought.closing, split.thought.closing.lstrip()))
        begun = overlap(thought, split.thought.closing.lstrip()) or overlap(thought, split.thought.closing)
        return self._vocabulary.encode(min(rests, key=len) if begun else split.thought.closing, special=True)

    def spares(self, split: Split) -> bool:
        """Whether bans and biases are off for the next token."""
        in_lead = split.phase == "closed" and bool(self._shape.splitter.framing.lead)
        return self._answer_only and (split.phase == "thinking" or in_lead)

    def steered(self, context: Context) -> Context | None:
        """The context as bans and biases see it, whose reply is the answer. None where they are off."""
        split = self._shape.split(context.text) if self._answer_only else None
        if split is None or split.thought is None:
            return context
        if self.spares(split):
            return None
        return replace(context, reply_char=split.answer_start, reply_token=self._token_at(context, split.answer_start))

    def _token_at(self, context: Context, offset: int) -> int:
        """The first token that begins at or after a character of the reply."""
        wanted = len(context.text[context.reply_char : offset].encode())
        pieces = self._vocabulary.pieces
        starts = accumulate((len(pieces[token]) for token in context.reply), initial=0)
        return next(
            (at for at, start in enumerate(starts, context.reply_token) if start >= wanted), len(context.tokens)
        )

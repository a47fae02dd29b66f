"""A reasoning model thinks before it answers, and a constraint is for the answer."""

from dataclasses import dataclass, replace
from itertools import accumulate

from backends import Tokens, Vocabulary
from backends.protocol import shared_length
from playground.chat.framing import THINK, Thought
from playground.chat.markers import overlap
from playground.chat.splitter import Split, Splitter
from playground.engine.compiling.segment import Segment
from playground.preset.schema import Preset
from playground.steering.context import Context

_NO_THOUGHT = Split("answering")


@dataclass(frozen=True)
class ReplyShape:
    """How one run's reply is laid out."""

    splitter: Splitter
    is_turn: bool  # it is a whole turn of a chat, so it has the white space and the markers that the template gives one
    may_think: bool  # false under a script, and under a constraint that begins at once
    is_closed: bool  # the prompt has closed the thought, or begun the answer
    given: int  # the length of the prompt and the prefill

    def split(self, text: str) -> Split:
        """As the rules see it."""
        return self.splitter.split(text) if self.may_think else _NO_THOUGHT


def closer(thought: Thought) -> Thought:
    """Whose white space we close a thought with. `</think>` always has the same, so that seeded runs repeat."""
    return THINK if thought.closing.strip() == THINK.closing.strip() else thought


def after_thought(
    answer: Segment, shape: ReplyShape, begun: str, given: list[int], vocabulary: Vocabulary
) -> list[Segment]:
    """The segments of a constrained run. `begun` is the prompt and the prefill, and `given` the tokens after them.

    A thought that the prompt has opened is a segment of its own. One that the model may open is not, since the grammar
    can allow its opening. A select cannot, so there we open it.
    """
    splitter, opening = shape.splitter, ""
    if not (shape.is_turn and shape.may_think and answer.constraint):
        return [answer]
    written = [(begun.encode() + vocabulary.decode(given)).decode(errors="ignore"), begun]
    now, before = map(splitter.split, written)
    thought = now.thought if splitter.opened or answer.select else None
    if answer.select and len(written[0]) == splitter.start and not (thought or shape.is_closed):
        thought, opening = splitter.framing.own, splitter.framing.own.opening if splitter.framing.own else ""
    if thought is None or (before.thought and before.phase != "thinking"):
        return [answer]
    gap = closer(thought).gap + splitter.framing.lead
    if answer.tools:  # a call has no lead, and in a template's own syntax it has its own white space
        gap = "" if answer.tools.format == "auto" else closer(thought).gap
    closing = thought.closing.strip()
    if opening or now.phase == "thinking":
        return [answer.unconstrained(feed=opening, until=closing), replace(answer, feed=gap)]
    count = next(
        n
        for n in range(len(given) + 1)
        if closing.encode() in begun[splitter.start :].encode() + vocabulary.decode(given[:n])
    )
    owed = vocabulary.encode(gap, special=True)
    fed = shared_length(owed, tuple(given[count:]))
    return [replace(answer, feed=vocabulary.decode(owed[fed:]).decode()) if count + fed == len(given) else answer]


class Thinking:
    """The budget that closes a thought, and the rules that spare it.

    Everything here follows from a context alone, so it is right after a rewind.
    """

    def __init__(self, shape: ReplyShape, preset: Preset, vocabulary: Vocabulary) -> None:
        self._shape, self._vocabulary = shape, vocabulary
        self._budget, self._answer_only = preset.max_thinking_tokens, preset.answer_only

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

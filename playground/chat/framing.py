"""Learns what a model writes around its thought and its answer.

A reply is `opening` thought `closing` `gap`, if the model thinks, and then `lead` answer `tail`. The prompt may already
hold the first of these.
"""

import re
from dataclasses import dataclass, replace

from playground.chat.markers import MARKER, before_end_token, shared_start
from playground.chat.samples import ANSWER, KEYS, THOUGHT, Samples


@dataclass(frozen=True)
class Thought:
    """Each marker has the white space that comes before it."""

    opening: str
    closing: str
    gap: str  # white space

    def is_open(self, prompt: str) -> bool:
        """Whether the prompt ends with the opening."""
        return prompt.rstrip().endswith(self.opening.lstrip())

    def is_closed(self, prompt: str) -> bool:
        """Whether the prompt ends with the closing."""
        return prompt.rstrip().endswith(self.closing.lstrip())


THINK = Thought("<think>", "\n</think>", "\n\n")  # it counts for every model


@dataclass(frozen=True)
class Framing:
    """The defaults are for a model whose template has none of this."""

    own: Thought | None = None
    lead: str = ""
    tail: str = ""

    @property
    def thoughts(self) -> list[Thought]:
        """The model's own comes first."""
        if self.own is None:
            return [THINK]
        return [self.own] if self.own.opening.strip() == THINK.opening else [self.own, THINK]

    def open_in(self, prompt: str) -> Thought | None:
        """The thought that the prompt has opened."""
        return next((thought for thought in self.thoughts if thought.is_open(prompt)), None)

    def reply_in(self, text: str, prompt: str) -> str | None:
        """What the model would write after `prompt` to give the sample `text`, less any empty thought.

        None if the two part before the reply.
        """
        start = shared_start(prompt, text)
        unused, reply = prompt[len(start) :].lstrip(), text[len(start) :]
        markers = [(thought.opening.strip(), thought.closing.strip()) for thought in self.thoughts]
        if unused and not any(unused.startswith(pair) or pair[0].endswith(unused.rstrip()) for pair in markers):
            return None
        for opening, closing in markers:
            reply = re.sub(rf"\A\s*({re.escape(opening)})?\s*{re.escape(closing)}", "", reply)
        return reply


def learn_framing(samples: Samples) -> Framing:
    """From how the template writes a reply with a thought, and one without."""
    framing = Framing(_thought(samples))
    before, found, after = samples.answer().partition(ANSWER)
    lead = framing.reply_in(before, samples.prompt()) if found else None
    if lead and lead.strip():
        framing = replace(framing, lead=lead)
    if (own := framing.own) and framing.lead and own.closing.endswith(framing.lead.strip()):
        closing = (own.closing + own.gap).removesuffix(framing.lead)
        framing = replace(framing, own=_with_closing(own.opening, closing)) if closing.strip() else framing
    tail = before_end_token(after, samples.vocabulary).rstrip()
    return replace(framing, tail=tail if MARKER.match(tail.lstrip()) else "")


def _thought(samples: Samples) -> Thought | None:
    """Its closing may still end with the answer's lead."""
    before, _, after = samples.answer(THOUGHT, thinking=True).partition(THOUGHT)
    between, found, _ = after.partition(ANSWER)
    if not found:  # some templates keep only a thought that leads to a call
        before, _, after = samples.calls({KEYS[0]: 1}, thought=THOUGHT).partition(THOUGHT)
        closing = re.match(rf"\s*(?:{MARKER.pattern})\s*", after)
        between = closing[0] if closing else ""
    on, off, plain = samples.prompt(thinking=True), samples.prompt(), samples.answer()
    if not between.strip():  # others keep none, but turn thinking off with an empty one
        empty = re.fullmatch(rf"({MARKER.pattern})(\s*(?:{MARKER.pattern})\s*)", off[len(shared_start(off, plain)) :])
        return _with_closing(empty[1], empty[2]) if empty and plain else None
    start = len(shared_start(before, on, off, plain or before))
    markers = list(MARKER.finditer(before))
    openings = [
        before[len(on) :] if before.startswith(on) else "",  # the model opens it
        before[start:],  # the prompt does, if thinking is on
        "" if between.strip() in on[start:] else on[start:],  # with words that earlier turns leave out
        before[markers[-1].start() :] if markers else "",  # every turn does, and nothing tells where the opening begins
    ]
    opening = next((each.rstrip() for each in openings if each.strip()), "")
    return _with_closing(opening, between) if opening else None


def _with_closing(opening: str, between: str) -> Thought:
    closing = between.rstrip()
    return Thought(opening, closing, between[len(closing) :])

"""How much of the model's context the page's text takes, and which of it the model no longer sees."""

from dataclasses import dataclass

from backends import Tokens
from playground.engine.compiling.program import Program
from playground.runs.step import without_spans


@dataclass(frozen=True)
class ContextUse:
    """In tokens, but for `hidden`."""

    size: int
    seen: int
    dropped: int
    hidden: dict[int, int]  # by a chat's turn, or 0 for a story: its first so many characters, as JavaScript counts


def context_use(program: Program) -> ContextUse:
    """At the next step of a program that trims."""
    assert program.window
    preset, tokens, layout = program.preset, program.start.tokens, program.window.layout
    dropped, hidden = program.dropped(tokens), {}

    def length(part: Tokens, rest: bytes = b"") -> int:
        return _length((program.vocabulary.decode(part) + rest).decode(errors="replace"))

    turns = [(turn.role, turn.content) for turn in preset.history] + [("user", preset.prompt)] * bool(preset.prompt)
    asking = [at for at, (role, text) in enumerate(turns) if role == "user" and text.strip()]
    for start, stop in dropped:
        if start == layout.reply:  # from the end, as a tokenizer may put a space before a text
            given = program.prompt.given
            story, place = (preset.prefill, len(turns)) if layout.turns else (preset.prompt + preset.prefill, 0)
            hidden[place] = max(0, _length(story) - length(given.tokens[stop:], given.healed))
        elif kept := asking[-max(1, sum(turn >= stop for turn in layout.turns)) :]:
            hidden |= {at: _length(turns[at][1]) for at in range(asking[0], kept[0])}
            if stop > layout.turns[-1]:
                hidden[kept[0]] = max(0, _length(turns[kept[0]][1].rstrip()) - length(tokens[stop : layout.asked]))
    seen = len(without_spans(tokens, dropped))
    return ContextUse(program.context_size, seen, len(tokens) - seen, hidden)


def _length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2

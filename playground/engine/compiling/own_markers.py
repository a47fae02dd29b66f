"""An assistant's text holds the markers of its thought and its calls, which stay control tokens among its words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from playground.chat.control_tokens import control_tokens, with_marks
from playground.chat.framing import Thought, learn_framing
from playground.chat.markers import overlap
from playground.chat.samples import Samples
from playground.chat.splitter import Splitter
from playground.preset.cells import strings_in
from playground.preset.schema import Preset
from playground.steering.tools.formats import FORMATS
from playground.steering.tools.learning import learn_syntax
from playground.steering.tools.syntax import SLOT, Syntax


def mark_reply(text: str, opened: Thought | None, preset: Preset, samples: Samples) -> str:
    """Every other control token's name in it is plain text. `opened` is the thought that it begins in."""
    control, vocabulary = control_tokens(samples.vocabulary), samples.vocabulary
    names = list(control.names_in(text))
    if not names:
        return text
    splitter = Splitter(samples.learned(learn_framing), 0, opened)
    split = splitter.split(text)
    closing_begun = overlap(text, split.thought.closing.lstrip()) if split.thought and split.phase == "thinking" else 0
    thought = range(split.thought_start, split.thought_end - closing_begun)
    said = splitter.parts(text, 0, whole=True)[1] if split.phase == "answering" else ""
    answer = range(split.answer_start, split.answer_start + len(said))

    of_calls: set[int] = set()
    for syntax in _syntaxes(preset, samples):
        markers = {name for each in strings_in(asdict(syntax)) for _, name in control.names_in(each)}
        markers -= set(map(vocabulary.label, vocabulary.end_ids))
        first = answer.start + _calls_start(said, syntax)
        of_calls |= {start for start, name in names if start >= first and name in markers}
    return with_marks(text, (at for at, _ in names if at in thought or (at in answer and at not in of_calls)))


def _syntaxes(preset: Preset, samples: Samples) -> Iterator[Syntax]:
    """Those in which the model may have written a call."""
    if isinstance(own := samples.learned(learn_syntax), Syntax):
        yield own
    for name in {part.tools.format for part in (preset, *preset.script) if part.tools}:
        yield from (form.syntax for key, form in FORMATS.items() if name in (key, "auto"))


def _calls_start(answer: str, syntax: Syntax) -> int:
    """Where it opens a call, or has begun to at its end."""
    openings = [SLOT.split(head)[0].strip() for head in syntax.heads]
    return min(answer.find(each) if each in answer else len(answer) - overlap(answer, each) for each in openings)

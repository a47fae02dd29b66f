"""Which parts of the prompt made some tokens likely: leaves each part out, and scores the tokens again."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
import regex
from numpy.typing import NDArray

from backends import Backend, Capabilities, Plan, Query, Tokens, checked
from playground.chat.control_tokens import control_tokens, part
from playground.engine.compiling.lengths import check_length
from playground.engine.compiling.prompt import Prompter
from playground.engine.partial_rows import read_row
from playground.errors import PresetError
from playground.progress import GiveWay, Reporting, RunProgress, SoFar
from playground.runs.field import fields_at
from playground.runs.result import Result
from playground.runs.step import Unbounded, without_spans

Unit: TypeAlias = Literal["word", "sentence"]
MAX_PARTS = 500
_ROWS = 64  # of logits in one batch
_BATCH_TOKENS = 1024  # so that Stop and other users never wait long
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # each of these characters counts as a word
_PARTS = {
    "word": regex.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+"),
    "sentence": regex.compile(
        r"""\S.*?(?:[.!?…]["'”’»)]*+(?=\s)|[。！？][」』”]*+|(?<=\S)(?=[^\S\n]*+$))""", regex.MULTILINE
    ),
}


@dataclass(frozen=True)
class PromptPart:
    """A word or a sentence of the prompt, and its effect on some tokens."""

    text: str
    start: int  # this and `end` count the characters of the run's `prompt_text`
    end: int
    effect: Unbounded  # how many nats less likely the unsteered model finds the tokens without it


def steps_meant(result: Result, step: object) -> list[int]:
    """The steps of an index, of several, or of a field's path. A path also stands for all the values inside it."""
    if isinstance(step, str):
        return sorted({at for each in fields_at(result.fields, step, "step") for at in each.steps})
    count = len(result.steps)
    given = step[: count + 1] if isinstance(step, Sequence) else [step]
    steps = [int(at) for at in given if isinstance(at, Integral) and -count <= int(at) < count]
    if not steps or len(steps) < len(given):
        raise PresetError("step", f"this run has {count} steps, counted from 0. Give one, several, or a field's path.")
    return sorted({at % count for at in steps})


def _start_of(ending: str, text: str) -> int:
    """Where `text` begins to read as `ending`, to which a tokenizer may have added white space, or taken some away."""
    visible = [at for at, char in enumerate(text) if not char.isspace()] + [len(text)]
    first = visible[max(0, len(visible) - 1 - len("".join(ending.split())))]
    return max(len(text[:first].rstrip()), first - (len(ending) - len(ending.lstrip())))


class Ablation:
    """A run's prompt, cut into parts, and the steps to score without each of them."""

    def __init__(self, model: Backend, result: Result, steps: Sequence[int], unit: Unit) -> None:
        checked.backend(model)
        if unit not in _PARTS:
            raise PresetError("unit", 'it is neither "word" nor "sentence".')
        dropped = result.steps[steps[-1]].dropped
        if any(result.steps[at].dropped != dropped for at in steps):
            raise PresetError(
                "step", "the text was trimmed among these steps, so they saw different texts. Give fewer."
            )
        self._model, vocabulary, ids = model, model.vocabulary, result.prompt_ids
        self._written = tuple(without_spans(ids + result.token_ids[: steps[-1] + 1], dropped, len(ids)))
        self._steps = [at - (steps[-1] + 1 - len(self._written)) for at in steps]
        if any(
            step.token.id >= len(vocabulary) or vocabulary.label(step.token.id) != step.token.text
            for step in result.steps
        ):
            raise PresetError("model", f"the run's tokens are not this model's. Load {result.model}.")
        self._prompter = prompter = Prompter(result.stretch_at(0).preset.replace(exact_ids=[]), vocabulary)
        prompter.restore(result)
        # What healing took back is in the written tokens.
        self._text = result.prompt_text.removesuffix(result.healed)
        given = [*result.prompt_ids, *vocabulary.encode(result.healed)]
        self._marked = part(control_tokens(vocabulary).mark_as(result.prompt_text, given), 0, len(self._text))

        def offset(token: int) -> int:
            return _start_of(vocabulary.decode(ids[token:]).decode(errors="ignore"), self._text)

        self._trimmed = [(offset(start), offset(stop)) for start, stop in dropped]
        self.spans = list(islice(self._spans(unit), MAX_PARTS + 1))
        if len(self.spans) > MAX_PARTS:
            remedy = "Go by sentence." if unit == "word" else "Ask about a shorter text."
            raise PresetError("unit", f"the prompt is over the limit of {MAX_PARTS} {unit}s. {remedy}")

    def parts(self, cancel: threading.Event | None = None) -> Reporting[list[PromptPart]]:
        """In the prompt's order. After `cancel`, those that are done, which are the last ones."""
        found: list[PromptPart] = []
        for batch in self.losses():
            found[:0] = [PromptPart(self._text[a:b], a, b, float(loss.sum())) for (a, b), loss in sorted(batch.items())]
            yield RunProgress(len(found), len(self.spans), "parts")
            if len(found) < len(self.spans):
                yield SoFar(found.copy)
                yield GiveWay()
            if cancel and cancel.is_set():
                break
        return found

    def losses(self) -> Iterator[dict[tuple[int, int], NDArray[np.float64]]]:
        """A batch at a time: for each of its spans, the nats that each of the steps loses without it."""
        if not self.spans:
            return
        whole = self._encoded()
        length, rows = len(whole) + len(self._written), self._steps[-1] - self._steps[0] + 1
        width = max(1, min(Capabilities.of(self._model).batch_size, _ROWS // rows, _BATCH_TOKENS // length))
        plan = Plan((whole,), width, width * length, resume=True)
        waiting = self.spans[::-1]  # each then begins as the one before it did, which suits a server's one sequence
        self._model.begin(replace(plan, resume=False))
        (baseline,) = self._logprobs([whole])
        for first in range(0, len(waiting), width):
            self._model.begin(plan)  # others may have had the model meanwhile
            spans = waiting[first : first + width]
            yield dict(zip(spans, baseline - self._logprobs([self._without(*each) for each in spans]), strict=True))

    def _spans(self, unit: Unit) -> Iterator[tuple[int, int]]:
        """A control token is the template's, even where it was typed."""
        control, text = control_tokens(self._model.vocabulary), self._text
        for start, name in control.names_in(text):
            if part(self._marked, start, start + len(name)) == name:
                text = text[:start] + "\n" * len(name) + text[start + len(name) :]
        for start, end in self._trimmed:
            text = text[:start] + "\n" * (end - start) + text[end:]
        for start, end in [*self._prompter.typed_spans(), (len(self._prompter.text), len(text))]:
            yield from (found.span() for found in _PARTS[unit].finditer(text, start, end))

    def _without(self, start: int, end: int) -> Tokens:
        """The space before it goes too, or the one after it if it has none, so that no line begins with a space."""
        before = len(self._text[:start].rstrip(" \t"))
        if before == start:
            end = len(self._text) - len(self._text[end:].lstrip(" \t"))
        return self._encoded((before, end))

    def _encoded(self, *left_out: tuple[int, int]) -> Tokens:
        """The prompt without these spans, and without what the model no longer saw."""
        kept, at = "", 0
        for start, end in sorted([*self._trimmed, *left_out]):
            kept, at = kept + part(self._marked, at, max(at, start)), max(at, end)
        return self._prompter.encode(kept + part(self._marked, at))

    def _logprobs(self, prompts: list[Tokens]) -> NDArray[np.float64]:
        """[prompts, steps]"""
        model, written = self._model, self._written
        found = np.empty((len(prompts), len(written)))
        check_length("prompt", max(map(len, prompts)) + len(written) - 1, model)
        for first in range(self._steps[0], len(written), _ROWS):
            last = min(first + _ROWS, len(written)) - 1
            queries = [Query(prompt + written[:last], last - first + 1, (written[last],)) for prompt in prompts]
            for own, reply in zip(found, checked.logits(model, queries), strict=True):
                for at, row in enumerate(reply.logits, first):
                    own[at] = read_row(row, model.vocabulary).logprob(written[at])
        return found[:, self._steps]

"""What the page sends to find pet phrases or to try bans, and the messages that it gets back."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from pydantic import Base64Bytes, Field

from backends import Backend
from playground.errors import PlaygroundError
from playground.experiments.pet_phrases.ranking import Text
from playground.experiments.pet_phrases.sampling import Control
from playground.experiments.pet_phrases.search import PetPhrases, Search
from playground.experiments.pet_phrases.text_files import FILES, read_texts, within_limits
from playground.experiments.pet_phrases.trial import Trial
from playground.preset.encoding import Decoded, decode
from playground.preset.faults import FewFaults
from playground.preset.limits import check_data, check_size
from playground.preset.schema import Preset
from playground.ui.narration import Message
from playground.ui.orders import Order

_LISTED = 40

Work = Callable[[Backend, Control, Callable[[Message], object]], Message]


class File(FewFaults):
    """As it was saved. An empty `encoding` leaves that to be guessed."""

    name: str = Field(max_length=1000)
    data: Base64Bytes
    encoding: str = ""

    def decoded(self) -> Decoded:
        try:
            return decode(self.data, self.encoding or None, self.name)
        except PlaygroundError as error:
            raise PlaygroundError(f"{self.name}: {error}") from None


class TextsOrder(FewFaults):
    """A search of `files`, or of `texts` from the history, each with its prompt. It needs no model."""

    files: list[File] = Field(default=[], max_length=FILES.most)
    texts: list[tuple[str, str]] = Field(default=[], max_length=10_000)
    writing: list[File] = Field(default=[], max_length=FILES.most)

    def found(self) -> Message:
        check_data(self.texts)
        notes: list[str] = []
        texts = [*(Text(*each) for each in self.texts), *_read("texts", self.files, notes)]
        writing = _read("writing", self.writing, notes)
        return _found(Search(None, None, texts, writing, top=_LISTED, notes=notes).in_texts())


class PhrasesOrder(Order):
    """A search of what the model writes, or with `phrases`, a before-and-after of bans on them."""

    preset: dict[str, Any] = {}
    prompts: list[str] | None = None
    seeds: int = 1
    writing: list[File] = Field(default=[], max_length=FILES.most)
    phrases: list[str] | None = None
    penalty: float | None = None

    def prepare(self) -> Work:
        """Raises for a bad order. The work may send what it has so far, and returns its last message."""
        check_data([self.prompts, self.phrases])
        preset, notes = Preset.from_dict(self.preset), list[str]()
        if self.phrases is not None:
            trial = Trial(self.phrases, preset, penalty=self.penalty, prompts=self.prompts, seeds=self.seeds)

            def try_out(model: Backend, control: Control, send: Callable[[Message], object]) -> Message:
                tried = trial.run(model, control)
                return {"type": "trial", "trial": tried.to_dict() | {"sentences": tried.sentences}}

            return try_out
        writing = _read("writing", self.writing, notes)
        search = Search(preset, self.prompts, None, writing, seeds=self.seeds, top=_LISTED, notes=notes)
        return lambda model, control, send: _found(search.in_samples(model, control, _now_and_then(send)))


def _now_and_then(send: Callable[[Message], object]) -> Callable[[Callable[[], PetPhrases]], None]:
    """Sends the ranking so far, in about a twentieth of the time at most."""
    due = 0.0

    def so_far(found: Callable[[], PetPhrases]) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            send(_found(found()))
            due = now + max(0.5, 20 * (time.monotonic() - now))

    return so_far


def _found(found: PetPhrases) -> Message:
    return {"type": "phrases", "found": found.to_dict() | {"summary": found.summary}}


def _read(place: str, files: list[File], notes: list[str]) -> list[Text]:
    check_size(sum(len(file.data) for file in files))
    read = (read_texts(file.decoded(), file.name, notes, own=place == "writing") for file in files)
    return within_limits(place, (each for texts in read for each in texts))

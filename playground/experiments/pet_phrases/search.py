"""Finds a model's pet phrases, in what it writes now or in texts that it wrote before."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from backends import Backend, checked
from playground.engine.compiling.second_models import Roles
from playground.errors import PresetError
from playground.experiments.pet_phrases.ordinary import check_language
from playground.experiments.pet_phrases.ranking import SEVERAL, Corpus, ModelText, Phrase, ReferenceRates, rank
from playground.experiments.pet_phrases.sampling import (
    MAX_SEEDS,
    Sampler,
    Variant,
    built_in,
    check_count,
    check_prompts,
    free_writing,
    hold_back,
)
from playground.experiments.pet_phrases.text_files import FILES, read_texts, within_limits
from playground.preset.encoding import Decoded
from playground.preset.files import read_text
from playground.preset.schema import Preset
from playground.progress import Reporting
from playground.runs.result import Result
from playground.runs.step import fields_to_json

TOP = 20
MAX_TOP = 1_000


@dataclass(frozen=True)
class TextFile:
    """A file on disk or an upload, which is read only if those before it are within the limits."""

    name: str
    read: Callable[[], Decoded]


TextSource: TypeAlias = str | os.PathLike[str] | Mapping[str, str] | ModelText | TextFile


@dataclass(frozen=True)
class PetPhrases:
    """What a search found, with the most overused first."""

    phrases: list[Phrase]
    model: str  # empty where the texts were given
    texts: int
    planned: int  # more than `texts` if it was stopped
    words: int
    language: str | None  # of the word list that was used
    compared_with: str  # "ordinary language" or "your writing"
    fresh_prompts: list[str] | None  # for `try_bans`: the user's that were not searched under
    warnings: list[str]

    @property
    def summary(self) -> str:
        """What was searched, in a sentence."""
        stopped = f" of the {self.planned:,} planned" * (self.texts < self.planned)
        against = self.compared_with.replace("language", "English") if self.language == "en" else self.compared_with
        code = f" ({self.language})" * (self.language not in ("en", None) and against != "your writing")
        texts = f"{self.texts:,} text{'s' * (self.texts != 1)}"
        return f"{self.words:,} words in {texts}{stopped}, compared with {against}{code}."

    to_dict = fields_to_json


class PhraseSearch:
    """Raises for anything past a limit. No model is needed for that."""

    def __init__(
        self,
        preset: Preset | None,
        prompts: Sequence[str] | None,
        sources: Sequence[TextSource] | None,
        own: Sequence[TextSource],
        *,
        language: str | None,
        seeds: int,
        top: int,
    ) -> None:
        notes: list[str] = []
        texts, writing = None if sources is None else _read("texts", sources, notes), _read("writing", own, notes)
        check_language(language)
        check_count("seeds", seeds, MAX_SEEDS)
        check_count("top", top, MAX_TOP)
        if writing and not any(char.isalpha() for each in writing for char in each.text):
            raise PresetError("writing", "it contains no words. Give some pages that you wrote.")
        self._prompts: list[str] | None = None
        self._fresh: list[str] | None = None
        if prompts is not None:
            self._prompts, self._fresh = hold_back(prompts) if texts is None else (None, check_prompts(prompts))
        self._preset, self._texts, self._writing = preset, texts or (), [each.text for each in writing]
        self._language, self._seeds, self._top, self._notes = language, seeds, top, notes

    def in_texts(self) -> PetPhrases:
        """Searches the texts that were given."""
        found = self._found(self._texts, "", len(self._texts), [])
        if found.phrases and not all(each.prompt for each in self._texts):
            caveat = "Some texts came without their prompts, so the list may hold their subjects and characters."
            return replace(found, warnings=[*found.warnings, caveat])
        return found

    def in_samples(self, model: Backend, cancel: threading.Event | None, models: Roles | None) -> Reporting[PetPhrases]:
        """Has the model write."""
        settings, warnings = free_writing(self._preset, checked.backend(model))
        prompts = self._prompts or built_in("search", settings)
        sampler = Sampler(model, prompts, [Variant(settings)], self._seeds, cancel, models)
        texts: list[ModelText] = []

        def found() -> PetPhrases:
            return self._found(texts, model.name, sampler.planned, [*warnings, *sampler.warnings])

        def keep(results: tuple[Result, ...]) -> None:
            # The prompt as the model saw it, since a template's system message suggests words too.
            texts.extend(ModelText(each.answer, each.prompt_text) for each in results if each.steps)

        yield from sampler.write(keep, found)
        return found()

    def _found(self, texts: Sequence[ModelText], model: str, planned: int, warnings: list[str]) -> PetPhrases:
        corpus = Corpus(texts)
        reference = ReferenceRates(corpus, self._writing, self._language)
        phrases = rank(corpus, reference, self._top) if reference.is_usable else []
        if corpus.sources < SEVERAL:
            warnings.append(f"A phrase must appear under {SEVERAL} prompts or in {SEVERAL} paragraphs. Give more text.")
        elif not reference.is_usable:
            warnings.append("There is no word list for this language. Compare with some of your own writing instead.")
        return PetPhrases(
            phrases=phrases,
            model=model,
            texts=len(texts),
            planned=planned,
            words=len(corpus.source_of),
            language=reference.ordinary.language,
            compared_with="your writing" if self._writing else "ordinary language",
            fresh_prompts=self._fresh,
            warnings=[*self._notes, *warnings],
        )


def with_files_opened(sources: Sequence[TextSource], encoding: str | None) -> list[TextSource]:
    """With a `TextFile` in place of each path."""
    listed = [sources] if isinstance(sources, str | os.PathLike | Mapping) else sources
    return [
        TextFile(Path(each).name, partial(read_text, Path(each), encoding)) if isinstance(each, os.PathLike) else each
        for each in listed
    ]


def _read(place: str, sources: Sequence[TextSource], notes: list[str]) -> list[ModelText]:
    """What had to be guessed or left out is added to `notes`."""

    def texts_in(source: TextSource) -> list[ModelText]:
        if isinstance(source, TextFile):
            return read_texts(source.read(), source.name, notes, own=place == "writing")
        if isinstance(source, ModelText | str):
            return [source if isinstance(source, ModelText) else ModelText(source)]
        if isinstance(source, Mapping) and isinstance(source.get("text"), str):
            return [ModelText(source["text"], str(source.get("prompt") or ""))]
        raise PresetError(place, "each one must be a string, a Path, or a mapping with text and perhaps prompt.")

    FILES.check(place, sum(isinstance(source, TextFile) for source in sources))
    return within_limits(place, (text for source in sources for text in texts_in(source)))

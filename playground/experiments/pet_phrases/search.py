"""Finds a model's pet phrases, in what it writes now or in texts that it wrote before."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from backends import Backend, checked
from playground.engine.compiling.second_models import Roles
from playground.errors import PresetError
from playground.experiments.pet_phrases.ordinary import check_language
from playground.experiments.pet_phrases.prompts import built_in, check_prompts, free_writing, hold_back
from playground.experiments.pet_phrases.ranking import SEVERAL, Corpus, Phrase, Reference, Text, rank
from playground.experiments.pet_phrases.sampling import Control, Sampler, Variant, check_seeds
from playground.experiments.pet_phrases.text_files import FILES, read_texts, within_limits
from playground.preset.files import read_text
from playground.preset.schema import Preset

TOP = 20
MAX_TOP = 1_000

TextSource: TypeAlias = str | os.PathLike[str] | Mapping[str, str] | Text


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

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data."""
        phrases = [asdict(each) | {"examples": list(map(list, each.examples))} for each in self.phrases]
        return asdict(self) | {"phrases": phrases}


def find_phrases(
    model: Backend | None = None,
    preset: Preset | None = None,
    *,
    prompts: Sequence[str] | None = None,
    texts: Sequence[TextSource] | None = None,
    writing: Sequence[TextSource] = (),
    language: str | None = None,
    seeds: int = 1,
    top: int = TOP,
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    encoding: str | None = None,
    models: Roles | None = None,
) -> PetPhrases:
    """The words and phrases that a model uses far more often than ordinary language does, or than `writing` does.

    The model writes `seeds` texts for each of `prompts`, or of the built-in ones, under the preset's samplers and
    rules. Given `texts`, those are searched instead, and no model is needed. One of `texts` or `writing` is a string,
    a mapping with `text` and `prompt`, or a file's `Path`.
    `progress(done, planned)` counts texts. Setting `cancel`, or Ctrl-C, returns what has been found.
    `encoding` is as in `evaluate`, and `models` as in `generate`.
    """
    notes: list[str] = []
    given = None if texts is None else _read("texts", texts, encoding, notes)
    own = _read("writing", writing, encoding, notes)
    search = Search(preset, prompts, given, own, language=language, seeds=seeds, top=top, notes=notes)
    if given is not None:
        return search.in_texts()
    if model is None:
        raise PresetError("model", "give a model to sample, or texts that one wrote.")
    return search.in_samples(model, Control(progress, cancel, models))


class Search:
    """Raises for anything past a limit. No model is needed for that. `notes` are warnings from reading the files."""

    def __init__(
        self,
        preset: Preset | None,
        prompts: Sequence[str] | None,
        texts: Sequence[Text] | None,
        writing: Sequence[Text],
        *,
        language: str | None = None,
        seeds: int = 1,
        top: int = TOP,
        notes: Sequence[str] = (),
    ) -> None:
        check_language(language)
        check_seeds(seeds)
        if not 1 <= top <= MAX_TOP:
            raise PresetError("top", f"{top} is out of range. Give a whole number from 1 to {MAX_TOP:,}.")
        within_limits("texts", texts or ())
        within_limits("writing", writing)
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

    def in_samples(
        self, model: Backend, control: Control, so_far: Callable[[Callable[[], PetPhrases]], object] | None = None
    ) -> PetPhrases:
        """Has the model write. After each batch, `so_far` is given a function that ranks what there is."""
        settings, warnings = free_writing(self._preset, checked.backend(model))
        prompts = self._prompts or built_in("search", settings)
        sampler = Sampler(model, prompts, [Variant(settings)], self._seeds, control)
        texts: list[Text] = []

        def found() -> PetPhrases:
            return self._found(texts, model.name, sampler.planned, [*warnings, *sampler.warnings])

        for batch in sampler.batches():
            # The prompt as the model saw it, since a template's system message suggests words too.
            texts += [Text(each.answer, each.prompt_text) for (each,) in batch if each.steps]
            if so_far:
                so_far(found)
        return found()

    def _found(self, texts: Sequence[Text], model: str, planned: int, warnings: list[str]) -> PetPhrases:
        corpus = Corpus(texts)
        reference = Reference(corpus, self._writing, self._language)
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


def _read(place: str, sources: Sequence[TextSource], encoding: str | None, notes: list[str]) -> list[Text]:
    if isinstance(sources, str | os.PathLike | Mapping):
        sources = [sources]
    paths = [Path(source) for source in sources if isinstance(source, os.PathLike)]
    texts = read_files(place, paths, encoding, notes)
    for source in sources:
        if isinstance(source, Text | str):
            texts.append(source if isinstance(source, Text) else Text(source))
        elif isinstance(source, Mapping) and isinstance(source.get("text"), str):
            texts.append(Text(source["text"], str(source.get("prompt") or "")))
        elif not isinstance(source, os.PathLike):
            raise PresetError(place, "each one must be a string, a Path, or a mapping with text and perhaps prompt.")
    return texts


def read_files(place: str, paths: Sequence[Path], encoding: str | None, notes: list[str]) -> list[Text]:
    """The texts in the files, for `texts` or `writing`. What had to be guessed or left out is added to `notes`."""
    FILES.check(place, len(paths))
    files = (read_texts(read_text(path, encoding), path.name, notes, own=place == "writing") for path in paths)
    return within_limits(place, (each for texts in files for each in texts))

"""Keeps a control token's name in users' text, such as `<|im_end|>`, from being read as that token.

Such a name gets a mark after its first character. It goes through the template and the tokenizer like that, so neither
knows it, and the tokens around it are then cut again without the mark. A text with no such name is never touched.
"""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary

# Digits come through a template's filters and a tokenizer's normaliser unchanged. No text can guess these.
_MARK = str(10**17 + secrets.randbelow(9 * 10**17))
# Tokenizers disagree on whether markers with a bar are special: DeepSeek's are in llama.cpp and not in transformers,
# and those of gpt-oss and Gemma 4 the other way round.
_BARRED = re.compile(r"<(?:\||｜)[^\s<>]{2,}>|<[^\s<>]{2,}\|>".encode())


def unmarked(marked: str) -> str:
    """The text as the model reads it."""
    return marked.replace(_MARK, "")


def with_marks(text: str, starts: Iterable[int]) -> str:
    """With a mark in the name at each of `starts`, which ascend."""
    cuts = [0, *(start + 1 for start in starts if 0 <= start < len(text)), len(text)]
    return _MARK.join(text[start:stop] for start, stop in pairwise(cuts))


def part(marked: str, start: int, stop: int | None = None) -> str:
    """A slice with its marks. The offsets are those of the unmarked text."""
    marks = (found.start() - 1 - count * len(_MARK) for count, found in enumerate(re.finditer(_MARK, marked)))
    return with_marks(unmarked(marked)[start:stop], (at - start for at in marks))


class ControlTokens:
    """Those of one vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        barred = (token for token, piece in enumerate(vocabulary.pieces) if _BARRED.fullmatch(piece))
        self._ids = vocabulary.special_ids.union(barred)
        names = sorted({name for name in map(vocabulary.label, self._ids) if len(name.strip()) > 1})
        self._names = re.compile(f"(?=({_any_of(names)}))" if names else "(?!)")

    def names_in(self, text: str) -> Iterator[tuple[int, str]]:
        """Each with where it starts."""
        return ((found.start(), found[1]) for found in self._names.finditer(text))

    def mark(self, text: str) -> str:
        """Every name in it is plain text."""
        return with_marks(text, (start for start, _ in self.names_in(text)))

    def mark_data(self, data: Any) -> Any:
        """The same for each key and string of JSON data."""
        if isinstance(data, dict):
            return {self.mark_data(key): self.mark_data(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(self.mark_data, data))
        return self.mark(data) if isinstance(data, str) else data

    def mark_within(self, text: str, spans: Iterable[tuple[int, int]]) -> str:
        """A name is plain text if any of it lies in one of the spans."""
        inside = bytearray(len(text))
        for start, stop in spans:
            inside[start:stop] = b"\1" * (stop - start)
        return with_marks(text, (at for at, name in self.names_in(text) if any(inside[at : at + len(name)])))

    def mark_as(self, text: str, tokens: Sequence[int]) -> str:
        """A name is plain text if these tokens, which end as the text does, spell it out."""
        spelled: list[bool] = []
        for is_control, run in groupby(tokens, self._ids.__contains__):
            spelled += [not is_control for _ in self.names_in(self._vocabulary.decode(run).decode(errors="replace"))]
        starts = [start for start, _ in self.names_in(text)]
        pairs = zip(reversed(starts), reversed(spelled), strict=False)  # the tokens may begin with an added BOS
        return with_marks(text, sorted(start for start, is_plain in pairs if is_plain))

    def without_marks(self, tokens: Sequence[int]) -> Tokens:
        """The tokens of a marked text, as they are for the model. Only the stretches that had a mark change."""
        vocabulary, kept = self._vocabulary, list[int]()
        for is_control, group in groupby(tokens, self._ids.__contains__):
            run = list(group)
            text = "" if is_control else vocabulary.decode(run).decode(errors="replace")
            kept += self._spell(unmarked(text)) if _MARK in text else run
        return tuple(kept)

    def encode(self, marked: str) -> Tokens:
        """For the middle of a document."""
        tokens = self._vocabulary.encode(marked, special=True)
        return self.without_marks(tokens) if _MARK in marked else tokens

    def _spell(self, text: str) -> Iterator[int]:
        encode = self._vocabulary.encode
        for token in encode(text):
            if token in self._ids:  # a tokenizer always reads those that it does not count as special
                name = self._vocabulary.label(token)
                yield from (*encode(name[:1]), *encode(name[1:]))
            else:
                yield token


@per_vocabulary
def control_tokens(vocabulary: Vocabulary) -> ControlTokens:
    """Worked out once."""
    return ControlTokens(vocabulary)


def _any_of(names: Sequence[str]) -> str:
    """A regex for sorted names, as a tree: a vocabulary can have thousands that begin alike."""
    if not names[0] or len(names) == 1:
        return re.escape(names[0])
    groups = groupby(names, lambda name: name[0])
    branches = [re.escape(first) + _any_of([name[1:] for name in group]) for first, group in groups]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"

"""The operations that need a vocabulary at most: tokenize and export."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import Field

from playground.exporting import FORMATS, PROGRAMS, export
from playground.formats.writing.report import Exported
from playground.operations.request import Answer, Needs, Reports, Request, Resources
from playground.preset.schema import Preset
from playground.runs.step import Token

MAX_TOKENIZED = 1_000_000  # characters
_SHORT_TEXT = 100_000  # a longer one waits in the queue


@dataclass(frozen=True)
class Tokenized:
    """A text's tokens, in order."""

    model: str
    ids: list[int]
    tokens: list[Token]


class TokenizeRequest(Request):
    """Cuts a text into tokens."""

    operation, answer = "tokenize", Tokenized

    text: str = Field(max_length=MAX_TOKENIZED)
    special: bool | None = False
    """Read a special token's text as that token, as a prompt does."""

    @property
    def needs(self) -> Needs:
        return "vocabulary" if len(self.text) <= _SHORT_TEXT else "model"

    def run(self, resources: Resources) -> Reports:
        vocabulary = resources.model.vocabulary
        ids = list(vocabulary.encode(self.text, special=bool(self.special)))
        yield Answer(Tokenized(resources.model.name, ids, [Token(each, vocabulary.label(each)) for each in ids]))


class ExportRequest(Request):
    """Writes a preset in another tool's format, and says how faithfully each rule and setting carries over."""

    operation, answer = "export", Exported

    preset: Preset
    format: str = Field(description=", ".join(FORMATS))
    token_ids: bool = True
    """Use the model's vocabulary. Without it, the rules that need token ids are left out."""

    @property
    def needs(self) -> Needs:
        return "vocabulary" if self.token_ids and self.format in FORMATS.keys() - PROGRAMS else "nothing"

    def run(self, resources: Resources) -> Reports:
        vocabulary = resources.model.vocabulary if self.needs == "vocabulary" else None
        yield Answer(export(self.preset, self.format, vocabulary, model=resources.name, load_options=resources.options))

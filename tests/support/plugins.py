"""A package that offers rules, installed by putting its metadata on the path."""

from contextlib import contextmanager
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field


class Reach(BaseModel):
    after: int = Field(default=0, ge=0, description="Tokens to leave alone first.")


class NoLetter(BaseModel):
    """Keeps a letter out of the text."""

    letter: str = Field(default="e", max_length=1, description="The letter to leave out.")
    case: Literal["lower", "upper"] = "lower"
    reach: Reach = Reach()

    def __call__(self, context, logits):
        letter = getattr(self.letter, self.case)().encode()
        if len(context.tokens) >= self.reach.after:
            logits[[token for token, piece in enumerate(context.vocabulary.pieces) if letter in piece]] = -np.inf
        return logits


@contextmanager
def installed(folder):
    metadata = folder / "letters-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: letters\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[logit_playground.rules]\n"
        "no-letter = tests.support.plugins:NoLetter\n"
        "no-call = tests.support.plugins:Reach\n"
        "broken = tests.support.plugins:Missing\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield

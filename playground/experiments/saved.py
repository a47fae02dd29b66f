"""Reads an evaluation's JSON, as any release wrote it, as far as a comparison needs it."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from playground.errors import PlaygroundError
from playground.experiments.labels import Verdict, json_container
from playground.preset.base import explain
from playground.preset.fail_fast import FailFastModel
from playground.preset.files import naming_file
from playground.preset.limits import check_data

MAX_EVALUATION_FILE = 256 * 1024 * 1024  # a run takes about 1 kB
_REMEDY = "Give the JSON that evaluate wrote, or that the page's Experiments tab saved."


class SavedAnswer(FailFastModel):
    """A run's guided side."""

    text: str
    answer: str
    options: dict[str, float] = {}
    parsed: Any = None
    sampled: bool = False

    @property
    def value(self) -> Any:
        """The JSON reply or the call's arguments. The first release kept only the text."""
        if "parsed" in self.model_fields_set:
            return self.parsed
        value = json_container(self.text)
        is_call = isinstance(value, dict) and value.get("name") == self.answer
        return value.get("arguments") if isinstance(value, dict) and is_call else value


class SavedRun(FailFastModel):
    """One run. The first release kept no `input` and no `fields`, and no `label` for a run that failed."""

    value: Any
    row: int | None
    seed: int | None
    guided: SavedAnswer | None
    label: str | None
    correct: bool | None = None
    input: dict[str, Any] = {}
    fields: dict[str, Verdict] = {}


class SavedEvaluation(FailFastModel):
    """An evaluation's runs."""

    sweep: str | None
    runs: list[SavedRun]
    planned: int = 0


def load_evaluation(path: Path) -> SavedEvaluation:
    with naming_file(path), path.expanduser().open("rb") as file:
        return parse_evaluation(file.read(MAX_EVALUATION_FILE + 1))


def parse_evaluation(content: bytes) -> SavedEvaluation:
    """From a file's bytes, in any form of Unicode: PowerShell's `>` writes UTF-16."""
    if len(content) > MAX_EVALUATION_FILE:
        raise PlaygroundError(f"It is over the limit of {MAX_EVALUATION_FILE >> 20} MB. Use fewer seeds or rows.")
    if not content.strip():
        raise PlaygroundError(
            "It is empty. The shell's > empties a file before it is read, so write new results to another file."
        )
    try:
        return read_evaluation(json.loads(content))
    except (ValueError, RecursionError):
        raise PlaygroundError(f"It is not JSON, or is cut short. {_REMEDY}") from None


def read_evaluation(data: object) -> SavedEvaluation:
    """From `Evaluation.to_dict()`."""
    if not isinstance(data, dict) or not data.get("runs"):
        raise PlaygroundError(f"It contains no runs of an experiment. {_REMEDY}")
    try:
        evaluation = SavedEvaluation.model_validate(data)
    except ValidationError as error:
        field, message = explain(error).problems[0]
        raise PlaygroundError(f"These results are damaged. {field}: {message}") from None
    for run in data["runs"]:
        check_data(run)
    return evaluation

"""A run as a JSON file: what `to_dict()`, `generate --json` and the page's Save run write."""

import json
import math
import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import SchemaValidator

from playground.errors import PlaygroundError
from playground.preset.base import explain
from playground.preset.fail_fast import first_fault_reader
from playground.preset.files import naming_file, write_text
from playground.preset.limits import MAX_RULES
from playground.preset.schema import CONSTRAINTS, Preset, Steering
from playground.runs.record import RESULT_VERSION
from playground.runs.result import Comparison, Result
from playground.runs.step import Step
from playground.steering.layers import StageKind

MAX_RUN_FILE = 512 * 1024 * 1024  # a step takes about 4 kB
_CALLS_WERE_JSON = "Set format: auto to use it in place of json."
_KINDS: dict[str, StageKind] = {  # by the key in a stage's name
    "model": "model",
    **dict.fromkeys(["negative_prompts", "guidance_min_p"], "guidance"),
    "biases": "bias",
    **dict.fromkeys(["repetition_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier"], "penalty"),
    **dict.fromkeys(["token_healing", "suppress_tokens"], "repair"),
    "ignore_eos": "ignore_eos",
    "bans": "ban",
    **dict.fromkeys(CONSTRAINTS, "constraint"),
    "max_thinking_tokens": "thinking_budget",
    "unseen": "unseen",
}
_Part = TypeVar("_Part", bound=Steering)
_NOT_A_RUN = "This is not a saved run. Choose a file from save_result, the page's Save run, or generate --json."


def load_result(path: str | os.PathLike[str]) -> Result | Comparison:
    """Reads a saved run, of the kind that was saved. No model is needed."""
    with naming_file(Path(path)), Path(path).expanduser().open("rb") as file:
        if len(content := file.read(MAX_RUN_FILE + 1)) > MAX_RUN_FILE:
            raise PlaygroundError(f"It is over the limit of {MAX_RUN_FILE >> 20} MB. Save it with a lower trace_top_k.")
        try:
            return read_result(json.loads(content))
        except (ValueError, RecursionError):
            raise PlaygroundError(f"it is not JSON, or is cut short. {_NOT_A_RUN}") from None


def save_result(result: Result | Comparison, path: str | os.PathLike[str]) -> None:
    """Writes a run with its whole trace. The file is replaced whole or not at all."""
    if not isinstance(result, Result | Comparison):
        raise PlaygroundError("result: it is not a run. Give the run first, and then the path.")
    write_text(Path(path).expanduser(), json.dumps(result.to_dict(), ensure_ascii=False, allow_nan=False) + "\n")


def read_result(data: object) -> Result | Comparison:
    """The inverse of `to_dict()`."""
    try:
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise PlaygroundError("This saved run is damaged: it holds NaN, an infinity or half of a character.") from None
    if not isinstance(data, dict) or "guided" not in data:
        return _read_side(data)
    guided = _read_side(data["guided"])
    return Comparison(guided, _read_side(data["unguided"])) if data.get("unguided") else guided


def _read_side(data: object) -> Result:
    if not isinstance(data, dict) or not isinstance(data.get("version"), int):
        raise PlaygroundError(_NOT_A_RUN)
    if data["version"] > RESULT_VERSION:
        raise PlaygroundError(
            f"This run is in format {data['version']}, and the latest known is {RESULT_VERSION}. Update the playground."
        )
    if not isinstance(data.get("steps"), list):
        raise PlaygroundError(_NOT_A_RUN)
    try:
        result: Result = _reader().validate_python(
            _derived(data) | data | {"steps": list(map(_completed, data["steps"]))}
        )
    except ValidationError as error:
        field, message = explain(error).problems[0]
        raise PlaygroundError(f"This saved run is damaged. {field}: {message}") from None
    _check_ranges(result)
    if any(warning.endswith(_CALLS_WERE_JSON) for warning in result.warnings):
        result = replace(result, preset=_with_json_calls(result.preset))
    # An unguided side's script turns each constraint off with a null, which reading a preset passes over.
    for entry, written in zip(result.preset.script, data["preset"].get("script") or (), strict=True):
        entry.model_fields_set.update(written.keys() & CONSTRAINTS)
    return result


def _with_json_calls(part: _Part) -> _Part:
    """A run whose `format` was json by default has to be resumed in that format."""
    changes: dict[str, Any] = {}
    if part.tools and "format" not in part.tools.model_fields_set:
        changes["tools"] = part.tools.model_copy(update={"format": "json"})
    if isinstance(part, Preset) and part.script:
        changes["script"] = list(map(_with_json_calls, part.script))
    return part.model_copy(update=changes)


def _derived(data: dict[str, Any]) -> dict[str, Any]:
    """The keys that the first runs of this format lack."""
    derived, preset = {"answer": data.get("text")}, data.get("preset")
    if isinstance(preset, dict) and "json_schema" in preset and data.get("finish_reason") == "complete":
        with suppress(ValueError, TypeError, RecursionError):
            derived["parsed"] = json.loads(data.get("text", ""))
    return derived


def _check_ranges(result: Result) -> None:
    ends = [0, *(stretch.until for stretch in result.earlier), len(result.steps)]
    sound = {
        "seed": 0 <= result.seed < 2**64,
        "earlier": ends == sorted(ends),
        "fields": all(0 <= at < len(result.steps) for each in result.fields for at in (each.step, *each.steps)),
        "steps": all(map(_is_sound, result.steps)),
        "rewinds": all(rewind.position >= 0 for rewind in result.rewinds),
        "selections": all(_at_most(1, option.logprob) for each in result.selections for option in each.options),
        "endings": all(0 <= ending.tokens < 2**31 for ending in result.endings),
    }
    for key in (key for key, holds in sound.items() if not holds):
        raise PlaygroundError(f"This saved run is damaged. {key}: a number is out of range.")


def _is_sound(step: Step) -> bool:
    """Rounding can take a probability or its logarithm a little past its bound."""
    for stage in step.stages:
        columns = [stage.logits, stage.logprobs, *filter(None, [stage.negative_logprobs, stage.weights])]
        if any(len(column) != len(step.candidates) for column in columns):
            return False
        if not _at_most(1, *stage.logprobs, *stage.negative_logprobs or ()) or not _at_most(2, abs(stage.removed or 0)):
            return False
    if (other := step.other_model) and not (0 <= other.kl < 1e30 and _at_most(1, other.logprob, *other.logprobs)):
        return False
    shares = 0 <= (step.seen or 0) <= 1 and 0 <= (step.adaptive or 0) <= 2
    return shares and 0 <= (step.entry or 0) < MAX_RULES and _at_most(1, step.logprob)


def _at_most(bound: float, *numbers: float | None) -> bool:
    return max(filter(None, numbers), default=0) <= bound


def _completed(step: Any) -> Any:
    """With the infinities that strict JSON writes as null, and the kinds that the stages of earlier releases lack."""
    if not isinstance(step, dict):
        return step
    filled: dict[str, Any] = {"logprob": -math.inf, "kl": math.inf}
    filled = {key: value for key, value in filled.items() if step.get(key, 0) is None}
    if isinstance(stages := step.get("stages"), list):
        filled["stages"] = [
            each | {"kind": kind_of(each)} if isinstance(each, dict) and "kind" not in each else each for each in stages
        ]
    return step | filled


def kind_of(stage: dict[str, Any]) -> StageKind:
    """For a stage of an earlier release, which recorded none."""
    name = str(stage.get("name"))
    if name == "sampling.temperature" and stage.get("removed") is not None:
        return "greedy"
    key = "" if name.startswith("rules[") else name.rpartition(".")[2].partition("[")[0]
    return _KINDS.get(key, "sampler" if name.startswith("sampling.") else "python")


@cache
def _reader() -> SchemaValidator:
    return first_fault_reader(Result)

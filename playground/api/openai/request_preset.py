"""The preset that a request runs: the steering of the preset that it names, under the request's own keys."""

from typing import Any

from backends import Backend
from playground.api.openai.request import ParsedRequest
from playground.errors import PresetError
from playground.preset.json_schemas import Schema, subschemas
from playground.preset.schema import Preset
from playground.preset.stacking import stack
from playground.steering.bias.spelling import check_ids

# A preset's example. A script belongs to it, since its fed text goes on from that prompt.
_EXAMPLE = {"prompt_format", "history", "prompt", "skip_empty_prompt", "prefill", "prefill_ids", "exact_ids"}
_EXAMPLE |= {"add_bos", "seed", "script"}
_NO_SCRIPT = "script: it goes on from the preset's own prompt, so it was left out. Send it as a field to run it."
_NO_CALLS = "tools: the preset's {} controls the whole reply, so they were left out. Set tool_choice to require a call."


def request_preset(named: Preset | None, request: ParsedRequest, model: Backend) -> tuple[Preset, list[str]]:
    """The preset to run, and the warnings for the client. `named` is the preset that the request gave as its model."""
    named, asked = named or Preset(), request.preset
    check_ids("logit_bias", request.biased_ids, model.vocabulary)
    warnings = [*request.warnings, *([_NO_SCRIPT] if named.script and not asked.script else [])]
    # A client may offer tools with every request, and that must not undo the preset's own constraint.
    dictating = [key for key in named.constraints if key not in ("tools", "json_schema")]
    if dictating and asked.tools and asked.tools.choice == "auto":
        warnings.append(_NO_CALLS.format(dictating[0]))
        asked = asked.model_copy(update={"tools": None})
    left_out = set(_EXAMPLE)
    if not request.chat or any(turn.role == "system" for turn in asked.history):
        left_out.add("system")
    if request.tools_off or not request.chat:
        left_out.add("tools")
    preset = stack(Preset(**{key: getattr(named, key) for key in named.model_fields_set - left_out}), asked)

    changes: dict[str, Any] = {"stop": list(dict.fromkeys(named.stop + asked.stop))}
    changes["template_variables"] = named.template_variables | asked.template_variables
    changes["trace_top_k"] = max(preset.trace_top_k, request.top_logprobs or 0)
    # A preset's length suits its example. A chat's reply ends by itself, unless the end token is forbidden.
    open_ended = request.unlimited or (request.chat and not preset.ignore_eos)
    if open_ended and "max_tokens" not in asked.model_fields_set and not preset.script:
        changes["max_tokens"] = model.context_size
    if request.echo and "token_healing" not in asked.model_fields_set:  # so that every token of the prompt is echoed
        changes["token_healing"] = False
    if asked.tools and named.tools and "format" not in asked.tools.model_fields_set:
        changes["tools"] = asked.tools.model_copy(update={"format": named.tools.format})
    if (tools := changes.get("tools", preset.tools)) and not request.several_calls:
        changes["tools"] = tools.model_copy(update={"parallel": False})
    if asked.constraints == ["tools"] and asked.json_schema is None and named.json_schema is not None:
        changes["json_schema"] = named.json_schema
    if request.chat and "schema_in_prompt" not in asked.model_fields_set and _is_described(asked.json_schema):
        changes["schema_in_prompt"] = True
    calls = any("tools" in part.constraints for part in (preset, *preset.script))
    if calls and (preset.script or preset.prefill_ids):
        raise PresetError("tools", "they cannot be combined with script or prefill_ids. Use /api/v1/generate.")
    return preset.replace(**changes), warnings


def _is_described(schema: Schema | None) -> bool:
    """Clients write descriptions for the model to read."""
    return any(node.get("description") for _, node in subschemas(schema or {}))

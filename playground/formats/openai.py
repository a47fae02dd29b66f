"""OpenAI's API and vLLM, which adds keys to it: reads their keys and bare `logit_bias` maps."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from pydantic_core import from_json

from playground.chat.turns import switches
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.preset.json_schemas import closed
from playground.preset.limits import check_data
from playground.preset.schema import Message

# The keys that presets lack. Other servers take them too, so their formats are tried first.
KEYS = {"messages", "logit_bias", "structured_outputs", "bad_words"}
IDS_NOTE = (
    "Token ids: if they were chosen for an OpenAI model, they mean other words on a local one. "
    "Check them, or replace them with text."
)
_STRUCTURES = {"json": "json_schema", "regex": "regex", "grammar": "grammar", "choice": "select"}


def lift_extra_body(builder: PresetBuilder) -> None:
    """Have the keys under `extra_body` read as if they were at the top."""
    builder.unread |= builder.take("extra_body", values.mapping) or {}


def read_biases(builder: PresetBuilder, place: str, biases: dict[str, Any] | None, limit: float = math.inf) -> None:
    """A map from token ids or words to biases. KoboldCpp has a `limit` to which it clamps them."""

    def read(entry: tuple[str, object]) -> None:
        key, bias = entry[0], values.bias(entry[1])
        if limit < abs(bias) < math.inf:
            builder.changed(f"Biases were clamped to ±{limit:g}, as KoboldCpp does.")
            bias = math.copysign(limit, bias)
        if bias and values.is_id(key):
            builder.bias(ids=values.token_ids(key), bias=bias)
        elif bias:
            builder.bias(text=key, bias=bias)

    builder.each(place, biases.items() if biases else (), read)


def read_shared(builder: PresetBuilder) -> None:
    """The keys, sampling and biases aside, that every server with this API takes."""
    if not isinstance(builder.unread.get("prompt") or "", str):
        builder.drop("prompt")
        builder.left_out("prompt: it is not one string, but token ids or several prompts.")
    builder.put("prompt", builder.take("prompt", values.text))
    read_messages(builder)
    builder.drop("model")
    settings.read_length(builder, "max_completion_tokens", "max_tokens")
    settings.read_seed(builder)
    settings.read_switches(builder, "ignore_eos", "ignore_eos")
    settings.read_stop(builder, "stop")
    read_thinking(builder)
    functions = builder.take("tools", values.items) or []
    choice, functions = builder.take("tool_choice", partial(_tool_choice, functions)) or ("auto", functions)
    parallel = builder.take("parallel_tool_calls", values.switch) is not False
    if functions and choice == "none":
        builder.left_out("tools: tool_choice turns them off.")
    elif functions:
        builder.put("tools", {"functions": functions, "choice": choice} | ({} if parallel else {"parallel": False}))
    builder.put("json_schema", builder.take("response_format", _schema), "response_format")


def read_thinking(builder: PresetBuilder, name: str = "chat_template_kwargs") -> None:
    """The chat template's variables under `name`, the switches for thinking, and the limit on a thought."""
    variables = dict(builder.take(name, values.mapping) or {})
    if isinstance(form := builder.unread.get("thinking"), dict):  # Anthropic's
        builder.unread.setdefault("thinking_budget_tokens", form.get("budget_tokens"))
        builder.unread["thinking"] = form.get("type") in ("enabled", "adaptive")
    if variables.keys() & switches(False).keys():
        builder.unread |= {key: variables.pop(key, None) for key in switches(False)}
    if effort := builder.take("reasoning_effort", values.text):
        variables.setdefault("reasoning_effort", effort)
        if all(builder.unread.get(key) is None for key in switches(False)):
            builder.unread["thinking"] = effort != "none"
    settings.read_switches(builder, "thinking", *switches(False))
    builder.put("template_variables", variables or None, name)
    for key in ("reasoning_budget_tokens", "thinking_budget_tokens", "thinking_token_budget"):
        if (budget := builder.take(key, values.whole)) is not None and budget >= 0:
            builder.put("max_thinking_tokens", budget, key)


def read_extensions(builder: PresetBuilder) -> None:
    """What vLLM adds to the API."""
    structures = builder.take("structured_outputs", values.mapping) or {}
    if structures.get("json_object"):
        structures = {"json": {"type": "object"}} | structures
    for key in sorted(structures.keys() - {*_STRUCTURES, "json_object"}):
        builder.unread[f"structured_outputs.{key}"] = structures[key]
    for theirs, ours in _STRUCTURES.items():
        origin = "structured_outputs" if theirs in structures else f"guided_{theirs}"
        value = structures.get(theirs) or builder.unread.pop(origin, None) or None
        if isinstance(value, str) and ours == "json_schema":
            value = values.embedded_json(value) or value
        if value and ours == "select":
            value = {"options": value, "method": "greedy", "separator": ""}
        builder.put(ours, value, origin)
    words = builder.take("bad_words", values.texts)
    builder.each("bad_words item", words, lambda word: builder.ban(word, case_sensitive=True))
    if words:
        builder.changed("bad_words: vLLM forbids a word's last token. Here the word is taken back whole.")


def read_messages(builder: PresetBuilder) -> None:
    """Read `messages` into `system`, `history` and `prompt`. A last turn of the assistant becomes the `prefill`."""
    turns = builder.each("message", builder.take("messages", values.items), partial(_message, builder))
    continues = _continues(builder)
    if not turns:
        return
    builder.put("prompt_format", "chat", "messages")
    opening = next((place for place, turn in enumerate(turns) if turn.role != "system" or turn.name), len(turns))
    system, turns = "\n\n".join(turn.content for turn in turns[:opening]), turns[opening:]
    begun: list[Message] = []
    while continues and turns and turns[-1].role == "assistant" and not turns[-1].tool_calls:
        begun.insert(0, turns.pop())
    if begun:
        builder.put("prefill", "\n\n".join(turn.content for turn in begun if turn.content), "messages")
        builder.changed("messages: the last turn is the assistant's, so the reply continues it.")
    if any(turn.name or turn.reasoning for turn in begun):
        builder.left_out("messages: the name and the thought of the assistant's last turn, which is continued.")
    if begun and system and not turns:  # in `system`, it would be followed by an empty turn of the user's
        system, turns = "", [Message(role="system", content=system)]
    if begun and (not turns or turns[-1].role != "user"):
        builder.left_out("messages: no turn of the user's comes before the assistant's last one, which is continued.")
    builder.put("system", system or None, "messages")
    if turns and turns[-1].role == "user" and not turns[-1].name:
        builder.put("prompt", turns.pop().content, "messages")
    elif turns and turns[-1].role == "assistant":
        builder.put("skip_empty_prompt", True, "messages")
    builder.put("history", turns or None, "messages")


def part_text(part: object) -> object:
    """The text in a part of a message's content. None for an image or a sound."""
    return part.get("refusal" if part.get("type") == "refusal" else "text") if isinstance(part, dict) else part


def _continues(builder: PresetBuilder) -> bool:
    """Whether a last turn of the assistant is unfinished. llama.cpp also takes the name of the part to continue."""
    stated = builder.take("continue_final_message", settings.is_on)
    opens_turn = builder.take("add_generation_prompt", values.switch)
    return not opens_turn if stated is None else stated


def _message(builder: PresetBuilder, turn: object) -> Message:
    fields = values.mapping(turn)
    content = fields.get("content")
    if not content and fields.get("refusal"):
        content = fields["refusal"]
    if isinstance(content, list):
        parts = list(map(part_text, content))
        if None in parts:
            builder.left_out("messages: parts that are not text, such as images.")
        content = "\n".join(values.texts(parts))
    for key in ("images", "audio", "function_call"):
        if fields.get(key):
            builder.left_out(f"messages: a turn's {key}.")
    calls = []
    for call in map(values.mapping, values.items(fields.get("tool_calls") or [])):
        function = values.mapping(call.get("function"))
        arguments = _arguments(builder, function.get("arguments") or {})
        calls.append(
            {"name": function.get("name"), "arguments": arguments} | ({"id": call["id"]} if "id" in call else {})
        )
    role = values.text(fields.get("role")).strip().lower().replace("developer", "system")
    given = {"role": role, "content": content, "tool_calls": calls, "tool_call_id": fields.get("tool_call_id")}
    thought = fields.get("reasoning_content") or fields.get("reasoning") or fields.get("thinking")
    given["name"] = fields.get("name")
    return Message.model_validate(given | {"reasoning": thought if isinstance(thought, str) else None})


def _arguments(builder: PresetBuilder, written: object) -> dict[str, Any]:
    """A client sends back the call of a reply that was cut off, too."""
    try:
        return values.mapping(written)
    except values.Unreadable:
        if not isinstance(written, str):
            raise
    builder.left_out("messages: a call's arguments are not a whole JSON object, so only their readable start was kept.")
    try:
        return values.mapping(from_json(written, allow_partial="trailing-strings"))
    except (ValueError, values.Unreadable):
        return {}


def _tool_choice(functions: list[Any], value: object) -> tuple[str, list[Any]]:
    """A preset's `choice`, and those of the functions that it is among."""
    if isinstance(value, str):
        return value, functions
    form = values.mapping(value)
    if form.get("type") != "allowed_tools":
        return _function_name(form), functions
    allowed = values.mapping(form.get("allowed_tools", form))
    if (mode := allowed.get("mode") or "auto") not in ("auto", "required"):
        raise values.Unreadable("the mode of allowed_tools is neither auto nor required")
    names = set(map(_function_name, values.items(allowed.get("tools"))))
    if not names or names - set(map(_function_name, functions)):
        raise values.Unreadable("allowed_tools must list one or more of the functions in tools, and no others")
    return mode, [function for function in functions if _function_name(function) in names]


def _function_name(tool: object) -> str:
    fields = values.mapping(tool)
    return values.text(values.mapping(fields.get("function", fields)).get("name"))


def _schema(value: object) -> dict[str, Any] | None:
    form = values.mapping(value)
    if form.get("type") == "text":
        return None
    described = values.mapping(form.get("json_schema") or form)
    schema = described.get("schema")
    if schema is None and form.get("type") == "json_object":
        return {"type": "object"}
    check_data(schema)  # closing it copies it
    return closed(values.mapping(schema)) if described.get("strict") is True else values.mapping(schema)

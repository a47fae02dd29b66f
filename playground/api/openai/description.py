"""The schemas of OpenAI's requests and replies, as far as this server reads and writes them."""

from __future__ import annotations

from typing import Any


def _object(description: str, required: list[str], **fields: str | dict[str, Any]) -> dict[str, Any]:
    """A field is a schema, or its types between spaces. One that is not required may be null."""

    def schema(name: str, field: str | dict[str, Any]) -> dict[str, Any]:
        return {"type": field.split() + ([] if name in required else ["null"])} if isinstance(field, str) else field

    properties = {name: schema(name, field) for name, field in fields.items()}
    return {"type": "object", "description": description, "properties": properties, "required": required}


_EXTRAS = "Any key of a Preset, or of its Sampling, may be added."
_SHARED = {
    **dict.fromkeys(["temperature", "top_p", "frequency_penalty", "presence_penalty"], "number"),
    **dict.fromkeys(["max_tokens", "seed"], "integer"),
    **dict.fromkeys(["logit_bias", "response_format", "stream_options"], "object"),
    "model": "string",
    "stop": "string array",
    "stream": "boolean",
}
_MODEL = _object("A model or a preset.", ["id"], id="string", object="string", created="integer", owned_by="string")

OPENAI_SCHEMAS = {
    "CompletionRequest": _object(_EXTRAS, ["prompt"], prompt="string array", logprobs="integer", **_SHARED),
    "ChatRequest": _object(
        _EXTRAS,
        ["messages"],
        messages="array",
        max_completion_tokens="integer",
        logprobs="boolean",
        top_logprobs="integer",
        tools="array",
        tool_choice="string object",
        parallel_tool_calls="boolean",
        **_SHARED,
    ),
    "Reply": _object(
        "OpenAI's completion, chat completion or chunk, with the run's `seed` and `warnings` added at its end.",
        ["id", "object", "created", "model", "choices"],
        id="string",
        object="string",
        created="integer",
        model="string",
        choices="array",
        usage="object",
        seed="integer",
        warnings="array",
    ),
    "Model": _MODEL,
    "Models": _object("The default model is first.", ["data"], data={"type": "array", "items": _MODEL}),
}

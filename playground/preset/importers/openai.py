"""OpenAI requests, with the keys that vLLM adds, and bare `logit_bias` maps."""

from __future__ import annotations

from typing import Any

from playground.preset.importers import settings, values
from playground.preset.importers.draft import Draft
from playground.preset.importers.leftovers import report_leftovers
from playground.preset.importers.notes import Imported
from playground.preset.schema import Message

_IDS_NOTE = (
    "Token ids: if they were chosen for an OpenAI model, they mean other words on a local one. "
    "Check them, or replace them with text."
)
_STRUCTURES = {"json": "json_schema", "regex": "regex", "grammar": "grammar", "choice": "select"}


def is_request(data: dict[str, Any]) -> bool:
    return bool(data.keys() & {"messages", "logit_bias", "structured_outputs", "bad_words"})


def read_request(data: dict[str, Any]) -> Imported:
    draft = Draft(data)
    draft.ids_note = _IDS_NOTE
    draft.unread |= draft.take("extra_body", values.mapping) or {}
    settings.read_sampling(draft)
    read_shared(draft)
    _read_biases(draft, "logit_bias entry", draft.take("logit_bias", values.mapping) or {})
    read_extensions(draft)
    report_leftovers(draft)
    return draft.finish("OpenAI request")


def read_bias_map(data: dict[str, Any]) -> Imported:
    draft = Draft()
    draft.ids_note = _IDS_NOTE
    _read_biases(draft, "entry", data)
    return draft.finish("OpenAI logit_bias map")


def read_shared(draft: Draft) -> None:
    """The keys, sampling and biases aside, that every server with this API takes."""
    if not isinstance(draft.unread.get("prompt") or "", str):
        draft.drop("prompt")
        draft.left_out("prompt: it is not one string, but token ids or several prompts.")
    draft.put("prompt", draft.take("prompt", values.text))
    read_messages(draft)
    draft.drop("model")
    settings.read_length(draft, "max_completion_tokens", "max_tokens")
    settings.read_seed(draft)
    settings.read_ignore_eos(draft, "ignore_eos")
    draft.put("stop", draft.take("stop", values.texts))
    functions, choice = draft.take("tools", values.items), draft.take("tool_choice", _tool_choice) or "auto"
    if functions and choice == "none":
        draft.left_out("tools: tool_choice turns them off.")
    elif functions:
        draft.put("tools", {"functions": functions, "choice": choice})
    draft.put("json_schema", draft.take("response_format", _schema), "response_format")


def read_extensions(draft: Draft) -> None:
    """What vLLM and text-generation-webui add to the API."""
    structures = draft.take("structured_outputs", values.mapping) or {}
    for theirs, ours in _STRUCTURES.items():
        origin = "structured_outputs" if theirs in structures else f"guided_{theirs}"
        value = structures.get(theirs) or draft.unread.pop(origin, None) or None
        if isinstance(value, str) and ours == "json_schema":
            value = values.embedded_json(value) or value
        if value and ours == "select":
            value = {"options": value, "method": "greedy", "separator": ""}
        draft.put(ours, value, origin)
    words = draft.take("bad_words", values.texts)
    draft.each("bad_words item", words, lambda word: draft.ban(word, case_sensitive=True))
    if words:
        draft.changed("bad_words: vLLM forbids a word's last token. Here the word is taken back whole.")
    draft.put("grammar", draft.take("grammar_string", values.text), "grammar_string")
    draft.ban_ids(draft.take("custom_token_bans", values.token_ids))
    settings.read_ignore_eos(draft, "ban_eos_token")
    settings.read_guidance(draft)


def read_messages(draft: Draft) -> None:
    turns: list[Message] = []
    draft.each("message", draft.take("messages", values.items), lambda turn: turns.append(_message(draft, turn)))
    if not turns:
        return
    draft.put("prompt_format", "chat", "messages")
    opening = next((place for place, turn in enumerate(turns) if turn.role != "system"), len(turns))
    draft.put("system", "\n\n".join(turn.content for turn in turns[:opening]) or None, "messages")
    turns = turns[opening:]
    if [turn.role for turn in turns[-2:]] == ["user", "assistant"] and not turns[-1].tool_calls:
        draft.put("prefill", turns.pop().content, "messages")
        draft.changed("messages: the last turn is the assistant's, so the reply continues it.")
    if turns and turns[-1].role == "user":
        draft.put("prompt", turns.pop().content, "messages")
    draft.put("history", turns or None, "messages")


def _message(draft: Draft, turn: object) -> Message:
    fields = values.mapping(turn)
    content = fields.get("content")
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if None in parts:
            draft.left_out("messages: parts that are not text, such as images.")
        content = "\n".join(values.texts(parts))
    calls = []
    for call in map(values.mapping, values.items(fields.get("tool_calls") or [])):
        function = values.mapping(call.get("function"))
        arguments = values.mapping(function.get("arguments") or {})
        calls.append(
            {"name": function.get("name"), "arguments": arguments} | ({"id": call["id"]} if "id" in call else {})
        )
    role = values.text(fields.get("role")).strip().lower().replace("developer", "system")
    return Message.model_validate(
        {"role": role, "content": content, "tool_calls": calls, "tool_call_id": fields.get("tool_call_id")}
    )


def _tool_choice(value: object) -> str:
    return (
        value
        if isinstance(value, str)
        else values.text(values.mapping(values.mapping(value).get("function")).get("name"))
    )


def _schema(value: object) -> dict[str, Any] | None:
    form = values.mapping(value)
    if form.get("type") == "text":
        return None
    schema = values.mapping(form.get("json_schema") or form).get("schema")
    if schema is None and form.get("type") == "json_object":
        return {"type": "object"}
    return values.mapping(schema)


def _read_biases(draft: Draft, place: str, biases: dict[str, Any]) -> None:
    def read(entry: tuple[str, object]) -> None:
        key, bias = entry[0], values.number(entry[1])
        if bias and values.is_id(key):
            draft.bias(ids=values.token_ids(key), bias=bias)
        elif bias:
            draft.bias(text=key, bias=bias)

    draft.each(place, biases.items(), read)

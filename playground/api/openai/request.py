"""Reads a request with the importer's reader. What a file would have had skipped is refused here."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from playground.api.openai.limits import MAX_CHOICES, MAX_N, check_fields
from playground.api.openai.prompts import Prompt, after_memory, read_prompts
from playground.errors import PresetError
from playground.formats import openai, samplers, server_requests
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.preset.base import explain
from playground.preset.limits import MAX_TRACE_TOP_K
from playground.preset.sampling import Sampling
from playground.preset.schema import Preset
from playground.preset.stacking import stack

_Value = TypeVar("_Value")
_BAN = -100  # OpenAI's lowest bias
# A preset's keys that other servers take too, and that are read as theirs.
_SHARED_KEYS = {"model", "prompt", "max_tokens", "seed", "stop", "ignore_eos", "thinking", "grammar", "json_schema"}
_SHARED_KEYS |= {"memory"}
_REFUSED = {  # with the values that are off: to ignore one would give a reply of the wrong shape
    "suffix": ((), "text cannot be filled in before a suffix. Leave it out."),
    "functions": ((), "this older form is not taken. Send the functions as tools."),
    "audio": ((), "the models here write only text. Leave it out."),
}


@dataclass(frozen=True)
class ParsedRequest:
    """An OpenAI request in our terms. The preset that its `model` may name is not yet applied."""

    chat: bool
    model: str
    preset: Preset  # with only the keys that the request sets
    prompts: list[Prompt]  # each takes the place of that preset's; a chat has one
    n: int  # choices for each prompt
    echo: bool
    unlimited: bool  # a negative length was asked for
    biased_ids: list[int]
    tools_off: bool
    several_calls: bool  # also for the tools of the preset that `model` names
    top_logprobs: int | None  # None: no log-probabilities at all
    stream: bool
    stream_usage: bool
    warnings: list[str]


class _StrictBuilder(PresetBuilder):
    def state_off(self, *keys: str) -> None:
        """Front ends send every sampler that is off, which would otherwise undo the preset that `model` names."""
        super().state_off(*(key for key in keys if key == "thinking"))

    def outranked(self, origin: str, winner: str) -> None:
        raise PresetError(origin, f"it cannot be used together with {winner}. Keep one of them.")

    def peek(self, key: str, read: Callable[[Any], _Value]) -> _Value | None:
        """As `take`, but the key stays for the next reader."""
        value = self.unread[key] = self.take(key, read)
        return value

    @contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        place = re.sub(r"^message (\d+)", lambda row: f"messages[{int(row[1]) - 1}]", place)
        place = re.sub(r" (entry|item) \d+$", "", place)
        try:
            yield
        except values.Unreadable as error:
            raise PresetError(place, f"{error}. Correct it, or leave it out.") from None
        except ValidationError as error:
            raise PresetError(place, explain(error).problems[0][1]) from None


def parse_request(body: dict[str, Any], *, chat: bool) -> ParsedRequest:
    """Raises `PresetError`, naming the field, for a bad value. A field with no counterpart here becomes a warning."""
    draft = _StrictBuilder(body)
    openai.lift_extra_body(draft)
    check_fields(draft.unread)
    _check_shape(draft, chat=chat)
    prompts = [] if chat else read_prompts(draft.unread.pop("prompt", None))
    n, echo = _read_n(draft, len(prompts)), bool(draft.take("echo", values.switch))
    if echo and chat:
        raise PresetError("echo", "a chat reply cannot include the prompt. Leave it out, or use /v1/completions.")
    model = draft.take("model", values.text) or ""
    tools_off, own_tools = draft.unread.get("tool_choice") == "none", draft.unread.get("tools")
    if tools_off:
        draft.drop("tools")
    elif not own_tools and draft.unread.get("tool_choice") not in (None, "", "auto"):
        raise PresetError("tool_choice", "it requires a call, but there are no tools. Send some, or leave it out.")
    extras = _read_extras(draft)
    top_logprobs = _read_logprobs(draft, chat=chat)
    stream = bool(draft.take("stream", values.switch))
    stream_usage = bool((draft.take("stream_options", values.mapping) or {}).get("include_usage"))
    several_calls = draft.peek("parallel_tool_calls", values.switch) is not False
    lengths = [draft.unread.get(key) for key in server_requests.LENGTHS]
    unlimited = any(values.is_number(length) and values.number(length) < 0 for length in lengths)
    has_biases = bool(draft.unread.get("logit_bias"))
    server_requests.read_keys(draft)
    imported = draft.finish("")
    warnings = [note.text for note in imported.notes if note.kind == "left_out"]
    preset = _joined(extras, imported.preset)
    if not chat and (preset.memory or imported.preset.prompt):
        prompts = after_memory(imported.preset.prompt, prompts)
    return ParsedRequest(
        chat=chat,
        model=model,
        preset=preset,
        prompts=prompts or [preset.prompt],
        n=n,
        echo=echo,
        unlimited=unlimited,
        biased_ids=[token for rule in imported.preset.biases for token in rule.ids or () if has_biases],
        tools_off=tools_off,
        several_calls=several_calls,
        top_logprobs=top_logprobs,
        stream=stream,
        stream_usage=stream_usage,
        warnings=warnings,
    )


def _check_shape(draft: PresetBuilder, *, chat: bool) -> None:
    given = draft.unread
    for key, (off, remedy) in _REFUSED.items():
        if settings.is_on(given.pop(key, None), off):
            raise PresetError(key, remedy)
    if chat and not given.get("messages"):
        raise PresetError("messages", "the chat has no messages. Give a list of turns, each with a role and content.")
    if chat and given.get("prompt"):
        raise PresetError("prompt", "a chat takes its prompt from messages. Leave it out.")
    if not chat and given.get("messages"):
        raise PresetError("prompt", "a completion takes a prompt. Send messages to /v1/chat/completions.")
    if not chat and given.get("tools"):
        raise PresetError("tools", "a text completion cannot return tool calls. Use /v1/chat/completions.")
    if values.is_number(given.get("temperature")) and values.number(given["temperature"]) < 0:
        raise PresetError(
            "temperature", "it cannot be negative. Give 0 to always take the likeliest token, or more for variety."
        )
    if isinstance(given.get("messages"), list):
        draft.each("message", given["messages"], _check_text_only)


def _read_n(draft: PresetBuilder, prompts: int) -> int:
    """Some front ends send 0 for one choice, and a `best_of` that is the same as `n`."""
    n = draft.take("n", values.whole) or 1
    if not 1 <= n <= MAX_N:
        raise PresetError("n", f"it is out of range. Give a count from 1 to {MAX_N}.")
    if n * prompts > MAX_CHOICES:
        message = f"{prompts:,} prompts with n = {n} are over the limit of {MAX_CHOICES:,} choices. Send fewer."
        raise PresetError("prompt", message)
    if (draft.take("best_of", values.whole) or 1) > n:
        raise PresetError("best_of", "this server does not rank choices. Leave best_of out, and use n.")
    return n


def _check_text_only(turn: object) -> None:
    content = values.mapping(turn).get("content")
    for part in content if isinstance(content, list) else ():
        if openai.part_text(part) is None:
            raise PresetError("messages", "only text is supported here. Remove the parts that are not text.")


def _read_extras(draft: PresetBuilder) -> Preset:
    """The keys that only a preset has. An empty value is off, as other front ends mean it."""
    keys = Preset.model_fields.keys() - _SHARED_KEYS - _meant_otherwise(draft.unread)
    extras = {key: value for key in keys if (value := draft.take(key, lambda value: value)) is not None}
    for key in Sampling.model_fields:
        if key not in (*samplers.NAMES.get(key, ()), *settings.DYNAMIC_NAMES):
            draft.put(key, draft.take(key, lambda value: value))
    return Preset.from_dict(extras)


def _joined(extras: Preset, shared: Preset) -> Preset:
    """The request's preset, from the keys that only a preset has and those that other servers take."""
    combined = extras.constraints == ["tools"] and shared.constraints == ["json_schema"]
    if extras.constraints and shared.constraints and not combined:
        message = f"it cannot be used together with {shared.constraints[0]}. Keep one of them."
        raise PresetError(extras.constraints[0], message)
    changes: dict[str, Any] = {"tools": extras.tools} if combined else {}
    if extras.template_variables:
        changes["template_variables"] = shared.template_variables | extras.template_variables
    biases = [rule.model_copy(update={"bias": -math.inf}) if rule.bias <= _BAN else rule for rule in shared.biases]
    return stack(extras, shared.model_copy(update={"biases": biases})).replace(**changes)


def _meant_otherwise(given: dict[str, Any]) -> set[str]:
    """A preset's keys that this request uses as others do: OpenAI's list of `tools`, and OpenRouter's `plugins`."""
    plugins = given.get("plugins")
    named = isinstance(plugins, list) and all(isinstance(each, dict) and "name" in each for each in plugins)
    return {key for key, ours in (("tools", isinstance(given.get("tools"), dict)), ("plugins", named)) if not ours}


def _read_logprobs(draft: PresetBuilder, *, chat: bool) -> int | None:
    """A chat has a switch and a count, and a completion only a count. Front ends mix the two."""
    wanted = draft.take("logprobs", lambda value: value if isinstance(value, bool) else values.whole(value))
    top = draft.take("top_logprobs", values.whole) or 0
    if not top and (wanted is None or wanted is False or (chat and not wanted)):
        return None
    count = top or (0 if isinstance(wanted, bool) else wanted or 0)
    if not 0 <= count <= MAX_TRACE_TOP_K:
        raise PresetError(
            "top_logprobs" if top else "logprobs", f"it is out of range. Give a count from 0 to {MAX_TRACE_TOP_K}."
        )
    return count

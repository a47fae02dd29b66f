"""A preset's messages as the data that a chat template reads. Templates disagree on its shape."""

import json
from typing import Any, Literal, NamedTuple, TypeAlias

from playground.preset.schema import Message

Turn: TypeAlias = dict[str, Any]
_THOUGHT_KEYS = ("reasoning_content", "reasoning", "thinking")


def switches(thinking: bool) -> dict[str, Any]:
    """The variables by which templates turn a model's thinking on and off."""
    return {"enable_thinking": thinking, "thinking": thinking}


class TemplateDialect(NamedTuple):
    """The shape that one template wants. `Samples.dialect` finds it by trying."""

    needs_thought: bool = False  # every reply must have one, if only an empty one
    null_content: bool = False  # calls are written only for a turn whose content is null
    arguments_as_text: bool = False
    thought_in: Literal["keys", "parts", "blocks"] = "keys"
    short_ids: bool = False  # a call's id must be nine letters and digits

    def turn(self, message: Message) -> Turn:
        """One message."""
        turn: Turn = {"role": message.role, "content": message.content}
        if message.name:
            turn["name"] = message.name
        if message.tool_calls:
            turn["tool_calls"] = list(map(self._call, message.tool_calls))
            turn["content"] = None if self.null_content else message.content
        if message.tool_call_id:
            turn["tool_call_id"] = message.tool_call_id
        if message.role == "assistant" and (message.reasoning or self.needs_thought):
            turn |= self._thought(message.reasoning, message.content)
        return turn

    def _call(self, call: dict[str, Any]) -> Turn:
        arguments = call.get("arguments")
        if self.arguments_as_text and not isinstance(arguments, str):
            arguments = json.dumps(arguments or {}, ensure_ascii=False)
        return {
            "type": "function",
            "id": call.get("id"),
            "function": {"name": call.get("name"), "arguments": arguments},
        }

    def _thought(self, thought: str, answer: str) -> Turn:
        if self.thought_in == "parts":
            return {"content": [{"type": "thinking", "thinking": thought}, {"type": "text", "text": answer}]}
        if self.thought_in == "blocks":
            return {
                "content": {"blocks": [{"type": "thoughts", "text": thought}, {"type": "response", "text": answer}]}
            }
        return dict.fromkeys(_THOUGHT_KEYS, thought)

"""A preset's prompt as the text that the model sees."""

from __future__ import annotations

import json
import re
from datetime import datetime
from typing import Any

from backends import Tokens, Vocabulary
from playground.errors import PlaygroundError, PresetError
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Message, Preset
from playground.steering.bias import check_ids
from playground.steering.context import decode
from playground.steering.tools.formats import FORMATS

THOUGHT_END = "</think>"
_OPEN_THOUGHT = re.compile(r"<think>\s*\Z")


def with_date(preset: Preset, vocabulary: Vocabulary, date: str = "") -> Preset:
    """Records `date`, or else the present, if the chat template will read it. The run can then be repeated."""
    template = vocabulary.chat_template
    if preset.template_date or preset.prompt_format != "chat" or not (template and template.reads_date):
        return preset
    return preset.replace(template_date=date or datetime.now().isoformat(timespec="seconds"))


class Prompter:
    """Renders the prompt, and the variations of it that negative prompts and pmi need."""

    def __init__(self, preset: Preset, vocabulary: Vocabulary) -> None:
        self.warnings: list[str] = []
        self._preset = preset
        self._vocabulary = vocabulary
        self._chat = preset.prompt_format == "chat"
        parts = [preset, *(entry for entry in preset.script if entry.enabled)]
        self._constrained = any(part.constraints for part in parts)
        self._tools = [part.tools for part in parts if part.tools and part.tools.enabled]
        selects = [part.select for part in parts if part.select and part.select.enabled and part.select.list_in_prompt]
        self._listing = "\n".join("Options: " + ", ".join(map(str.strip, select.options)) for select in selects)
        if not self._chat and (preset.system or preset.history):
            self.warnings.append("system, history: a raw prompt has neither, so they were not used. Choose chat.")
        self.text = self._render(preset.prompt, preset.system)
        check_ids("exact_ids", preset.exact_ids, vocabulary)
        self._exact = vocabulary.decode(preset.exact_ids).decode(errors="surrogateescape")
        if not (self.text + preset.prefill).endswith(self._exact):
            raise PresetError("exact_ids", "in this model they do not spell the end of the prompt. Remove them.")

    def restore(self, recorded: str) -> None:
        """Goes back to an earlier run's `prompt_text`, which other tools, or another day, would render otherwise."""
        prefill = self._preset.prefill
        given = decode(self._vocabulary.decode(self._preset.prefill_ids))[0]
        if not (given and recorded.startswith(self.text + prefill)):
            self.text = recorded.removesuffix(prefill + given)

    @property
    def thinks_first(self) -> bool:
        """The template has opened a thought, and a constraint must wait until the model has closed it."""
        return self._chat and self._constrained and not self._preset.script and bool(_OPEN_THOUGHT.search(self.text))

    def encode(self, text: str) -> Tokens:
        """A text that ends as the prompt does gets the same `exact_ids`."""
        ending = self._preset.exact_ids if text.endswith(self._exact) else []
        before = text.removesuffix(self._exact) if ending else text
        return (*self._vocabulary.encode_prompt(before, chat=self._chat), *ending)

    def negative(self, name: str, rule: NegativePrompt) -> str:
        """For any mode but last_token."""
        prompt, system = self._preset.prompt, self._preset.system
        if rule.mode == "replace":
            return self._render(rule.text, system)
        if rule.mode == "system" and self._chat:
            return self._render(prompt, rule.text, replaces_system=True)
        if rule.mode == "system":
            self.warnings.append(f"{name}: a raw prompt has no system message, so the text was put before the prompt.")
        return self._render(f"{rule.text} {prompt}" if prompt and rule.text else rule.text or prompt, system)

    def domain(self, text: str) -> str:
        return self._render(text, self._preset.system)

    def _render(self, prompt: str, system: str, *, replaces_system: bool = False) -> str:
        if not self._chat:  # a raw prompt ends where the answer begins, so the options go before it
            return f"{self._listing}\n\n{prompt}" if self._listing else prompt
        history = [turn for turn in self._preset.history if not (replaces_system and turn.role == "system")]
        asked = _paragraphs(prompt, self._listing)
        # After a tool's result, it is the assistant's turn again.
        if asked or not history or history[-1].role == "assistant":
            history.append(Message(role="user", content=asked))
        text = self._with_tools([Message(role="system", content=system), *history] if system else history)
        may_think = self._preset.thinking and not self._preset.script
        if self._constrained and not may_think and _OPEN_THOUGHT.search(text):
            text += f"\n{THOUGHT_END}\n\n"
        return text

    def _with_tools(self, messages: list[Message]) -> str:
        """By the template if it knows about tools, and otherwise in plain words."""
        definitions = [definition for tools in self._tools for definition in tools.definitions.values()]
        if definitions:
            functions = [{"type": "function", "function": definition} for definition in definitions]
            turns = [_for_template(message) for message in messages]
            try:
                text = self._with_system(turns, tools=functions)
                if text != self._with_system(turns):
                    return text
            except PlaygroundError:
                pass  # a real fault in the template shows again below
        form = FORMATS[self._tools[0].format if self._tools else "json"]
        turns = []
        for message in messages:
            calls = [form.write(str(call.get("name")), _dump(call.get("arguments"))) for call in message.tool_calls]
            role, lead = ("user", "Function result: ") if message.role == "tool" else (message.role, "")
            turns.append({"role": role, "content": lead + "\n".join(filter(None, [message.content, *calls]))})
        if definitions:
            system = turns.pop(0)["content"] if turns[0]["role"] == "system" else ""
            offer = "\n".join(["You can call these functions:", *map(_dump, definitions)])
            how = "To call one, reply with:\n" + form.write("NAME", '{"PARAMETER": VALUE}')
            turns.insert(0, {"role": "system", "content": _paragraphs(system, offer, how)})
        return self._with_system(turns)

    def _with_system(self, turns: list[dict[str, Any]], **variables: Any) -> str:
        template = self._vocabulary.chat_template
        if template is None:
            raise PresetError(
                "prompt_format", "this model has no chat template. Use raw, or load it with a chat_template."
            )
        variables["enable_thinking"] = self._preset.thinking
        if date := self._preset.template_date:
            variables["now"] = datetime.fromisoformat(date)
        system = [turn["content"] for turn in turns if turn["role"] == "system"]
        if not system:
            return template.render(turns, **variables)
        try:
            text = template.render(turns, **variables)
            if all(content.strip() in text for content in system):  # some templates drop it in silence
                return text
        except PlaygroundError:
            pass
        rest = [turn for turn in turns if turn["role"] != "system"]
        if not rest or rest[0]["role"] != "user":
            rest.insert(0, {"role": "user", "content": ""})
        rest[0] = {**rest[0], "content": _paragraphs(*system, rest[0]["content"])}
        text = template.render(rest, **variables)
        self.warnings.append("system: this model's template takes no system message, so it went into the user's turn.")
        return text


def _for_template(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        turn["tool_calls"] = [
            {
                "type": "function",
                "id": call.get("id"),
                "function": {key: call.get(key) for key in ("name", "arguments")},
            }
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        turn["tool_call_id"] = message.tool_call_id
    return turn


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))

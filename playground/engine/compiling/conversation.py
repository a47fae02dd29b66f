"""A preset's turns and tools, through the model's chat template."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from typing import Any

from backends.errors import first_line
from playground.chat.control_tokens import control_tokens, unmarked, with_marks
from playground.chat.framing import Thought, learn_framing
from playground.chat.history import opened_before, paragraphs, repairs, with_call_ids, without_markers
from playground.chat.markers import overlap
from playground.chat.samples import QUESTION, Samples
from playground.chat.splitter import Splitter
from playground.chat.tool_definitions import Definition, suited
from playground.chat.turns import Turn
from playground.errors import PlaygroundError, PresetError
from playground.preset.cells import strings_in
from playground.preset.schema import Message, Preset
from playground.steering.tools.choosing import compile_tools
from playground.steering.tools.formats import FORMATS, Format
from playground.steering.tools.learning import learn_syntax
from playground.steering.tools.syntax import SLOT, Syntax


class Conversation:
    """Whatever it has to change to suit the template, it adds a warning for."""

    def __init__(self, preset: Preset, samples: Samples, warnings: list[str]) -> None:
        template = samples.vocabulary.chat_template
        if template is None:
            raise PresetError(
                "prompt_format", "this model has no chat template. Use raw, or load it with a chat_template."
            )
        self._template, self._samples, self._warnings = template, samples, warnings
        parts = [("tools", preset), *((f"{name}.tools", entry) for name, entry in preset.named("script"))]
        self._tools = [(place, part.tools) for place, part in parts if part.tools and part.tools.enabled]
        self._preset, self._control = preset, control_tokens(samples.vocabulary)
        self._definitions = [
            self._control.mark_data(each) for _, tools in self._tools for each in tools.definitions.values()
        ]
        self._variables: dict[str, Any] = samples.switches(preset.thinking) | {
            name: value if name.endswith("_token") else self._control.mark_data(value)
            for name, value in preset.template_variables.items()
        }
        if preset.template_date:
            self._variables["now"] = datetime.fromisoformat(preset.template_date)
        words = set(re.findall(r"\w+", template.every_source)) if preset.template_variables else set()
        if unread := [name for name in preset.template_variables if name not in words]:
            warnings.append(f"template_variables: this model's template does not read {', '.join(unread)}.")

    def render(self, messages: list[Message]) -> str:
        """Up to where the reply begins, with the marks that keep users' text plain."""
        framing = self._samples.learned(learn_framing)
        messages = [self._marked(without_markers(message, framing)) for message in messages]
        if any(message.tool_calls or message.role == "tool" for message in messages):
            messages, changed = with_call_ids(messages, short=self._samples.dialect.short_ids)
            if changed:
                self._warnings.append(
                    "history: this model's template wants call ids of nine characters, so they were renamed."
                )
        if self._definitions and (text := self._by_template(messages)):
            return text
        return self._in_plain_words(messages, self._definitions)

    def locate(self, messages: list[Message], text: str) -> Iterator[tuple[int, int]]:
        """Where their contents lie in the `text` that they were rendered as. A template may have dropped a thought."""
        hollow = [
            each.model_copy(update={"content": f"\ue000{number}\ue001"}) if each.content.strip() else each
            for number, each in enumerate(messages)
        ]
        pieces, at = re.split("\ue000([0-9]+)\ue001", unmarked(self.render(hollow))), 0
        splitter = Splitter(self._samples.learned(learn_framing), 0)
        for before, number in zip(pieces[::2], pieces[1::2], strict=False):
            if (start := text.find(before.strip(), at)) >= 0:  # or a turn that says "user" would be found in this
                at = start + len(before.strip())
            content = messages[int(number)].content
            for said in [content] if content.strip() in text[at:] else splitter.parts(content, 0, whole=True):
                if said.strip() and (start := text.find(said.strip(), at)) >= 0:
                    at = start + len(said.strip())
                    yield start, at

    def _marked(self, message: Message) -> Message:
        marked = {key: self._control.mark_data(value) for key, value in message}
        if message.role == "assistant":
            opened = opened_before(message.content, self._samples.learned(learn_framing))
            marked["content"] = mark_reply(message.content, opened, self._preset, self._samples)
        return message.model_copy(update=marked)

    @cached_property
    def _offered(self) -> list[Definition]:
        """The template's `tools`."""

        def wrapped(definitions: list[Definition]) -> list[Definition]:
            return [{"type": "function", "function": each} for each in definitions]

        def render(definitions: list[Definition]) -> str:
            asked = [{"role": "user", "content": QUESTION}]
            return self._template.render(asked, **self._variables, tools=wrapped(definitions))

        return (
            wrapped(suited(self._definitions, render)) if re.search(r"\btools\b", self._template.every_source) else []
        )

    def _by_template(self, messages: list[Message]) -> str | None:
        """None if it knows nothing of tools, or fails on them."""
        count, failures = len(self._warnings), []
        try:
            text = self._mended(messages, tools=self._offered) if self._offered else None
        except PlaygroundError as error:  # a real fault in the template shows again without the tools
            text, reason = None, first_line(error.__cause__ or error)
            failures = [f"tools: this model's template fails on them ({reason}), so the system message lists them."]
        notes = self._warnings[count:]
        with suppress(PlaygroundError):  # it may take an earlier call only beside its tools
            text = text if text and text != self._mended(messages) else None
        self._warnings[count:] = notes if text else failures
        return text

    def _in_plain_words(self, messages: list[Message], definitions: list[Definition]) -> str:
        syntax = compile_tools(*self._tools[0], self._samples).syntax if self._tools else FORMATS["json"].syntax
        # A syntax with no name is the template's own, which writes calls although it does not offer the functions.
        if form := next((form for form in FORMATS.values() if form.syntax == syntax), None):
            messages = [_as_words(message, form) for message in messages]
        if definitions:
            system = messages[0].content if messages[0].role == "system" else None
            offer = "\n".join(["You can call these functions:", *map(_dump, definitions)])
            content = paragraphs(system or "", offer, f"To call one, reply with:\n{syntax.example}")
            messages = [Message(role="system", content=content), *messages[system is not None :]]
        return self._mended(messages)

    def _mended(self, messages: list[Message], **variables: Any) -> str:
        try:
            return self._with_system(messages, variables)
        except PlaygroundError:
            notes = []
            for repaired, note in repairs(messages):
                notes.append(note)
                try:
                    text = self._with_system(repaired, variables)
                except PlaygroundError:
                    continue
                self._warnings += notes
                return text
            raise

    def _with_system(self, messages: list[Message], variables: dict[str, Any]) -> str:
        turns, variables = list(map(self._samples.dialect.turn, messages)), self._variables | variables
        system = [message.content for message in messages if message.role == "system"]
        if not system:
            return self._template.render(turns, **variables)
        try:
            text = self._template.render(turns, **variables)
            if all(content.strip() in text for content in system):  # some templates drop it in silence
                return text
        except PlaygroundError:
            pass
        rest: list[Turn] = [turn for turn in turns if turn["role"] != "system"]
        if not rest or rest[0]["role"] != "user":
            rest.insert(0, {"role": "user", "content": ""})
        rest[0] = {**rest[0], "content": paragraphs(*system, rest[0]["content"])}
        text = self._template.render(rest, **variables)
        self._warnings.append("system: this model's template takes no system message, so it went into the user's turn.")
        return text


def _as_words(message: Message, form: Format) -> Message:
    calls = [form.write(str(call.get("name")), _dump(call.get("arguments"))) for call in message.tool_calls]
    content = ("Function result: " if message.role == "tool" else "") + "\n".join(
        filter(None, [message.content, *calls])
    )
    role = "user" if message.role == "tool" else message.role
    return message.model_copy(update={"role": role, "content": content, "tool_calls": [], "tool_call_id": ""})


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def mark_reply(text: str, opened: Thought | None, preset: Preset, samples: Samples) -> str:
    """In an assistant's text, only the markers of its thought and its calls stay control tokens.

    `opened` is the thought that it begins in.
    """
    control, vocabulary = control_tokens(samples.vocabulary), samples.vocabulary
    names = list(control.names_in(text))
    if not names:
        return text
    splitter = Splitter(samples.learned(learn_framing), 0, opened)
    split = splitter.split(text)
    closing_begun = overlap(text, split.thought.closing.lstrip()) if split.thought and split.phase == "thinking" else 0
    thought = range(split.thought_start, split.thought_end - closing_begun)
    said = splitter.parts(text, 0, whole=True)[1] if split.phase == "answering" else ""
    answer = range(split.answer_start, split.answer_start + len(said))

    of_calls: set[int] = set()
    for syntax in _syntaxes(preset, samples):
        markers = {name for each in strings_in(asdict(syntax)) for _, name in control.names_in(each)}
        markers -= set(map(vocabulary.label, vocabulary.end_ids))
        first = answer.start + _calls_start(said, syntax)
        of_calls |= {start for start, name in names if start >= first and name in markers}
    return with_marks(text, (at for at, _ in names if at in thought or (at in answer and at not in of_calls)))


def _syntaxes(preset: Preset, samples: Samples) -> Iterator[Syntax]:
    """Those in which the model may have written a call."""
    if isinstance(own := samples.learned(learn_syntax), Syntax):
        yield own
    for name in {part.tools.format for part in (preset, *preset.script) if part.tools}:
        yield from (form.syntax for key, form in FORMATS.items() if name in (key, "auto"))


def _calls_start(answer: str, syntax: Syntax) -> int:
    """Where it opens a call, or has begun to at its end."""
    openings = [SLOT.split(head)[0].strip() for head in syntax.heads]
    return min(answer.find(each) if each in answer else len(answer) - overlap(answer, each) for each in openings)

"""Reads what applies here of SillyTavern's system prompts and instruct templates."""

from __future__ import annotations

from typing import Any

from playground.errors import PresetError
from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.sillytavern import rules
from playground.preset.imported import Imported

NOT_USED = "SillyTavern's templates are not used. A chat takes the model's own template."


def is_system_prompt(data: dict[str, Any]) -> bool:
    """Whether it has a name, a text and little else."""
    return {"name", "content"} <= data.keys() <= {"name", "content", "post_history", "extensions"}


def read_system_prompt(data: dict[str, Any]) -> Imported:
    """The text as a chat's system message. Raises if it is blank."""
    builder = PresetBuilder(data)
    builder.put("name", builder.take("name", values.text))
    read_system(builder, data)
    if "system" not in builder.keys:
        raise PresetError("", "This is a SillyTavern system prompt with no text in it.")
    rules.report_macros(builder)
    return builder.finish("SillyTavern system prompt")


def read_system(builder: PresetBuilder, prompt: dict[str, Any]) -> None:
    """Read a system prompt's keys, from a file of its own or from a master export."""
    with builder.attempt("sysprompt"):
        builder.put_system(values.text(prompt.get("content") or ""), "sysprompt")
    if prompt.get("post_history"):
        builder.left_out("post_history: a preset has no text that follows the chat's last turn.")


def is_instruct(data: dict[str, Any]) -> bool:
    """Whether it has the markers of both sides' turns."""
    return {"input_sequence", "output_sequence"} <= data.keys()


def read_instruct(data: dict[str, Any]) -> Imported:
    """The stop sequence, and the system prompt that older templates have. Raises if there is neither."""
    builder = PresetBuilder(data)
    read_instruct_keys(builder, data)
    if not builder.keys:
        raise PresetError(
            "",
            "This is a SillyTavern instruct template with no stop sequence. It only marks a chat's turns, "
            "and a chat here takes the model's own template.",
        )
    builder.put("name", builder.take("name", values.text))
    rules.report_macros(builder)
    return builder.finish("SillyTavern instruct template")


def read_instruct_keys(builder: PresetBuilder, template: dict[str, Any]) -> None:
    """Read an instruct template's keys, from a file of its own or from a master export."""
    with builder.attempt("instruct"):
        lines = values.text(template.get("stop_sequence") or "").split("\n")
        builder.put("stop", [line for line in lines if line.strip()] or None, "stop_sequence")
        if "system" not in builder.keys:
            builder.put_system(values.text(template.get("system_prompt") or ""), "system_prompt")
    builder.left_out(f"instruct: {NOT_USED}")

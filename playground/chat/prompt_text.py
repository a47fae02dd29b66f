"""What a preset says to the model, before any template: its text, with the options and the schema that it shows.

A run and an exported request both take their prompt from here.
"""

import json

from playground.chat.history import paragraphs
from playground.preset.schema import Message, Preset, Steering


def own_prompt(preset: Preset) -> str:
    """The preset's `prompt`, or the user's turn that stands in for it."""
    return preset.history[-1].content if _asks_in_history(preset) else preset.prompt


def raw_memory(memory: str) -> str:
    """The memory as it stands before a raw prompt."""
    return f"{memory}\n\n" if memory[-1:].strip() else memory


def raw_prompt(preset: Preset, prompt: str) -> str:
    """All that follows the memory. A raw prompt ends where the answer begins, so what the preset shows goes first."""
    shown = paragraphs(_options(preset), _schemas(preset))
    return f"{shown}\n\n{prompt}" if shown else prompt


def chat_turns(preset: Preset, prompt: str, system: str, *, replaces_system: bool = False) -> list[Message]:
    """All of a chat before the reply. With `replaces_system`, the history's own system turns are left out."""
    turns = [turn for turn in preset.history if not (replaces_system and turn.role == "system")]
    asked, schemas = paragraphs(prompt, _options(preset)), _schemas(preset)
    if _asks_in_history(preset):
        turns[-1] = turns[-1].model_copy(update={"content": asked})
    # After a tool's result, it is the assistant's turn again.
    elif asked or not turns or (turns[-1].role == "assistant" and not preset.skip_empty_prompt):
        turns.append(Message(role="user", content=asked))
    if schemas and turns[-1].role == "user":
        turns[-1] = turns[-1].model_copy(update={"content": paragraphs(turns[-1].content, schemas)})
        schemas = ""
    added = paragraphs(preset.memory, schemas)
    if added and turns[0].role == "system" and not system:
        turns[0] = turns[0].model_copy(update={"content": paragraphs(turns[0].content, added)})
    else:
        system = paragraphs(system, added)
    return [Message(role="system", content=system), *turns] if system else turns


def _asks_in_history(preset: Preset) -> bool:
    last = preset.history[-1].role if preset.history else None
    return preset.prompt_format == "chat" and not preset.prompt and last == "user"


def _parts(preset: Preset) -> list[Steering]:
    return [preset, *(entry for entry in preset.script if entry.enabled)]


def _options(preset: Preset) -> str:
    selects = [part.select for part in _parts(preset) if part.select and part.select.enabled]
    return "\n".join("Options: " + ", ".join(map(str.strip, each.options)) for each in selects if each.list_in_prompt)


def _schemas(preset: Preset) -> str:
    parts = [part for part in _parts(preset) if part.json_schema is not None and preset.schema_in_prompt]
    return paragraphs(*dict.fromkeys(map(_schema_request, parts)))


def _schema_request(part: Steering) -> str:
    schema = {key: value for key, value in (part.json_schema or {}).items() if key not in ("$schema", "x-guidance")}
    request = "If you call no function, reply" if "tools" in part.constraints else "Reply"
    return f"{request} with JSON that fits this schema:\n{json.dumps(schema, ensure_ascii=False)}"

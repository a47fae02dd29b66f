"""The parts that several tools' requests share: the prompt, the constraint and the negative prompt."""

from __future__ import annotations

import json
import re
from typing import Any

from playground.chat.control_tokens import control_tokens
from playground.chat.history import with_call_ids
from playground.chat.prompt_text import chat_turns, own_prompt, raw_memory, raw_prompt
from playground.chat.turns import switches
from playground.formats.samplers import WHOLE_CONTEXT
from playground.formats.writing.report import ExportReport
from playground.preset.cells import columns, strings_in
from playground.preset.naming import quote
from playground.preset.schema import Message
from playground.steering.select import separator

GREEDY_CHOICE = "A server takes the best token at each step, and does not score each option as a whole."
OTHER_COMPILER = "The server compiles the schema itself, so white space and the keywords it supports can differ."
OTHER_DRY = "The breakers are cut into tokens in another way."
_LOCAL_DIFFERENCES = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty"), "There it counts the prompt's tokens too."),
    "dry_breakers": OTHER_DRY,
    "xtc_probability": "There it may also remove a line break or the end token.",
}
_SHOWN = ("schema_in_prompt", "select.list_in_prompt")  # the keys that add to the prompt


def prompt_keys(report: ExportReport, *, prefills: bool = True, thought: str = "") -> dict[str, Any]:
    """`prompt`, or `messages` for a chat, as the model is shown them here.

    `prefills` is whether the tool continues a last turn of the assistant, and `thought` its key for a turn's thought.
    """
    preset = report.preset
    report.exact("prompt_format", "system", "memory", "history", "prompt", *_SHOWN)
    if not thought and any(turn.reasoning for turn in preset.history):
        report.approximate("history", "The assistant's earlier thoughts are not sent.")
    if preset.prompt_format == "raw":
        report.exact("prefill")
        return {"prompt": raw_memory(preset.memory) + raw_prompt(preset, preset.prompt) + preset.prefill}
    turns, _ = with_call_ids(chat_turns(preset, own_prompt(preset), preset.system), short=False)
    if preset.prefill and prefills:
        report.approximate("prefill", "It is sent as a last turn of the assistant, for the server to continue.")
        turns.append(Message(role="assistant", content=preset.prefill))
    if turns[-1].role != "assistant" or not prefills:
        report.exact("skip_empty_prompt")
    else:
        report.approximate("skip_empty_prompt", "Some servers continue a last turn of the assistant all the same.")
    _mark_control_names(report)
    keys: dict[str, Any] = {"messages": [_turn(message, thought) for message in turns]}
    if prefills and turns[-1].role == "assistant":
        keys |= {"continue_final_message": bool(preset.prefill), "add_generation_prompt": not preset.prefill}
    return keys


def _mark_control_names(report: ExportReport) -> None:
    """In a chat they are plain text here, and a request has no way to say so."""
    if report.vocabulary is None:
        return
    preset, control = report.preset, control_tokens(report.vocabulary)
    history = [turn.model_dump() for turn in preset.history]
    texts = {"system": preset.system, "memory": preset.memory, "history": history, "prompt": own_prompt(preset)}
    for key, data in texts.items():
        if names := dict.fromkeys(name for text in strings_in(data) for _, name in control.names_in(text)):
            report.qualify(key, f"A server may read {', '.join(names)} as a control token. Here it is plain text.")


def no_prompt(report: ExportReport) -> None:
    """For a format that holds no prompt: say what the model is shown here beside the user's own text."""
    report.left_out("memory", "This format holds no prompt. Put the memory before yours.")
    for key in _SHOWN:
        report.left_out(key, f"This format holds no prompt. Add this to yours: {raw_prompt(report.preset, '').strip()}")


def route(report: ExportReport, raw: str) -> None:
    """Say where the request goes. `raw` is the tool's route for a prompt that is not a chat."""
    report.route = raw if report.preset.prompt_format == "raw" else "/v1/chat/completions"
    report.usage = f"Send this as the body of a POST to {report.route}."
    if names := columns(report.preset):
        report.usage += f" Put each row's text in the place of {', '.join(f'{{{{{name}}}}}' for name in names)}."


def thinking_keys(report: ExportReport, budget: str) -> dict[str, Any]:
    """A chat's template variables, and the limit on its thought under the key `budget`.

    The switch is written even when it is off, because a server lets most reasoning models think by default.
    """
    preset = report.preset
    if preset.prompt_format != "chat":
        return {}
    report.exact("thinking", "template_variables")
    if preset.constraints:
        report.approximate("thinking", "The constraint waits for the answer only if the server recognises the thought.")
    report.approximate("max_thinking_tokens", "It acts only if the server recognises the model's thought.")
    variables = switches(preset.thinking) | preset.template_variables
    return {"chat_template_kwargs": variables, budget: preset.max_thinking_tokens}


def max_tokens(report: ExportReport) -> int:
    """The length to ask for. Here a select writes its option whole, and a server may take a token for each byte."""
    length = report.preset.max_tokens
    report.exact("max_tokens")
    if length and report.acts("select") and length < (needed := max(len(each.encode()) for each in options(report))):
        report.approximate("max_tokens", f"It is raised to {needed:,}, so that no option is cut short.")
        return needed
    return length


def limits(report: ExportReport, length: str, stop: str, most_stops: int | None = None) -> dict[str, Any]:
    """`max_tokens` and `stop`, under the tool's names for them."""
    stops = report.preset.stop
    report.exact("stop")
    if most_stops and len(stops) > most_stops:
        lost = ", ".join(map(quote, stops[most_stops:]))
        report.approximate("stop", f"This format takes only {most_stops}, so these are left out: {lost}.")
    return {length: max_tokens(report), stop: stops[:most_stops]}


def local_sampling(report: ExportReport, names: dict[str, str], breakers: int) -> dict[str, Any]:
    """The samplers of llama.cpp's server, or of KoboldCpp, which is built on it. `breakers` is the most for DRY."""
    sampling = report.preset.sampling
    data = report.sampling(names, _LOCAL_DIFFERENCES) | windows(report, names["penalty_window"])
    report.exact("sampling.temperature_last")
    if len(sampling.dry_breakers) > breakers:
        report.qualify("sampling.dry_breakers", f"This format takes only the first {breakers}.")
    data["dry_sequence_breakers"] = sampling.dry_breakers[:breakers]
    return data | {"adaptive_target": sampling.adaptive_target or -1}


def windows(report: ExportReport, name: str) -> dict[str, int]:
    """`penalty_window` under `name`, and as DRY's, for a tool in which 0 turns the penalties off."""
    return dict.fromkeys((name, "dry_penalty_last_n"), report.preset.sampling.penalty_window or WHOLE_CONTEXT)


def tool_keys(report: ExportReport) -> dict[str, Any]:
    """`tools` and `tool_choice` in OpenAI's form. They are left out unless the preset is a chat."""
    tools = report.preset.tools
    if tools is None or not tools.enabled:
        return {}
    if report.preset.prompt_format != "chat":
        report.left_out("tools", "Servers take tools only with a chat. Set prompt_format to chat.")
        return {}
    report.approximate("tools", "The server describes the functions and writes the call in its model's own format.")
    report.exact("tools.parallel")
    named = {"type": "function", "function": {"name": tools.choice}}
    return {
        "tools": [{"type": "function", "function": definition} for definition in tools.definitions.values()],
        "tool_choice": tools.choice if tools.choice in ("auto", "required") else named,
        "parallel_tool_calls": tools.parallel,
    }


def options(report: ExportReport) -> list[str]:
    """The options of the select as whole outputs."""
    preset, select = report.preset, report.preset.select
    assert select is not None
    raw = raw_memory(preset.memory) + raw_prompt(preset, preset.prompt)
    before = (raw if preset.prompt_format == "raw" else "\n") + preset.prefill
    end, vocabulary = select.end, report.vocabulary
    if vocabulary is not None and vocabulary.special_id(end) in vocabulary.end_ids:
        end = ""  # a server writes the end token once an option is whole
    elif vocabulary is None and end.startswith("<"):
        report.qualify("select", "Its end is written as plain text. If it is a token, export with the model loaded.")
    spaced = select.separator == "auto" and before.endswith(" ")
    texts = [text.removeprefix(" ") if spaced and text.strip() else text for text in select.options]
    return list(dict.fromkeys(separator(select, before, text) + text + end for text in texts))


def gbnf(report: ExportReport) -> str | None:
    """The grammar or the select, in GBNF."""
    preset = report.preset
    if report.acts("select"):
        report.approximate("select", GREEDY_CHOICE)
        return "root ::= " + " | ".join(map(_literal, options(report)))
    if preset.grammar and re.search(r"(?m)^[ \t]*root\s*::=", preset.grammar):
        report.exact("grammar")
        return preset.grammar
    report.left_out("grammar", "It is in Lark, and this format takes GBNF.")
    report.left_out("regex", "This format takes a GBNF grammar, and no regex.")
    return None


def guidance_keys(report: ExportReport) -> dict[str, Any]:
    """For tools with one negative prompt, which stands in for the whole prompt."""
    preset = report.preset
    keys: dict[str, Any] = {}
    for name, rule in preset.named("negative_prompts"):
        if rule.scale == 1:
            continue
        if rule.model:
            report.left_out(name, "This format cannot run a second model.")
        elif keys:
            report.left_out(name, "This format takes one negative prompt.")
        elif rule.mode == "last_token":
            report.approximate(name, "It is written as an empty negative prompt, which not every backend acts on.")
            keys = {"negative_prompt": "", "guidance_scale": rule.scale}
        else:
            text = rule.text if rule.mode == "replace" else f"{rule.text} {own_prompt(preset)}".strip(" ")
            if preset.prompt_format == "raw":
                text = raw_memory(preset.memory) + raw_prompt(preset, text) + preset.prefill
            if rule.mode == "replace" and preset.prompt_format == "raw":
                report.exact(name)
            else:
                report.approximate(name, "It is written as one fixed text, which does not follow a change of prompt.")
            keys = {"negative_prompt": text, "guidance_scale": rule.scale}
    return keys


def _turn(message: Message, thought: str) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    for call in message.tool_calls:
        function = {"name": call.get("name"), "arguments": json.dumps(call.get("arguments", {}), ensure_ascii=False)}
        turn.setdefault("tool_calls", []).append({"id": call.get("id"), "type": "function", "function": function})
    optional = {"name": message.name, "tool_call_id": message.tool_call_id, thought: thought and message.reasoning}
    return turn | {key: value for key, value in optional.items() if value}


def _literal(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda sign: f"\\x{ord(sign[0]):02X}", text) + '"'

"""The parts that several tools' requests share: the prompt, the constraint and the negative prompt."""

from __future__ import annotations

import json
import re
from typing import Any

from playground.chat.turns import switches
from playground.formats.sampler_groups import WHOLE_CONTEXT
from playground.formats.writing.report import ExportReport
from playground.preset.naming import quote
from playground.preset.schema import Message
from playground.steering.select import separator

GREEDY_CHOICE = "A server picks among options one token at a time, and does not score each as a whole."
OTHER_COMPILER = "The server compiles the schema itself, so white space and the keywords it supports can differ."
COUNTS_PROMPT = "There it counts the prompt's tokens too."
OTHER_DRY = "The breakers are cut into tokens in another way."
OTHER_XTC = "There it may also remove a line break or the end token."
DYNAMIC_NAMES = {"dynamic_temperature": "dynatemp_range", "dynamic_exponent": "dynatemp_exponent"}


def prompt_keys(report: ExportReport, *, prefills: bool = True) -> dict[str, Any]:
    """`prompt`, or `messages` for a chat. `prefills` is whether the tool continues a last turn of the assistant."""
    preset = report.preset
    for key in ("system", "history", "prompt"):
        report.exact(key)
    if any(turn.reasoning for turn in preset.history):
        report.approximate("history", "The assistant's earlier thoughts are not sent.")
    if preset.prompt_format == "raw":
        report.exact("prefill")
        return {"prompt": preset.prompt + preset.prefill}
    turns = [Message(role="system", content=preset.system)] if preset.system else []
    turns += preset.history
    if preset.prompt or not preset.history or preset.history[-1].role == "assistant":
        turns.append(Message(role="user", content=preset.prompt))
    if preset.prefill and prefills:
        report.approximate("prefill", "It is sent as a last turn of the assistant, for the server to continue.")
        turns.append(Message(role="assistant", content=preset.prefill))
    return {"messages": [_turn(message) for message in turns]}


def route(report: ExportReport, raw: str) -> None:
    """Say where the request goes. `raw` is the tool's route for a prompt that is not a chat."""
    path = raw if report.preset.prompt_format == "raw" else "/v1/chat/completions"
    report.usage = f"Send this as the body of a POST to {path}."


def thinking_keys(report: ExportReport, budget: str) -> dict[str, Any]:
    """A chat's template variables, and the limit on its thought under the key `budget`.

    The switch is written even when it is off, because a server lets most reasoning models think by default.
    """
    preset = report.preset
    if preset.prompt_format != "chat":
        return {}
    report.exact("thinking")
    if preset.constraints:
        report.approximate("thinking", "The constraint waits for the answer only if the server recognises the thought.")
    report.exact("template_variables")
    report.approximate("max_thinking_tokens", "It acts only if the server recognises the model's thought.")
    variables = switches(preset.thinking) | preset.template_variables
    return {"chat_template_kwargs": variables, budget: preset.max_thinking_tokens}


def limits(report: ExportReport, length: str, stop: str, most_stops: int | None = None) -> dict[str, Any]:
    """`max_tokens` and `stop`, under the tool's names for them."""
    stops = report.preset.stop
    report.exact("max_tokens")
    report.exact("stop")
    if most_stops and len(stops) > most_stops:
        lost = ", ".join(map(quote, stops[most_stops:]))
        report.approximate("stop", f"This format takes only {most_stops}, so these are left out: {lost}.")
    return {length: report.preset.max_tokens, stop: stops[:most_stops]}


def dry_breakers(report: ExportReport, most: int) -> list[str]:
    """As many as the tool takes."""
    breakers = report.preset.sampling.dry_breakers
    if len(breakers) > most:
        report.qualify("sampling.dry_breakers", f"This format takes only the first {most}.")
    return breakers[:most]


def window(report: ExportReport) -> int:
    """`penalty_window` for a tool in which 0 turns the penalties off."""
    return report.preset.sampling.penalty_window or WHOLE_CONTEXT


def tool_keys(report: ExportReport) -> dict[str, Any]:
    """`tools` and `tool_choice` in OpenAI's form. They are left out unless the preset is a chat."""
    tools = report.preset.tools
    if tools is None or not tools.enabled:
        return {}
    if report.preset.prompt_format != "chat":
        report.left_out("tools", "Servers take tools only with a chat. Set prompt_format to chat.")
        return {}
    report.approximate("tools", "The server writes the call in its model's own format.")
    named = {"type": "function", "function": {"name": tools.choice}}
    return {
        "tools": [{"type": "function", "function": definition} for definition in tools.definitions.values()],
        "tool_choice": tools.choice if tools.choice in ("auto", "required") else named,
    }


def options(report: ExportReport) -> list[str]:
    """The options of the select as whole outputs."""
    preset, select = report.preset, report.preset.select
    assert select is not None
    if select.list_in_prompt:
        report.qualify("select", "The options are not added to the prompt.")
    before = (preset.prompt if preset.prompt_format == "raw" else "\n") + preset.prefill
    return list(dict.fromkeys(separator(select, before, text) + text + select.end for text in select.options))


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
            text = rule.text if rule.mode == "replace" else f"{rule.text} {preset.prompt}".strip(" ")
            if rule.mode == "replace" and preset.prompt_format == "raw":
                report.exact(name)
            else:
                report.approximate(name, "It is written as one fixed text, which does not follow a change of prompt.")
            keys = {"negative_prompt": text, "guidance_scale": rule.scale}
    return keys


def _turn(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        turn["tool_calls"] = [
            {
                "id": call.get("id", f"call_{place}"),
                "type": "function",
                "function": {"name": call.get("name"), "arguments": json.dumps(call.get("arguments", {}))},
            }
            for place, call in enumerate(message.tool_calls)
        ]
    return turn | ({"tool_call_id": message.tool_call_id} if message.tool_call_id else {})


def _literal(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda sign: f"\\x{ord(sign[0]):02X}", text) + '"'

"""Reads SillyTavern's chat-completion presets, and the lists of biases that it keeps apart from them."""

from __future__ import annotations

from typing import Any

from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.sillytavern import rules
from playground.preset.imported import Imported
from playground.preset.naming import quote

_EVERY_CHARACTER = "100001"  # the id under which SillyTavern keeps the order of prompts that it uses


def read_preset(builder: PresetBuilder) -> None:
    """The samplers, and as the system message the prompts that come before the chat."""
    builder.put("prompt_format", "chat")
    settings.read_sampling(builder)
    settings.read_length(builder, "openai_max_tokens")
    settings.read_seed(builder)
    with builder.attempt("prompts"):
        _read_prompts(builder)
    if builder.source.get("chat_completion_source") == "claude":  # no other source is sent it
        builder.put("prefill", builder.take("assistant_prefill", values.text), "assistant_prefill")
    if (effort := builder.take("reasoning_effort", values.text)) in ("low", "medium", "high"):
        builder.put("template_variables", {"reasoning_effort": effort}, "reasoning_effort")
    if builder.source.get("bias_preset_selected") not in (None, "", "Default (none)"):
        builder.left_out("bias_preset_selected: the biases are not in this file. Export them too, and import that.")
    rules.report_macros(builder)
    settings.report_unsupported(builder, name_others=False)
    builder.left_out("The choice of API and model, and the texts for SillyTavern's own buttons, have no use here.")


def read_biases(rows: list[Any]) -> Imported:
    """`{text, value}` rows, whose text is taken exactly as it is written."""
    builder = PresetBuilder()
    rules.read_biases(builder, "row", rows, verbatim=True)
    builder.ids_note = "The token ids are those of a chat API's tokenizer. On a local model they mean other words."
    return builder.finish("SillyTavern chat-completion biases")


def _read_prompts(builder: PresetBuilder) -> None:
    texts, lost, after_chat = [builder.take("main_prompt", values.text) or ""], [], False
    for prompt in _enabled_prompts(builder):
        after_chat |= prompt.get("identifier") == "chatHistory"
        if prompt.get("marker") or not (text := values.text(prompt.get("content") or "").strip()):
            continue
        if after_chat or prompt.get("injection_position") or prompt.get("role") not in (None, "system"):
            lost.append(quote(str(prompt.get("name"))))
        else:
            texts.append(text)
    builder.put_system("\n\n".join(filter(None, texts)), "prompts")
    if lost:
        builder.left_out(f"prompts {', '.join(lost)}: only the system prompts before the chat history are read.")


def _enabled_prompts(builder: PresetBuilder) -> list[dict[str, Any]]:
    prompts = list(map(values.mapping, builder.take("prompts", values.items) or []))
    orders = list(map(values.mapping, builder.take("prompt_order", values.items) or []))
    if not orders:
        return prompts
    order = next((each for each in orders if str(each.get("character_id")) == _EVERY_CHARACTER), orders[0])
    by_id = {str(prompt.get("identifier")): prompt for prompt in prompts}
    entries = map(values.mapping, values.items(order.get("order")))
    names = dict.fromkeys(str(entry.get("identifier")) for entry in entries if entry.get("enabled"))
    return [by_id.get(name, {"identifier": name}) for name in names]

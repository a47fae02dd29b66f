"""SillyTavern: text-completion presets, master exports and chat-completion bias exports."""

from __future__ import annotations

from typing import Any

from playground.preset.importers import koboldcpp, settings, values
from playground.preset.importers.draft import Draft
from playground.preset.importers.leftovers import report_leftovers
from playground.preset.importers.notes import Imported

_TEMPLATES = ("instruct", "context", "reasoning", "srw")
_ORDERS = ("samplers", "sampler_priority", "samplers_priorities")  # one for each backend


def is_preset(data: dict[str, Any]) -> bool:
    return "temp" in data and bool(data.keys() & {"top_k", "top_p", "rep_pen"})


def is_master(data: dict[str, Any]) -> bool:
    return any(isinstance(data.get(key), dict) for key in ("preset", "sysprompt", "instruct", "context"))


def read_preset(data: dict[str, Any]) -> Imported:
    draft = Draft(data)
    _read_settings(draft)
    return draft.finish("SillyTavern preset")


def read_master(data: dict[str, Any]) -> Imported:
    draft = Draft(data)
    system = draft.take("sysprompt", lambda prompt: values.text(values.mapping(prompt).get("content") or ""))
    if system:
        draft.put("system", system, "sysprompt")
        draft.put("prompt_format", "chat")
    for key in _TEMPLATES:
        if draft.unread.pop(key, None):
            draft.left_out(f"{key}: SillyTavern's templates are not used. A chat takes the model's own template.")
    nested = draft.take("preset", values.mapping)
    draft.unread |= nested or {}
    _read_settings(draft)
    return draft.finish("SillyTavern master export")


def read_chat_biases(rows: list[Any]) -> Imported:
    draft = Draft()
    _read_biases(draft, "row", rows, verbatim=True)
    draft.ids_note = "The token ids are those of a chat API's tokenizer. On a local model they mean other words."
    return draft.finish("SillyTavern chat-completion biases")


def read_marked_ban(draft: Draft, line: str) -> bool:
    """Reads a trimmed line that is `"a phrase"` or `[ids]`, and tells whether it was one."""
    if values.is_id_list(line):
        draft.ban_ids(values.token_ids(line))
    elif len(line) > 1 and line[0] == line[-1] == '"':
        draft.ban(line[1:-1], match="substring")
    else:
        return False
    return True


def _read_settings(draft: Draft) -> None:
    by_order = "temperature_last" not in draft.unread and "sampler_order" in draft.unread  # a preset for Kobold
    draft.put("name", draft.take("name", values.text))
    settings.read_sampling(draft)
    koboldcpp.read_order(draft, places_temperature=by_order)
    for key in _ORDERS:
        settings.report_order(draft, key, settings.stage_names(draft.take(key, values.texts) or []))
    settings.read_length(draft, "genamt")
    draft.drop("max_length")  # the context size
    settings.read_seed(draft)
    settings.read_ignore_eos(draft, "ban_eos_token", "ignore_eos_token", "use_default_badwordsids")
    settings.read_guidance(draft)
    draft.put("json_schema", draft.take("json_schema", values.mapping) or None)
    for key in ("grammar_string", "grammar"):
        draft.put("grammar", draft.take(key, values.text), key)
    _read_biases(draft, "logit_bias row", draft.take("logit_bias", values.items) or [], verbatim=False)
    lines = "\n".join(draft.take("banned_tokens", values.texts) or []).split("\n")
    draft.each("banned_tokens line", map(str.strip, lines), lambda line: _read_ban(draft, line))
    _report_macros(draft)
    report_leftovers(draft)


def _read_ban(draft: Draft, line: str) -> None:
    if line and not read_marked_ban(draft, line):
        draft.ban(line)
        draft.changed("banned_tokens: a line without quotes bans each of its tokens there, and the whole word here.")


def _read_biases(draft: Draft, place: str, rows: list[Any], *, verbatim: bool) -> None:
    latest: dict[str | tuple[int, ...], float] = {}  # there the last row for a token wins, and here rules add

    def read(row: object) -> None:
        fields = values.mapping(row)
        written = values.text("" if fields.get("text") is None else fields["text"])
        target = _target(written if verbatim else written.strip(), verbatim)
        if target:
            bias = values.number(fields.get("value"))
            latest.pop(target, None)
            latest[target] = bias

    draft.each(place, rows, read)
    for target, bias in latest.items():
        with draft.attempt(place):
            if bias and isinstance(target, str):
                draft.token_bias(target, bias)
            elif bias:
                draft.bias(ids=list(target), bias=bias)


def _target(written: str, verbatim: bool) -> str | tuple[int, ...]:
    if values.is_id_list(written.strip()):
        return tuple(values.token_ids(written))
    if verbatim or not written:
        return written
    if written[0] + written[-1] == "[]":
        raise values.Unreadable("its brackets hold no token ids")
    return written[1:-1] if written[0] + written[-1] == "{}" else f" {written}"


def _report_macros(draft: Draft) -> None:
    for key in ("system", "negative_prompts", "bans"):
        found = draft.keys.get(key, [])
        texts = [found] if isinstance(found, str) else [rule.text or "" for rule in found]
        if any("}}" in text.partition("{{")[2] for text in texts):
            draft.changed(f"{key}: {{{{macros}}}} are not filled in here, and stay as plain text.")

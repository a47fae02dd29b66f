"""The lists of biases and bans, and the macros, that several of SillyTavern's files share."""

from __future__ import annotations

from typing import Any

from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder


def read_rules(builder: PresetBuilder) -> None:
    """Read `logit_bias` and `banned_tokens`."""
    read_biases(builder, "logit_bias row", builder.take("logit_bias", values.items), verbatim=False)
    lines = "\n".join(builder.take("banned_tokens", values.texts) or []).split("\n")
    builder.each("banned_tokens line", map(str.strip, lines), lambda line: _read_ban(builder, line))


def read_quoted_or_id_ban(builder: PresetBuilder, line: str) -> bool:
    """Reads a trimmed line that is `"a phrase"` or `[ids]`, and tells whether it was one."""
    if values.is_id_list(line):
        builder.ban_ids(values.token_ids(line))
    elif len(line) > 1 and line[0] == line[-1] == '"':
        builder.ban(line[1:-1], match="substring")
    else:
        return False
    return True


def _read_ban(builder: PresetBuilder, line: str) -> None:
    if line and not read_quoted_or_id_ban(builder, line):
        builder.ban(line[1:-1] if line[0] + line[-1] == "{}" and line[1:2] != "{" else line)
        builder.changed("banned_tokens: a line without quotes bans each of its tokens there, and the whole word here.")


def read_biases(builder: PresetBuilder, place: str, rows: list[Any] | None, *, verbatim: bool) -> None:
    """`{text, value}` rows. Unless `verbatim`, a text gains a space before it, or loses the braces around it."""
    latest: dict[str | tuple[int, ...], float] = {}  # there the last row for a token wins, and here rules add

    def read(row: object) -> None:
        fields = values.mapping(row)
        written = values.text("" if fields.get("text") is None else fields["text"])
        if target := _target(written if verbatim else written.strip(), verbatim):
            bias = values.number(fields.get("value"))
            latest.pop(target, None)
            latest[target] = bias

    builder.each(place, rows, read)
    for target, bias in latest.items():
        with builder.attempt(place):
            builder.token_bias(target, bias)


def _target(written: str, verbatim: bool) -> str | tuple[int, ...]:
    if values.is_id_list(written.strip()):
        return tuple(values.token_ids(written))
    if verbatim or not written:
        return written
    if written[0] + written[-1] == "[]":
        raise values.Unreadable("its brackets contain no token ids")
    return written[1:-1] if written[0] + written[-1] == "{}" else f" {written}"


def report_macros(builder: PresetBuilder) -> None:
    """Note the texts that hold a macro such as `{{char}}`."""
    for key in ("system", "prefill", "stop", "negative_prompts", "bans"):
        found = builder.keys.get(key, [])
        texts = [found] if isinstance(found, str) else [getattr(each, "text", each) or "" for each in found]
        if any("}}" in text.partition("{{")[2] for text in texts):
            builder.changed(f"{key}: {{{{macros}}}} are not filled in here, and stay as plain text.")

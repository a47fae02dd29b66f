"""Which of a preset's rules another library's loop cannot run, as it shows only the next token's logits."""

from collections.abc import Iterator

from playground.preset.schema import Preset

_NO_REWIND = "a logits processor cannot take tokens back."


def needs_engine(preset: Preset) -> Iterator[tuple[str, str]]:
    """The place of each such rule, and the reason."""
    for name, negative in preset.named("negative_prompts"):
        if negative.scale != 1:
            yield name, "a negative prompt needs the model's logits for a second text, which a processor does not get."
    for name, ban in preset.named("bans"):
        if ban.text is None:
            yield name, f"a {'regex' if ban.regex else 'repeat'} ban is found once it is written, and {_NO_REWIND}"
    if "select" in preset.constraints and preset.select:
        if preset.select.method != "greedy":
            yield "select", f"{preset.select.method} weighs whole options, and only method: greedy goes token by token."
        elif preset.thinking:
            yield "thinking", "before a select the engine opens and closes the thought, and a processor feeds no text."
    elif preset.conditioning != "local" and (preset.constraints or preset.named("bans")):
        yield "conditioning", f"{preset.conditioning} weighs whole texts, and {_NO_REWIND}"
    if preset.named("script"):
        yield "script", "it feeds text between its parts, which a logits processor cannot."

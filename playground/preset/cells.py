"""The `{{column}}` that a row's cell fills: those that are still unfilled, and where the cells went."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from playground.preset.schema import PlainText, Preset

PLACEHOLDER = re.compile(r"\{\{ *+([^{}\s](?: *+[^{}\n ])*+) *+\}\}")
_BEYOND_PROSE = re.compile(r"""[^\w\s.,;:!?'"‘’“”()/&%-]|_""")  # every control token's name has such a character
_NAMED = 5  # placeholders in a warning
_TYPED = ("system", "user")


def strings_in(data: object) -> Iterator[str]:
    """Those among the values of nested lists and mappings."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | tuple | Mapping):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from strings_in(item)


def with_cells_plain(preset: Preset, unfilled: object, cells: Mapping[str, str]) -> Preset:
    """Records as `plain_text` each cell that could be taken for a control token or a placeholder.

    `preset` was made by putting the `cells` into the texts of the `unfilled` data.
    """
    risky = {name for name, cell in cells.items() if _BEYOND_PROSE.search(cell)}
    if not risky:
        return preset
    raw, found = set(_raw_texts(preset)), []

    def fill(place: re.Match[str]) -> str:
        return cells.get(place[1], place[0])

    for text in strings_in(unfilled):
        growth, places = 0, []
        for place in PLACEHOLDER.finditer(text):
            places += [(place.start() + growth, fill(place))] if place[1] in risky else []
            growth += len(fill(place)) - len(place[0])
        is_raw = bool(places) and PLACEHOLDER.sub(fill, text) in raw
        found += [PlainText(start=start, text=cell) for start, cell in places if is_raw or PLACEHOLDER.search(cell)]
    return preset.replace(plain_text=[*preset.plain_text, *dict.fromkeys(found)]) if found else preset


def plain_spans(preset: Preset, text: str) -> Iterator[tuple[int, int]]:
    """Where one of the preset's texts is `plain_text`."""
    held = (each for each in preset.plain_text if text.startswith(each.text, each.start))
    return ((each.start, each.start + len(each.text)) for each in held)


def unfilled_warnings(preset: Preset) -> list[str]:
    """Names the placeholders that no cell has filled. A grammar or a model's own reply may just have such braces."""
    texts = [preset.prompt, preset.system, *(turn.content for turn in preset.history if turn.role in _TYPED)]
    texts += [preset.prefill, *(entry.feed for _, entry in preset.named("script"))]
    for part in (preset, *(entry for _, entry in preset.named("script"))):
        texts += [rule.text or "" for key in ("biases", "bans", "negative_prompts") for _, rule in part.named(key)]
        texts += part.select.options if part.select and part.select.enabled else []
        texts += strings_in([part.json_schema, part.tools.functions if part.tools and part.tools.enabled else None])
    in_cells = {name for each in preset.plain_text for name in PLACEHOLDER.findall(each.text)}
    names = dict.fromkeys(name for text in texts for name in PLACEHOLDER.findall(text) if name not in in_cells)
    if not names:
        return []
    listed = ", ".join(f"{{{{{name[:60]}}}}}" for name in list(names)[:_NAMED])
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return [f"{listed}{more}: not filled in, so taken as typed. Put a value there, or run an experiment on rows."]


def _raw_texts(preset: Preset) -> Iterator[str]:
    """Those in which a control token's name is that token."""
    yield from (entry.feed for entry in preset.script)
    if preset.prompt_format == "raw":
        yield from (preset.prompt, preset.prefill)
        for part in (preset, *preset.script):
            yield from (rule.text for rule in part.negative_prompts)
            yield part.select.domain if part.select else ""

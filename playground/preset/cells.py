"""The `{{column}}` that a row's cell fills: filling it, where the cells went, and those that are still unfilled."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from playground.errors import PresetError
from playground.preset.base import suggest
from playground.preset.json_schemas import ModelSchema
from playground.preset.limits import check_size
from playground.preset.schema import PlainText, Preset

PLACEHOLDER = re.compile(r"\{\{ *+([^{}\s](?: *+[^{}\n ])*+) *+\}\}")
_BEYOND_PROSE = re.compile(r"""[^\w\s.,;:!?'"‘’“”()/&%-]|_""")  # every control token's name has such a character
_NAMED = 5  # placeholders in a warning
_TYPED = ("system", "user")
TEXT_KEYS = {"prompt", "prefill", "system", "memory", "regex", "grammar", "text", "feed"}
TEXT_KEYS |= {"after", "end", "domain", "separator"}
_JSON_KEYS = {"options", "functions", "json_schema", "history", "biases", "bans", "stop", "ids", "sequence"}


def strings_in(data: object) -> Iterator[str]:
    """Those among the values of nested lists and mappings."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | tuple | Mapping):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from strings_in(item)


def placeholders(data: object) -> Iterator[str]:
    """Their names, in order, with repeats."""
    if isinstance(data, str):
        yield from PLACEHOLDER.findall(data)
    elif isinstance(data, list | Mapping) and not isinstance(data, ModelSchema):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from placeholders(item)


def filled(preset: Preset, cells: Mapping[str, Any]) -> Preset:
    """The work of `Preset.fill`."""
    if not isinstance(cells, Mapping):
        raise PresetError("row", 'it is not a mapping of columns to cells. Give one such as {"ticket": "..."}.')
    for name in columns(preset):
        if name not in cells:
            hint = suggest(name, list(map(str, cells))) if cells else "The row is empty."
            raise PresetError("row", f"the preset uses {{{{{name[:60]}}}}}, and the row has no such column. {hint}")
    data = given_data(preset)
    texts = cell_texts(data, cells)
    return with_cells_plain(Preset.from_dict(fill_in(data, cells)), data, texts)


def columns(preset: Preset) -> list[str]:
    """Those that a row must have to fill it, in order."""
    return list(dict.fromkeys(placeholders(_switched_on(given_data(preset)))))


def cell_texts(data: object, cells: Mapping[str, Any]) -> dict[str, str]:
    """The cells that the data uses. Their size is checked before filling, since one can be put in many places."""
    uses = Counter(name for name in placeholders(data) if name in cells)
    texts = {name: as_text(cells[name]) for name in uses}
    check_size(sum(count * len(texts[name]) for name, count in uses.items()))
    return texts


def given_data(preset: Preset) -> dict[str, Any]:
    """The keys that it sets, as data to fill."""
    return with_classes(preset.model_dump(mode="json", exclude_unset=True), preset)


def with_classes(data: dict[str, Any], preset: Preset) -> dict[str, Any]:
    """A preset's data with its pydantic classes put back, so that their validators still judge each reply."""
    for own, part in zip([data, *data.get("script", ())], [preset, *preset.script], strict=True):
        if isinstance(part.json_schema, ModelSchema):
            own["json_schema"] = part.json_schema
    return data


def fill_in(data: Any, cells: Mapping[str, Any] | None, key: str = "") -> Any:
    """A copy of the data under `key`, with the cells in it. A placeholder that is a whole value may become a list."""
    if isinstance(data, Mapping) and not isinstance(data, ModelSchema):
        return {name: fill_in(value, cells, name) for name, value in data.items()}
    if cells is None:
        return data
    if isinstance(data, list):  # a list in the place of one item takes the place of that item
        pairs = ((item, fill_in(item, cells, key)) for item in data)
        spread = (new if isinstance(old, str) and isinstance(new, list) else [new] for old, new in pairs)
        return [item for items in spread for item in items]
    if not isinstance(data, str):
        return data
    if (whole := PLACEHOLDER.fullmatch(data)) and whole[1] in cells and key not in TEXT_KEYS:
        cell = cells[whole[1]]
        if key in _JSON_KEYS and isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
            with contextlib.suppress(ValueError, RecursionError):  # CSV has no other way to hold a list
                return json.loads(cell)
        return cell
    return PLACEHOLDER.sub(lambda place: as_text(cells.get(place[1], place[0])), data)


def as_text(cell: object) -> str:
    """A cell as it stands inside a text: a string unchanged, and anything else as JSON."""
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)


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
    texts += [preset.memory, preset.prefill, *(entry.feed for _, entry in preset.named("script"))]
    for part in (preset, *(entry for _, entry in preset.named("script"))):
        rules = (getattr(part, key) for key in ("biases", "bans", "negative_prompts"))
        texts += [rule.text for each in rules for rule in each if "{{" in (rule.text or "") and rule.enabled]
        texts += part.select.options if part.select and part.select.enabled else []
        texts += strings_in([part.json_schema, part.tools.functions if part.tools and part.tools.enabled else None])
    in_cells = {name for each in preset.plain_text for name in PLACEHOLDER.findall(each.text)}
    names = dict.fromkeys(name for text in texts for name in PLACEHOLDER.findall(text) if name not in in_cells)
    if not names:
        return []
    listed = ", ".join(f"{{{{{name[:60]}}}}}" for name in list(names)[:_NAMED])
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return [f"{listed}{more}: not filled in, so taken as typed. Put a value there, or run an experiment on rows."]


def _switched_on(data: Any) -> Any:
    if isinstance(data, dict) and not isinstance(data, ModelSchema):
        return None if data.get("enabled") is False else list(map(_switched_on, data.values()))
    return list(map(_switched_on, data)) if isinstance(data, list) else data


def _raw_texts(preset: Preset) -> Iterator[str]:
    """Those in which a control token's name is that token."""
    yield from (entry.feed for entry in preset.script)
    if preset.prompt_format == "raw":
        yield from (preset.memory, preset.prompt, preset.prefill)
        for part in (preset, *preset.script):
            yield from (rule.text for rule in part.negative_prompts)
            yield part.select.domain if part.select else ""

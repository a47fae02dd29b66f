"""A prefill or a raw prompt that ends inside a JSON value, which the schema's grammar then goes on with."""

from __future__ import annotations

from backends import Vocabulary
from playground.engine.compiling.segment import Segment
from playground.engine.compiling.thought import ReplyShape
from playground.steering.context import Context
from playground.steering.grammar import Grammar
from playground.steering.json_schema.rules import in_any_layout
from playground.steering.json_values import open_values

_TRIED = 4  # open objects and arrays, from the innermost, beside the outermost


def begun_at(segment: Segment, start: Context, shape: ReplyShape) -> list[int]:
    """The offsets at which a value for the schema may have been begun. A script's feeds are never part of a value."""
    if not segment.schema_place or segment.entry is not None or len(start.text) != shape.given:
        return []
    reply = max(shape.splitter.start, shape.splitter.split(start.text).answer_start) if shape.is_turn else 0
    found = open_values(start.text, reply)
    return found[:1] + found[1:][-_TRIED:]


def begun_json(
    segment: Segment, start: Context, vocabulary: Vocabulary, shape: ReplyShape
) -> tuple[Grammar, int] | None:
    """The grammar after such a beginning, and the beginning's offset. It keeps our layout if the text has that."""
    for offset in begun_at(segment, start, shape):
        assert segment.source is not None and segment.settings.json_schema is not None
        text, healed = start.text[offset:].encode(), start.healed
        given = vocabulary.encode(text[: max(0, len(text) - len(healed))].decode(errors="ignore"))
        rewritten = start.tokens + vocabulary.encode(healed.decode(errors="ignore"))
        for source in (segment.source, None):
            source = source or in_any_layout(segment.schema_place, segment.settings.json_schema)
            earlier = healed[: max(0, len(healed) - len(text))]
            grammar = Grammar(segment.schema_place, source, vocabulary, len(start.tokens), earlier, given=given)
            if grammar.accepts(rewritten):
                return grammar, offset
    return None

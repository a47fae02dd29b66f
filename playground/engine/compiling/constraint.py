"""A segment's grammar, set up at the place in the run where it begins."""

from functools import cached_property

import numpy as np

from backends import Tokens, Vocabulary
from playground.chat.markers import space_after
from playground.engine.compiling.segment import Segment
from playground.engine.compiling.thought import ReplyShape
from playground.steering.context import Context
from playground.steering.distribution import Ids
from playground.steering.grammar import Grammar
from playground.steering.json_schema.rules import in_any_layout
from playground.steering.json_schema.spellings import PlainNumbers
from playground.steering.json_values import open_values
from playground.steering.tools.cursor import Bookmarks
from playground.steering.tools.grammar import ToolGrammar
from playground.steering.tools.reader import Reading, read_reply

_LONGEST_OPENING = 64  # tokens
_TRIED = 4  # open objects and arrays, from the innermost, beside the outermost


class Constraint:
    """A grammar that begins at `start`, and that can read its own text if it is one of tool calls.

    At the start of a reply it also lets the model open a thought. The answer after that thought gets a new one.
    Tools beside a schema are two grammars, either of which may be followed. llguidance could not join them, because its
    lexer never goes back, and a call can begin as JSON does.
    """

    def __init__(self, segment: Segment, start: Context, vocabulary: Vocabulary, shape: ReplyShape) -> None:
        self.field, self._vocabulary = segment.constraint, vocabulary
        self.first_token, self.first_char = len(start.tokens), len(start.text)
        self._syntax, self._functions = segment.syntax, segment.tools.definitions if segment.tools else {}
        self._may_speak = bool(segment.tools and segment.tools.choice == "auto")
        self._is_free = self._may_speak and segment.settings.json_schema is None
        self._opened = bool(self._syntax and self._syntax.opening and start.text.endswith(self._syntax.opening))
        split, framing = shape.split(start.text), shape.splitter.framing
        is_first = len(start.text) == shape.splitter.start and not start.healed
        closed = split.thought if split.phase == "closed" and len(start.text) > shape.given else None
        may_open = is_first and shape.may_think and not shape.is_closed
        openings = {text for each in framing.thoughts for text in (each.opening, each.opening.lstrip())}
        self._openings = sorted(text.encode() for text in openings if may_open)
        gap = space_after(start.text, closed.gap) if closed else ""
        before: str | None = gap + framing.lead if closed or (may_open and shape.is_turn) else ""
        self._grammars: list[Grammar] = []
        self._bookmarks: Bookmarks = {}
        self._json_start: int | None = None
        self._healed = b""  # that the first tokens must write again, where the grammar does not see to that
        if (tools := segment.tools) and (syntax := self._syntax):
            space = syntax.space_after_thought if closed or shape.is_closed else syntax.space
            space = space_after(start.text, space) if closed or (is_first and shape.is_turn) else ""
            space = space if tools.format == "auto" else gap
            calls = ToolGrammar(tools, syntax, vocabulary)
            source = calls.source(opened=self._opened, space=space, gap=gap, words=not segment.schema_place)
            self._grammars.append(Grammar(self.field, source, vocabulary, self.first_token, start.healed))
            before = gap + syntax.lead
            if self._opened:
                before = syntax.lead[len(syntax.opening) :] if syntax.lead else None
        if segment.source is None or before is None:
            return
        if begun := _begun_json(segment, start, vocabulary, shape):
            answer, self._json_start = begun
            self._healed = start.healed
        else:
            field = segment.schema_place or self.field
            answer = Grammar(field, segment.source, vocabulary, self.first_token, start.healed, before)
            self._json_start = self.first_char + len(before) if segment.schema_place else None
        self._grammars.append(answer)

    @property
    def reads_calls(self) -> bool:
        return self._syntax is not None

    @cached_property
    def plain_numbers(self) -> PlainNumbers:
        """Only for a JSON Schema or tools."""
        return PlainNumbers(self._grammars, self._vocabulary)

    def accepts(self, tokens: Tokens) -> bool:
        """Whether the tokens are the beginning of something that is allowed."""
        return bool(self._opening(tokens)) or any(grammar.accepts(tokens) for grammar in self._grammars)

    def allowed(self, tokens: Tokens) -> Ids:
        opening = self._opening(tokens)
        masks = [grammar.allowed(tokens) for grammar in self._followed(tokens, check=bool(opening))]
        ids = (
            masks[0]
            if len(masks) == 1 and not opening
            else np.unique(np.concatenate([np.array(opening, dtype=np.int64), *masks]))
        )
        written = tokens[self.first_token : self.first_token + len(self._healed)]
        if rest := self._healed[len(self._vocabulary.decode(written)) :]:
            plain = self._vocabulary.plain_ids
            shorter = [plain[rest[:end]] for end in range(1, len(rest)) if rest[:end] in plain]
            return np.intersect1d(ids, np.array([*self._vocabulary.starting_with(rest), *shorter], dtype=np.int64))
        return ids

    def forced(self, tokens: Tokens) -> Tokens:
        """The tokens that must come next."""
        followed = [] if self._opening(tokens) else self._followed(tokens)
        return followed[0].forced(tokens) if len(followed) == 1 else ()

    def satisfied(self, tokens: Tokens) -> bool:
        return any(grammar.satisfied(tokens) for grammar in self._followed(tokens))

    def finished(self, tokens: Tokens) -> bool:
        """Satisfied, with nothing more that could follow."""
        followed = [] if self._opening(tokens) else self._followed(tokens)
        return bool(followed) and all(grammar.finished(tokens) for grammar in followed)

    def json_start(self, tokens: Tokens) -> int | None:
        """Where in the run's text the value of a JSON Schema begins. None unless the tokens write one, and no call."""
        if len(self._grammars) > 1:
            written = tokens[:-1] if tokens[-1] in self._vocabulary.end_ids else tokens
            return None if self._grammars[0].accepts(written) else self._json_start
        return self._json_start

    def read(self, text: str) -> Reading | None:
        """The tool calls in the run's text, if the constraint is tools."""
        if self._syntax is None:
            return None
        return read_reply(
            text[self.first_char :], self._syntax, self._functions, opened=self._opened, bookmarks=self._bookmarks
        )

    def label(self, before: Context, after: Context) -> str | None:
        """The part of a tool call that the token between two contexts writes."""
        reading = self.read(after.text + ("?" if after.undecoded else ""))
        return reading.label(len(before.text) - self.first_char) if reading else None

    def is_in_call(self, text: str, offset: int) -> bool:
        """Whether a character of the run's text belongs to a tool call, and not to words."""
        reading = self.read(text)
        if reading is None:
            return False
        return not self._may_speak or offset - self.first_char not in reading.prose

    def free_until(self, context: Context) -> int | None:
        """The end of the words that open a reply, after any of which it could also go on otherwise, or end.

        None if there are none, as under any constraint but tools that leave the model free to answer in words.
        """
        reading = self.read(context.text) if self._is_free and not self._opening(context.tokens) else None
        return self.first_char + reading.settled if reading and reading.settled > reading.prose.start else None

    def completed_by_end(self, text: str) -> bool:
        """Whether an end token here meets the constraint, rather than ending an answer in prose."""
        reading = self.read(text)
        return reading is None or bool(reading.calls) or self._json_start is not None

    def _followed(self, tokens: Tokens, *, check: bool = False) -> list[Grammar]:
        """The grammars that the tokens keep to. A lone one is taken on trust, unless `check` is set."""
        return [each for each in self._grammars if (len(self._grammars) == 1 and not check) or each.accepts(tokens)]

    def _opening(self, tokens: Tokens) -> list[int]:
        """The tokens that go on with a thought's opening."""
        if not self._openings or len(tokens) - self.first_token > _LONGEST_OPENING:
            return []
        written = self._vocabulary.decode(tokens[self.first_token :])
        rests = [each[len(written) :].decode(errors="ignore") for each in self._openings if each.startswith(written)]
        return [token for rest in rests for token in self._vocabulary.encode(rest, special=True)[:1]]


def begun_at(segment: Segment, start: Context, shape: ReplyShape) -> list[int]:
    """The offsets at which a prefill or a raw prompt may have begun a value for the schema. A feed never does."""
    if not segment.schema_place or segment.entry is not None or len(start.text) != shape.given:
        return []
    reply = max(shape.splitter.start, shape.splitter.split(start.text).answer_start) if shape.is_turn else 0
    found = open_values(start.text, reply)
    return found[:1] + found[1:][-_TRIED:]


def _begun_json(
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

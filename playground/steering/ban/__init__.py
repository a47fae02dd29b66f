"""All the bans of a run, as one matcher. They match text, not tokens: phrases, regexes and repeated runs of words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from backends import Vocabulary
from playground.chat.framing import Framing
from playground.chat.splitter import Splitter
from playground.preset.rules import Ban
from playground.steering.ban.mask import Mask
from playground.steering.ban.match import AnswerMatcher, BothWays, Given, Match, Matcher, Matchers
from playground.steering.ban.phrases import PhraseMatcher, Phrases
from playground.steering.ban.regexes import RegexBan
from playground.steering.ban.repeats import RepeatMatcher
from playground.steering.bookmarks import Bookmarks
from playground.steering.context import Context
from playground.steering.layers import Layers
from playground.steering.markup import escapes, markdown, no_edits
from playground.steering.moves import Moves
from playground.steering.stage import Apply, Setup, StepState


@dataclass(frozen=True, slots=True)
class Scan:
    """The state of every matcher after some text."""

    matchers: tuple[BothWays[Any], ...]  # as written and with escapes decoded. That of the phrases comes first
    after: int  # the text up to here was given, not generated: a match must end past it
    unspaced: tuple[PhraseMatcher, ...] = ()  # each looks for one phrase at one place: see `Bans.without_space`

    def advance(self, text: str) -> Scan:
        """The scan of `text`, which begins with the text so far."""
        if not self.matchers:
            return self
        unspaced = tuple(matcher.advance(text) for matcher in self.unspaced if matcher.is_open)
        return Scan(tuple(matcher.advance(text) for matcher in self.matchers), self.after, unspaced)

    def matches(self, *, at_end: bool) -> list[Match]:
        """What the latest piece of text made certain, earliest first. The end of the text is a word boundary."""
        found = (
            match
            for each in self.matchers + self.unspaced
            for match in (*each.matches, *(each.waiting if at_end else ()))
        )
        return sorted(match for match in found if match.end > self.after)

    def reach(self, length: int) -> int:
        """The earliest offset at which a match that is not yet certain could begin."""
        return min((matcher.reach for matcher in self.matchers + self.unspaced), default=length)


NO_SCAN = Scan((), 0)


class Bans:
    """A list of bans, compiled for a vocabulary. A `Match` names its ban by its place in `names`."""

    def __init__(self, rules: Sequence[tuple[str, Ban]], vocabulary: Vocabulary, base: Bans | None = None) -> None:
        """`rules` come after those of `base`, whose work is shared."""
        own = list(enumerate((rule for _, rule in rules), len(base.names) if base else 0))
        self.names: list[str] = (base.names if base else []) + [name for name, _ in rules]
        self.rules: list[Ban] = (base.rules if base else []) + [rule for _, rule in rules]
        # None for a hard ban
        self.penalties: list[float | None] = (base.penalties if base else []) + [rule.penalty for _, rule in rules]
        self._vocabulary = vocabulary
        # By the markup that they spare. A repeat ban spares none.
        self._patterns: dict[frozenset[str], list[RegexBan | int]] = {}
        self._patterns |= {spared: list(bans) for spared, bans in base._patterns.items()} if base else {}
        for index, rule in own:
            if rule.regex:
                ban = RegexBan(index, self.names[index], rule.regex)
                self._patterns.setdefault(ban.spared, []).append(ban)
            elif rule.repeat:
                self._patterns.setdefault(frozenset(), []).append(index)
        backslashed = (index for index, rule in own if "\\" in (rule.text or "") or r"\\" in (rule.regex or ""))
        self._backslashed: frozenset[int] = frozenset(backslashed) | (base._backslashed if base else frozenset())
        self._phrases: Phrases = Phrases((each for each in own if each[1].text), base._phrases if base else None)
        self._mask = Mask(self._phrases, self.names, self.penalties, vocabulary)
        self.bookmarks = Bookmarks[Scan]()  # for resumed runs

    def start(self, context: Context, splitter: Splitter | None = None) -> Scan:
        """The scan of a context, none of whose text counts as generated. `splitter` finds the answer in its reply."""
        reply = context.reply_char
        splitter = splitter or Splitter(Framing(), reply, Framing().open_in(context.text[:reply]))
        given = Given(context.text, reply, splitter.start, splitter.framing, splitter.opened)
        matchers: list[BothWays[Any]] = []
        if self._phrases.roots:
            matchers.append(BothWays.start(escapes, self._phrases.matcher, given))
        for decodes in (True, False):
            if groups := [spared for spared in self._patterns if ("\\" not in spared) == decodes]:
                build = partial(self._pattern_matcher, groups)
                matchers.append(BothWays.start(escapes if decodes else no_edits, build, given))
        return Scan(tuple(matchers), len(context.text)).advance(context.text)

    def decoding(self, scan: Scan, *, certain: bool) -> Scan:
        r"""Where it is `certain` that escapes will be decoded, `\nice` holds no "nice".

        A ban with a backslash in it is about escapes, and still sees them.
        """
        rules = self._backslashed if certain else None
        if not scan.matchers or scan.matchers[0].as_written is rules:
            return scan
        return replace(scan, matchers=tuple(replace(matcher, as_written=rules) for matcher in scan.matchers))

    def without_space(self, scan: Scan, rules: Iterable[int], length: int) -> Scan:
        """Lets these rules' phrases begin at the end of the text, although no word could.

        A model whose word has just been taken back often writes it again with no space before it: `city ofParis`.
        """
        roots = [Phrases([(rule, self.rules[rule])]).roots for rule in rules if self.rules[rule].text is not None]
        return replace(scan, unspaced=(*scan.unspaced, *(PhraseMatcher.only_at(each, length) for each in roots)))

    def unspaced_endings(self, scan: Scan) -> list[int]:
        """The tokens that would complete a hard ban's phrase that `without_space` has let begin."""
        found = (pair for matcher in scan.unspaced for pair in self._mask.completing(matcher))
        return sorted({token for rule, token in found if self.penalties[rule] is None})

    def masked_favourite(self, layers: Layers) -> set[int]:
        """The bans that the mask held against a step's best token, if that token begins with a space."""
        for before, layer in pairwise(layers.layers):
            if layer.moves and layer.moves.names is self.names:
                best = before.distribution.leaders().ids[0]
                spaced = self._vocabulary.pieces[best][:1].isspace()
                return set(layer.moves.rules[layer.moves.ids == best].tolist() if spaced else ())
        return set()

    def is_phrase(self, rule: int) -> bool:
        return self.rules[rule].text is not None

    def mask(self, layers: Layers, context: Context, scan: Scan, *, whole_words: bool = False) -> None:
        """Rules out, or penalises, each token that would complete a phrase.

        With `whole_words` it spares a token after which the word could still grow into another one.
        """
        if scan.matchers and self._phrases.roots:
            layers.move("bans", self._mask.moves(scan.matchers[0], context, whole_words=whole_words))

    def _pattern_matcher(self, groups: list[frozenset[str]], given: Given) -> Matcher:
        matchers: list[Matcher] = []
        for spared in groups:
            bans = self._patterns[spared]
            anchored = {ban: ban.unanchored for ban in bans if isinstance(ban, RegexBan) and ban.unanchored}
            if others := [ban for ban in bans if ban not in anchored]:
                matchers.append(self._rendered(spared, others, given))
            if anchored:
                earlier = self._rendered(spared, list(anchored.values()), given)
                matchers.append(AnswerMatcher.start(partial(self._rendered, spared, list(anchored)), earlier, given))
        return Matchers(tuple(matchers))

    def _rendered(self, spared: frozenset[str], bans: Sequence[RegexBan | int], given: Given) -> Matcher:
        """Finds these regex and repeat bans with Markdown's marks, and without them."""

        def start(ban: RegexBan | int, given: Given) -> Matcher:
            if isinstance(ban, RegexBan):
                return ban.start(len(given.text))
            return RepeatMatcher(ban, self.rules[ban].repeat or 0, given.reply)

        return BothWays.start(markdown(spared), lambda each: Matchers(tuple(start(ban, each) for ban in bans)), given)


@dataclass
class Exclusions:
    """What rewinding has learned about the tokens after one prefix, each with the name of the rule that it ran into."""

    avoided: dict[int, str] = field(default_factory=dict)  # began a match, and is out while anything else is left
    restored: set[int] = field(default_factory=set)  # was avoided, but nothing else worked out
    dead: dict[int, str] = field(default_factory=dict)  # leads to no clean text at all
    penalties: dict[tuple[str, int], float] = field(default_factory=dict)  # of soft bans, by rule and token
    taken_back: set[int] = field(default_factory=set)  # the bans whose phrase began here, after a space

    def apply(self, layers: Layers) -> None:
        """If that would leave no token, the avoided ones are restored instead."""
        count = len(layers.layers)
        self._move(layers)
        if self.avoided and layers.current.empty:
            del layers.layers[count:]
            self.restored.update(self.avoided)
            self.avoided.clear()
            self._move(layers)

    def listed(self) -> list[tuple[int, str]]:
        """Each token that is ruled out or pays a penalty, with its rule."""
        return [*(self.dead | self.avoided).items(), *((token, rule) for rule, token in self.penalties)]

    def _move(self, layers: Layers) -> None:
        amounts = self.penalties | {(rule, token): np.inf for token, rule in (self.dead | self.avoided).items()}
        if amounts:
            names, rules = np.unique([rule for rule, _ in amounts], return_inverse=True)
            ids = np.array([token for _, token in amounts])
            moves = Moves(names.tolist(), rules, ids, -np.array(list(amounts.values()), dtype=np.float32))
            layers.move("bans", moves, after_rewinds=True)


@dataclass
class BanState:
    """The bans at one step."""

    scan: Scan = NO_SCAN
    exclusions: Exclusions | None = None  # what rewinds have learned about this place
    last_resort: bool = False  # the stages left no token, and are being asked again


def masked_bans(setup: Setup) -> Apply | None:
    """The stage of `ban_strategy: mask`."""
    bans = setup.compiled(Bans, "bans")

    def apply(layers: Layers, step: StepState) -> None:
        state = step.of(BanState)
        bans.mask(layers, step.context, state.scan, whole_words=state.last_resort)

    return apply if setup.settings.ban_strategy == "mask" else None


def rewound_tokens(setup: Setup) -> Apply:
    """The stage that keeps a draw away from the tokens that were taken back at this place."""

    def apply(layers: Layers, step: StepState) -> None:
        if exclusions := step.of(BanState).exclusions:
            exclusions.apply(layers)

    return apply

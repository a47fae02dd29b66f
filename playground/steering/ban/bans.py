"""All the bans of a run, as one matcher."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

from backends import Vocabulary
from playground.preset.patterns import within_step_timeout
from playground.preset.rules import Ban
from playground.steering.ban.mask import Mask
from playground.steering.ban.match import Match, Matcher
from playground.steering.ban.phrases import PhraseMatcher, Phrases
from playground.steering.ban.regexes import RegexBan
from playground.steering.ban.repeats import RepeatMatcher
from playground.steering.context import Context
from playground.steering.layers import Layers

if TYPE_CHECKING:
    from playground.steering.stage import Apply, Setup

_SLACK = 1000  # characters of prompt read beyond the longest phrase, for wildcards and runs of white space


@dataclass(frozen=True, slots=True)
class Scan:
    """The state of every matcher after some text."""

    matchers: tuple[Matcher, ...]
    after: int  # the text up to here was given, not generated: a match must end past it
    unspaced: tuple[PhraseMatcher, ...] = ()  # each looks for one phrase at one place: see `Bans.without_space`

    def advance(self, text: str) -> Scan:
        """The scan of `text`, which begins with the text so far."""
        if not self.matchers:
            return self
        unspaced = tuple(matcher.advance(text) for matcher in self.unspaced if matcher.partials or matcher.waiting)
        matchers = within_step_timeout("bans", self.matchers) if len(self.matchers) > 1 else self.matchers
        return Scan(tuple(matcher.advance(text) for matcher in matchers), self.after, unspaced)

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
        self._regexes: list[RegexBan] = [*(base._regexes if base else ())]
        self._regexes += (RegexBan(index, self.names[index], rule.regex) for index, rule in own if rule.regex)
        self._repeats: list[tuple[int, int]] = [*(base._repeats if base else ())]
        self._repeats += ((index, rule.repeat) for index, rule in own if rule.repeat)
        self._phrases: Phrases = Phrases((each for each in own if each[1].text), base._phrases if base else None)
        self._mask = Mask(self._phrases, self.names, self.penalties, vocabulary)

    def start(self, context: Context) -> Scan:
        """The scan of a context, none of whose text counts as generated."""
        given = len(context.text)
        matchers: list[Matcher] = []
        if self._phrases.roots:
            matchers.append(PhraseMatcher(self._phrases.roots, max(0, given - self._phrases.longest - _SLACK)))
        matchers += (ban.start(given) for ban in self._regexes)
        matchers += (RepeatMatcher(index, size, context.reply_char) for index, size in self._repeats)
        return Scan(tuple(matchers), given).advance(context.text)

    def without_space(self, scan: Scan, rules: Iterable[int], length: int) -> Scan:
        """Lets these rules' phrases begin at the end of the text, although no word could.

        A model whose word has just been taken back often writes it again with no space before it: `city ofParis`.
        """
        roots = [Phrases([(rule, self.rules[rule])]).roots for rule in rules if self.rules[rule].text is not None]
        return replace(scan, unspaced=(*scan.unspaced, *(PhraseMatcher.only_at(each, length) for each in roots)))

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
        if scan.matchers and isinstance(scan.matchers[0], PhraseMatcher):
            layers.move("bans", self._mask.moves(scan.matchers[0], context, whole_words=whole_words))


def masked_bans(setup: Setup) -> Apply | None:
    """The stage of `ban_strategy: mask`."""
    if setup.settings.ban_strategy != "mask":
        return None
    bans = setup.compiled(Bans, "bans")
    return lambda layers, step: bans.mask(layers, step.context, step.scan, whole_words=step.last_resort)

"""Select: options as a tree of tokens, and the five ways to score them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import regex

from backends import Tokens, Vocabulary
from backends.protocol import shared_length
from playground.preset.rules import Select
from playground.steering.words import UNSPACED

_TAIL = 12  # prompt tokens cut again with each option; a merge reaches no further back
_OPENS = regex.compile(
    rf"""(?:\A|[\s(\[{{<“‘«„¿¡/$#@>_{UNSPACED}\u3000-\u303f\uff00-\uff65]|(?<!\S)["'`*]+|(?<=[:(\[{{=,])["']|\w[-—])\Z"""
)
_ATTACHES = regex.compile(rf"""[\s.,;:!?)\]}}%”’{UNSPACED}]""")


@dataclass(frozen=True)
class Option:
    """An option, cut into the tokens that would follow the text before it."""

    text: str  # as it was given
    written: str  # with its separator and end
    tokens: Tokens  # from the first place where any option departs from the prompt's own tokens
    own_tokens: int  # how many of them overlap `text`


@dataclass(eq=False)
class Branch:
    """A token of the tree. `logprob` is the sum from the root, once the model has been asked."""

    token: int = -1
    parent: Branch | None = None
    children: dict[int, Branch] = field(default_factory=dict)
    options: list[Option] = field(default_factory=list)  # those that end here
    logprob: float | None = None
    first_below: str | None = None  # of the longer options, in the order of text; it breaks ties

    def path(self) -> list[Branch]:
        """From the root's child to this branch."""
        branches = []
        branch = self
        while branch.parent is not None:
            branches.append(branch)
            branch = branch.parent
        return branches[::-1]

    @property
    def tokens(self) -> Tokens:
        return tuple(branch.token for branch in self.path())


def separator(select: Select, before: str, option: str) -> str:
    """What goes between the text `before` and an option."""
    if select.separator != "auto":
        return select.separator
    return "" if _OPENS.search(before[-8:]) or _ATTACHES.match(option) else " "


def cut_options(select: Select, before: str, own: Tokens, vocabulary: Vocabulary) -> tuple[int, list[Option]]:
    """The distinct options, and how many of `own`, the latest tokens of the text `before`, they take back."""
    tail = _recuttable_tail(own, vocabulary)
    lead = vocabulary.decode(tail).decode()
    end_token = vocabulary.special_id(select.end)
    ends = (end_token,) if end_token in vocabulary.end_ids and end_token is not None else ()
    end = "" if ends else select.end

    drafts = []
    for text in dict.fromkeys(select.options):
        doubled = select.separator == "auto" and before.endswith(" ") and text.strip()
        body = separator(select, before, text) + (text.removeprefix(" ") if doubled else text)
        drafts.append((text, body, vocabulary.encode(lead + body + end) + ends))
    kept = min(shared_length(tail, tokens[:-1]) for _, _, tokens in drafts)

    options = []
    for text, body, tokens in drafts:
        stop = len((lead + body).encode())
        start = stop - len((text.lstrip(" ") or text).encode())
        offsets = accumulate((len(vocabulary.pieces[token]) for token in tokens), initial=0)
        own_tokens = sum(first < stop and last > start for first, last in pairwise(offsets))
        options.append(Option(text, body + end, tokens[kept:], max(1, own_tokens)))
    return len(tail) - kept, options


def grow_tree(options: Iterable[Option]) -> tuple[Branch, dict[Option, Branch]]:
    """The root, and each option's last branch. The order of the options makes no difference."""
    root, leaves = Branch(logprob=0.0), {}
    for option in sorted(options, key=lambda option: (option.tokens, option.text)):
        branch = root
        for token in option.tokens:
            branch.first_below = option.text if branch.first_below is None else min(branch.first_below, option.text)
            branch = branch.children.setdefault(token, Branch(token, branch))
        branch.options.append(option)
        leaves[option] = branch
    return root, leaves


class Beam:
    """Walks the tree a token at a time, keeping the best `width` paths. Stopping at an option is a path too."""

    def __init__(self, root: Branch, width: int) -> None:
        self.open = [root]  # their children need log-probabilities before the next `step`
        self.expanded: set[Branch] = set()
        self._stopped: list[tuple[float, bool, Branch]] = []
        self._width = width

    @property
    def finished(self) -> list[Branch]:
        return [branch for _, _, branch in self._stopped]

    def step(self) -> None:
        paths = self._stopped
        for branch in self.open:
            self.expanded.add(branch)
            paths += [(child.logprob or 0.0, not child.children, child) for child in branch.children.values()]
            if branch.options:
                paths.append((_remainder(branch, branch.children.values()), True, branch))
        paths.sort(key=lambda path: (-path[0], path[2].options[0].text if path[1] else path[2].first_below))
        del paths[self._width :]
        self._stopped = [path for path in paths if path[1]]
        self.open = [branch for _, stopped, branch in paths if not stopped]


def exclusive_logprob(leaf: Branch, expanded: set[Branch] | None = None) -> float:
    """An option's log-probability, less what goes on to longer options, as far as a search has `expanded` them."""
    rivals, todo = [], list(leaf.children.values())
    while todo:
        branch = todo.pop()
        if branch.options or (expanded is not None and branch not in expanded):
            rivals.append(branch)
        else:
            todo += branch.children.values()
    return _remainder(leaf, rivals)


def _remainder(branch: Branch, taken: Iterable[Branch]) -> float:
    total = branch.logprob or 0.0
    if total == -math.inf:
        return total
    share = sum(math.exp((other.logprob or 0.0) - total) for other in taken)
    return total + math.log1p(-share) if share < 1 else -math.inf


def _recuttable_tail(own: Tokens, vocabulary: Vocabulary) -> Tokens:
    """The latest tokens that are plain, whole characters, and cut the same way when they stand alone."""
    for start in range(max(0, len(own) - _TAIL), len(own)):
        tail = own[start:]
        if vocabulary.encode(vocabulary.decode(tail).decode(errors="ignore")) == tail:
            return tail
    return ()

"""A model's tokens as exact bytes, and the ways to cut text into them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TypeVar, cast

from backends.chat_template import ChatTemplate
from backends.errors import PlaygroundError

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A model's tokens as bytes, with its tokenizer and chat template. It is the same for every runtime."""

    pieces: Sequence[bytes]  # by id; empty for padding, which is never drawn
    tokenize: Callable[[str, bool], Sequence[int]]  # (text, parse special tokens); adds no BOS
    end_ids: tuple[int, ...]  # the usual one first
    special_ids: frozenset[int] = frozenset()
    bos_id: int | None = None
    adds_bos: bool = False  # the model expects BOS before a raw prompt
    chat_adds_bos: bool = False  # ... and before a chat whose template does not write it
    chat_template: ChatTemplate | None = None
    suppressed_ids: tuple[int, ...] = ()  # the model's makers say that these must never be written

    def __len__(self) -> int:
        return len(self.pieces)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens>"

    @cached_property
    def padding_ids(self) -> list[int]:
        return [token for token, piece in enumerate(self.pieces) if not piece and token not in self.end_ids]

    @cached_property
    def plain_ids(self) -> dict[bytes, int]:
        """The id of each piece that is not special. Of equal pieces the last wins: byte fallbacks come early."""
        return {piece: token for token, piece in enumerate(self.pieces) if piece and token not in self.special_ids}

    @property
    def start_id(self) -> int:
        """What the model saw before the first word of a document."""
        if self.bos_id is not None:
            return self.bos_id
        if not self.end_ids:
            raise PlaygroundError("prompt: this model has no beginning-of-text token. Give it a longer prompt.")
        return self.end_ids[0]

    def decode(self, tokens: Iterable[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, tokens))

    def label(self, token: int) -> str:
        r"""A token as people read it. Part of a character shows as bytes: `\xf0\x9f`."""
        return self.pieces[token].decode(errors="backslashreplace")

    def special_id(self, text: str) -> int | None:
        piece = text.encode()
        return next((token for token in sorted(self.special_ids) if self.pieces[token] == piece), None)

    def starting_with(self, prefix: bytes) -> list[int]:
        """The plain tokens whose bytes begin with `prefix`."""
        order, piece = self._sorted_ids, self.pieces.__getitem__
        first = bisect_left(order, prefix, key=piece)
        return order[first : bisect_left(order, prefix + b"\xff\xff", key=piece)]

    def encode(self, text: str, *, special: bool = False) -> tuple[int, ...]:
        """Tokens that spell exactly `text` in the middle of a document: no BOS and no dummy space."""
        wanted = text.encode()
        tokens = tuple(self.tokenize(text, special)) if text else ()
        if self._spells(tokens, wanted, special):
            return tokens
        # SentencePiece puts a space before the first word. Let a character that merges with nothing take it.
        for guard in ("\n", "\x01"):
            skipped = len(self.tokenize(guard, False))
            guarded = tuple(self.tokenize(guard + text, special))[skipped:]
            if self._spells(guarded, wanted, special):
                return guarded
        return self._longest_pieces(wanted) or tokens

    def encode_prompt(self, text: str, *, chat: bool = False) -> tuple[int, ...]:
        """Tokens that start a document, as the model's own tokenizer cuts them, with at most one BOS added."""
        tokens = tuple(self.tokenize(text, True)) if text else ()
        wants_bos = self.chat_adds_bos if chat else self.adds_bos
        if wants_bos and self.bos_id is not None and tokens[:1] != (self.bos_id,):
            return (self.bos_id, *tokens)
        return tokens or (self.start_id,)

    @cached_property
    def _sorted_ids(self) -> list[int]:
        plain = (token for token, piece in enumerate(self.pieces) if piece and token not in self.special_ids)
        return sorted(plain, key=self.pieces.__getitem__)

    def _spells(self, tokens: Sequence[int], wanted: bytes, special: bool) -> bool:
        return self.decode(tokens) == wanted and (special or self.special_ids.isdisjoint(tokens))

    def _longest_pieces(self, wanted: bytes) -> tuple[int, ...]:
        """The last resort, for tokenizers that rewrite text. Empty if the pieces cannot spell it."""
        tokens: list[int] = []
        start = 0
        while start < len(wanted):
            ends = range(min(len(wanted), start + 64), start, -1)
            end = next((end for end in ends if wanted[start:end] in self.plain_ids), 0)
            if not end:
                return ()
            tokens.append(self.plain_ids[wanted[start:end]])
            start = end
        return tuple(tokens)


def per_vocabulary(build: Callable[[Vocabulary], _T]) -> Callable[[Vocabulary], _T]:
    """Keeps the result in the vocabulary. A cache outside it would keep its tokenizer alive, and so a GGUF model."""
    key = f"{build.__module__}.{build.__qualname__}"

    @wraps(build)
    def cached(vocabulary: Vocabulary) -> _T:
        kept = vars(vocabulary)
        return cast(_T, kept[key] if key in kept else kept.setdefault(key, build(vocabulary)))

    return cached

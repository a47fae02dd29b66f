"""A tiny exact backend, whose logits are a plain function of the tokens so far.

model = TableModel([" red", " blue"], constant({" red": 1, " blue": 0}))  # the same odds at every step
model = TableModel([" cat", *BYTES], writes("I saw a cat.", "I saw a dog."))  # likes these texts, the first best
model = TableModel(table=noise(seed=3), chat_template=CHATML, specials=CHATML_TOKENS)  # random but repeatable
"""

import re
import zlib

import numpy as np

from backends import Reply, Vocabulary
from backends.chat_template import ChatTemplate
from backends.vocabulary import per_vocabulary

END = "<end>"
BYTES = [bytes([byte]) for byte in range(256)]
ASCII = ["\n", *map(chr, range(32, 127))]
CHATML_TOKENS = ["<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}"
)


def noise(seed=0, spread=2.0, memory=None):
    """Random logits that depend on the last `memory` tokens, or on all of them."""

    def table(model, tokens):
        key = zlib.crc32(repr(tokens[-memory:] if memory else tokens).encode())
        return np.random.default_rng([seed, key]).normal(0, spread, model.size)

    return table


def constant(logits, rest=-np.inf):
    """The same logits after any tokens, by piece."""
    return lambda model, tokens: model.row(logits, rest)


def writes(*texts, rest=-30.0):
    """Goes on with the first of `texts` (prompt included) that the tokens begin, in the longest pieces, then ends.

    Each later text is 3 logits less liked. Off all of them, the model prefers to end.
    """

    def table(model, tokens):
        so_far = model.vocabulary.decode(tokens).removeprefix(model.vocabulary.pieces[model.vocabulary.start_id])
        row = np.full(model.size, rest)
        row[model.vocabulary.end_ids[0]] = rest + 5
        for rank, text in enumerate(texts):
            wanted = text.encode() + model.vocabulary.pieces[model.vocabulary.end_ids[0]]
            if wanted.startswith(so_far):
                for token, piece in beginnings(model.vocabulary, wanted[len(so_far) :]):
                    row[token] = max(row[token], -3.0 * rank - 1 / len(piece))
        return row

    return table


def beginnings(vocabulary, text):
    """The id and the piece of each token that these bytes begin with."""
    return [(token, piece) for token, piece in _by_first_byte(vocabulary).get(text[:1], ()) if text.startswith(piece)]


@per_vocabulary
def _by_first_byte(vocabulary):
    tokens = {}
    for token, piece in enumerate(vocabulary.pieces):
        if piece:
            tokens.setdefault(piece[:1], []).append((token, piece))
    return tokens


class TableModel:
    """Ids go to `pieces`, then `ends`, `specials` and `bos`, then `padding`. Text is cut into the longest pieces.

    `table(model, tokens)` gives the next logits. The cache is ideal: within a run each prefix is evaluated once.
    """

    name = "table"
    tolerance = 1e-6
    environment = {"backend": "table"}
    warnings = ()

    def __init__(
        self,
        pieces=BYTES,
        table=None,
        *,
        ends=(END,),
        specials=(),
        bos=None,
        padding=0,
        chat_template=None,
        context_size=4096,
    ):
        plain = list(dict.fromkeys(map(_bytes, pieces)))
        marked = list(dict.fromkeys(map(_bytes, [*ends, *specials, *filter(None, [bos])])))
        self._plain = {piece: token for token, piece in enumerate(plain)}
        self._marked = {piece: token for token, piece in enumerate(marked, len(plain))}
        self._ids = self._marked | self._plain
        self._cutters = [_longest_first(plain), _longest_first(plain + marked)]
        self.vocabulary = Vocabulary(
            pieces=plain + marked + [b""] * padding,
            tokenize=self._tokenize,
            end_ids=tuple(self._marked[_bytes(end)] for end in ends),
            special_ids=frozenset(self._marked.values()),
            bos_id=self._marked[_bytes(bos)] if bos else None,
            adds_bos=bool(bos),
            chat_template=ChatTemplate(chat_template) if chat_template else None,
        )
        self.size = len(self.vocabulary)
        self.table = table or noise()
        self.context_size = context_size
        self.evaluated = 0  # over all runs
        self.calls = []  # the queries of each call to `logits`, in the latest run
        self.closed = False
        self._cache = {}

    def id(self, piece):
        return self._ids[_bytes(piece)]

    def ids(self, *pieces):
        return [self.id(piece) for piece in pieces]

    def row(self, logits, rest=-np.inf):
        row = np.full(self.size, float(rest))
        row[self.ids(*logits)] = list(logits.values())
        return row

    def next_logits(self, tokens):
        row = np.array(self.table(self, tuple(tokens)), dtype=np.float32)
        row.flags.writeable = False
        return row

    def logprobs(self, tokens):
        """The oracle: in float64, uncounted, with padding ruled out."""
        row = self.next_logits(tokens).astype(np.float64)
        row[self.vocabulary.padding_ids] = -np.inf
        return row - np.logaddexp.reduce(row)

    def begin(self, plan):
        self.calls = []
        if not plan.resume:
            self._cache = {}
        return sum(map(self._evaluate, plan.prompts))

    def logits(self, queries):
        self.calls.append(list(queries))
        replies = []
        for query in queries:
            length = len(query.tokens)
            assert 1 <= query.rows <= length <= self.context_size, f"{query.rows} rows of {length} tokens"
            rows = [self.next_logits(query.tokens[:end]) for end in range(length - query.rows + 1, length + 1)]
            replies.append(Reply(rows, self._evaluate(query.tokens)))
        return replies

    def close(self):
        self.closed = True

    def _evaluate(self, tokens):
        node, count = self._cache, 0
        for token in tokens:
            count += token not in node
            node = node.setdefault(token, {})
        self.evaluated += count
        return count

    def _tokenize(self, text, special):
        known = self._plain | self._marked if special else self._plain
        return [known[piece] for piece in self._cutters[special].findall(text.encode())]


def _bytes(piece):
    return piece.encode() if isinstance(piece, str) else piece


def _longest_first(pieces):
    """Bytes that no piece spells are skipped."""
    return re.compile(b"|".join(map(re.escape, sorted(pieces, key=len, reverse=True))))

"""A plug-in backend with no cache, written against the public protocol alone. `letters:7` has the weights of seed 7."""

import numpy as np

from backends import Reply, Vocabulary


def load(name, options):
    return Letters(name, options)


class Letters:
    tolerance = 1e-6
    environment = {"backend": "letters"}
    warnings = ()

    def __init__(self, name, options):
        self.name = f"letters:{name}"
        self.context_size = options.context_size or 1024
        self.vocabulary = Vocabulary(
            pieces=[*(bytes([byte]) for byte in range(256)), b"</s>"],
            tokenize=lambda text, special: list(text.encode()),
            end_ids=(256,),
            special_ids=frozenset([256]),
        )
        self._weights = np.random.default_rng(int(name)).normal(size=(257, 257)).astype(np.float32)

    def begin(self, plan):
        return 0

    def logits(self, queries):
        rows = {query: list(self.forward(query.tokens)[-query.rows :]) for query in queries}
        unpaid = {query: len(query.tokens) for query in queries}
        return [Reply(rows[query], unpaid.pop(query, 0)) for query in queries]

    def forward(self, tokens):
        return np.cumsum(self._weights[list(tokens)], axis=0) % 4

    def close(self):
        pass

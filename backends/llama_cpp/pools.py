"""How large a context's pool of cells may be.

That matters for LongRoPE. llama.cpp takes the long factors when the pool is larger than the model's original context,
however short the texts in it are. So short texts get a pool that stays under a threshold, and long ones a pool over it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from backends.on_disk.gguf_header import GgufHeader

_PADDING = 256  # llama.cpp rounds a pool up to a multiple of this
_NO_LIMIT = 1 << 31
_LOWEST_THRESHOLD = 8192


@dataclass(frozen=True)
class PoolSizes:
    fewest: int = 2048
    most: int = _NO_LIMIT

    def above(self, cells: int) -> list[int]:
        """The sizes that a full pool may grow to, the best first: twice as large, and then ever smaller steps."""
        steps = min(cells, self.most - cells) // _PADDING
        return [cells + (steps >> halvings) * _PADDING for halvings in range(steps.bit_length())]


@dataclass(frozen=True)
class Pools:
    """`long` is for texts over `original_context` tokens, if the model treats those differently."""

    usual: PoolSizes = PoolSizes()
    long: PoolSizes | None = None
    original_context: int = 0
    overrides: dict[str, int] = field(default_factory=dict)  # for the header, to move llama.cpp's threshold

    @classmethod
    def of(cls, header: GgufHeader, context_size: int) -> Pools:
        if not any(name.endswith("rope_factors_long.weight") for name in header.tensor_sizes):
            return cls()
        key = "rope.scaling.original_context_length"
        original = header.number(key) or header.number("context_length")
        if context_size <= original:
            return cls(overrides={f"{header.architecture}.{key}": _NO_LIMIT})
        # The pool for one long text is this large anyway, so the short ones may have everything below it.
        fewest_long = max(_LOWEST_THRESHOLD, _power_of_two(original + 2 * _PADDING))
        threshold = fewest_long - _PADDING
        overrides = {f"{header.architecture}.{key}": threshold}
        return cls(PoolSizes(most=threshold), PoolSizes(fewest=fewest_long), original, overrides)


def _power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()

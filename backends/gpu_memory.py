"""How much of a GPU a model's weights may take. Both runtimes leave the same margin."""

_GIB = 1 << 30


def room_for_weights(free: int) -> int:
    """In bytes. The rest is for the cache and for a forward pass: a tenth, and at least 1 GiB."""
    return max(0, free - max(_GIB, free // 10))

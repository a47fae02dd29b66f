"""The one exception that users meet. It lives here because `backends` may not import `playground`."""


class PlaygroundError(Exception):
    """Something the user can mend. The message names the field, the cause and the remedy."""


class NoMemoryError(PlaygroundError):
    """A runtime could not allocate the weights, a cache or a forward pass."""


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, short enough to quote in a message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__

"""The `logit-playground` command."""

import io
import os
import sys
from collections.abc import Sequence

from playground.cli.arguments import parse_arguments
from playground.cli.terminal import say
from playground.errors import PlaygroundError

_USER_ERROR, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    That is 1 if a check has failed, 2 after a mistake that the user can mend, and 130 after Ctrl-C.
    """
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        arguments = parse_arguments(list(sys.argv[1:] if argv is None else argv))
        status = int(arguments.run(arguments) or 0)
        return _INTERRUPTED if arguments.cancel.is_set() else status
    except PlaygroundError as error:
        say(f"error: {error}")
        return _USER_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0

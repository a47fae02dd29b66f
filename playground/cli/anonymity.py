"""Takes the user's name and home folder out of a text that is meant for a bug report."""

from __future__ import annotations

import getpass
import os
import re
from contextlib import suppress
from pathlib import PurePath

_SEPARATOR = r"[/\\]+"  # a repr doubles backslashes
# Also another account's, Windows' as WSL mounts it, and one that a message has cut short.
_ANY_HOME = rf"(?:\b[A-Z]:|/mnt/[a-z])?{_SEPARATOR}(?:home|Users){_SEPARATOR}[^/\\\s'\":,;)]+"
_TELLING = 5  # letters; a shorter name is also a part of many words, so it is only taken out where it stands alone


def anonymous(text: str) -> str:
    """With `~` for the home folder, and `USER` for the name."""
    home = os.path.expanduser("~")
    names = {PurePath(home).name}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.add(getpass.getuser())
    for folder in sorted({home, os.path.realpath(home)}, key=len, reverse=True):
        if PurePath(folder).name:
            pattern = _SEPARATOR.join(map(re.escape, re.split(_SEPARATOR, folder.rstrip("/\\"))))
            text = re.sub(rf"{pattern}(?![\w-])", "~", text, flags=re.IGNORECASE)
    for name in sorted(names - {"", "~"}, key=len, reverse=True):
        pattern = re.escape(name) if len(name) >= _TELLING else rf"(?<![^\W\d_]){re.escape(name)}(?![^\W\d_])"
        text = re.sub(pattern, "USER", text, flags=re.IGNORECASE)
    return re.sub(_ANY_HOME, "~", text)

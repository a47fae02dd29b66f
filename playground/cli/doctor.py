"""The doctor: whether the runtimes fit this machine, and whether a model works on it."""

import getpass
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import PurePath

from backends.installing.diagnosis import Finding, diagnose
from playground.cli import terminal
from playground.cli.commands import Arguments, options_of
from playground.cli.model_check import examine_apart
from playground.errors import PlaygroundError
from playground.version import VERSION

_SUBJECT_WIDTH = 12
_SEPARATOR = r"[/\\]+"  # a repr doubles backslashes
# Also another account's, Windows' as WSL mounts it, and one that a message has cut short.
_ANY_HOME = rf"(?:\b[A-Z]:|/mnt/[a-z])?{_SEPARATOR}(?:home|Users){_SEPARATOR}[^/\\\s'\":,;)]+"
_TELLING = 5  # letters; a shorter name is also a part of many words, so it is only taken out where it stands alone


def run_doctor(arguments: Arguments) -> int:
    """Print the hardware, what each runtime will use, and what would fix a mismatch. Returns the exit status."""
    is_report = arguments.check is not None
    hide: Callable[[str], str] = anonymous if is_report else str
    try:
        options = options_of(arguments, arguments.check or "")
    except PlaygroundError as error:
        raise PlaygroundError(hide(str(error))) from None
    if options and not is_report:
        raise PlaygroundError(f"{', '.join(options)}: a model's options need --check MODEL.")
    findings: list[Finding] = []

    def tell(found: Finding) -> None:
        findings.append(each := Finding(**{key: value and hide(value) for key, value in asdict(found).items()}))
        if not arguments.json:
            print(terminal.harmless(f"{each.subject:{_SUBJECT_WIDTH}}  {each.found}"), flush=True)

    for finding in [Finding("version", f"Logit Playground {VERSION}")] * is_report + diagnose():
        tell(finding)
    status = 0
    for line in examine_apart(arguments.check, options) if is_report else ():
        status = max(status, line.status)
        if line.subject:
            tell(Finding(line.subject, line.found))
        else:
            print(terminal.harmless(hide(line.found)), file=sys.stderr, flush=True)

    if arguments.json:
        print(terminal.as_json([asdict(finding) for finding in findings]))
        return status
    for finding in findings:
        if finding.advice:
            print(terminal.harmless(f"\n{finding.advice}" + (f"\n  {finding.command}" if finding.command else "")))
    if is_report:
        print(f"\nThe model {'did not pass' if status else 'passed'} the check.")
    elif not any(finding.advice for finding in findings):
        print("\nThe runtimes fit this machine.")
    return status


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

"""Turns the bytes of a user's file into text, and says when its encoding had to be guessed."""

import codecs
import re
from dataclasses import dataclass

from playground.errors import PlaygroundError

_CERTAIN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")  # the last three are known by their byte-order mark
# Each further candidate makes the guess for a short list worse, so other encodings have to be asked for.
_GUESSED = ("cp1252", "cp1251", "cp932", "gb18030", "cp949", "utf-16-le", "utf-16-be")
ENCODINGS = {  # the common ones, as messages and the page name them; any of Python's codecs can be asked for
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "cp1253": "Windows-1253",
    "cp1254": "Windows-1254",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "cp1257": "Windows-1257",
    "cp874": "Windows-874",
    "cp932": "Shift-JIS",
    "euc_jp": "EUC-JP",
    "gb18030": "GBK",
    "cp950": "Big5",
    "cp949": "EUC-KR",
    "koi8-r": "KOI8-R",
    "mac-roman": "Mac Roman",
    "utf-16-le": "UTF-16 LE",
    "utf-16-be": "UTF-16 BE",
}
_EXAMPLE = re.compile(r"\w{0,15}[^\x00-\x7f].{0,25}", re.ASCII)


@dataclass(frozen=True)
class Decoded:
    """A file's text, with \\n line ends. `note` is for the user if the encoding was guessed, and otherwise empty."""

    text: str
    note: str = ""


def decode(content: bytes, encoding: str | None = None, name: str = "") -> Decoded:
    """The text of the file `name`. Raises `PlaygroundError` if it is binary, or not valid in its encoding.

    `encoding` replaces the guess for a file that is not Unicode. It does not apply to one that is, so that a single
    `--encoding` suits a command that reads both kinds.
    """
    check_encoding(encoding)
    detected = _detect(content)
    if encoding is not None and detected not in _CERTAIN:
        return Decoded(decode_as(content, encoding))
    text = decode_as(content, detected or "utf-8")  # chardet names none for a list that starts as a bitmap does: BMW
    example = _EXAMPLE.search(text)
    if detected not in _GUESSED or not example:  # plain ASCII cannot have been garbled
        return Decoded(text)
    reason = "has no byte-order mark" if detected.startswith("utf") else "is not Unicode"
    return Decoded(
        text,
        f"{name or 'The file'} {reason}, so it was read as {ENCODINGS[detected]} ({detected}). "
        f"If {example[0]!r} looks wrong, give its encoding or save it as UTF-8.",
    )


def guessed_encoding(content: bytes) -> str | None:
    """The key of `ENCODINGS` that `decode` would assume, or None if it would not have to guess."""
    detected = _detect(content)
    return detected if detected in _GUESSED else None


def decode_as(content: bytes, encoding: str) -> str:
    """Text with \\n line ends and no byte-order mark, from exactly this encoding."""
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        if b"\0" in content and not encoding.lower().startswith(("utf-16", "utf-32")):
            raise _binary() from None
        line = content[: getattr(error, "start", 0)].count(b"\n") + 1
        raise PlaygroundError(f"line {line}: this is not valid {encoding} text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise _binary()
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def check_encoding(encoding: str | None) -> None:
    """Raises `PlaygroundError` unless it is None or a name that Python has for a text encoding."""
    try:
        if encoding is not None:
            "a".encode(codecs.lookup(encoding).name)  # refuses codecs such as base64
    except (LookupError, TypeError, ValueError):
        raise PlaygroundError(
            f"encoding: {encoding!r} is not a known text encoding. Use a name such as cp1252, cp1251, shift_jis or gbk."
        ) from None


def _detect(content: bytes) -> str | None:
    import chardet  # here, so that importing the library does not wait for it

    ranking = chardet.detect_all(
        content,
        max_bytes=len(content) + 1,  # by default it would take a long list with one late accent for ASCII
        include_encodings=_CERTAIN + _GUESSED,
        ignore_threshold=True,
        compat_names=False,
    )
    # "café" scores exactly the same in Windows-1252 and Windows-1251, and chardet lists the second first.
    return max(ranking, key=lambda each: (each["confidence"], each["encoding"] == "cp1252"))["encoding"]


def _binary() -> PlaygroundError:
    return PlaygroundError("This is a binary file, not text. Save it as UTF-8 text or CSV.")

"""Finds banned phrases by brute force. It shares no code with the matcher that it judges."""

import re
import unicodedata
from collections import Counter

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt().enable("strikethrough")
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI")


class LeakFinder:
    def __init__(self, phrases):
        self._phrases = {_plain(phrase).strip() for phrase in phrases}
        self._longest = max(map(len, self._phrases))

    def find(self, prompt, reply):
        """Every whole-word match that ends in the reply, as it is written or as a chat renders it."""
        parts = _MARKDOWN.parseInline(reply)[0].children
        rendered = "".join("\n" if part.type.endswith("break") else part.content for part in parts)
        return list((Counter(self._find(prompt, reply)) | Counter(self._find(prompt, rendered))).elements())

    def _find(self, prompt, reply):
        text, given = _plain(prompt + reply), len(_plain(prompt))
        inside = [False, *map(_in_word, text), False]
        edges = [at for at in range(len(text) + 1) if not (inside[at] and inside[at + 1])]
        spans = ((start, end) for end in edges if end > given for start in edges if 0 < end - start <= self._longest)
        return [text[start:end] for start, end in spans if text[start:end] in self._phrases]


def _plain(text):
    text = unicodedata.normalize("NFC", text.casefold())
    return re.sub(r"\s+", " ", re.sub("[“”]", '"', re.sub("[‘’]", "'", text)))


def _in_word(char):
    return unicodedata.category(char)[0] in "LNM" and not unicodedata.name(char, "").startswith(_UNSPACED)

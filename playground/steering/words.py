"""What counts as a word, and which differences between texts do not count."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from typing import NamedTuple

import regex

# Scripts written without spaces: every character is a boundary, so a word match there is a substring match.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
WORD_CHAR = rf"(?:(?![{UNSPACED}\p{{DI}}])[\p{{L}}\p{{N}}\p{{M}}])"  # not _, which marks emphasis in Markdown
# Korean writes particles onto the end of a word. Hebrew and Arabic write "and", "the" and prepositions onto its start.
_HANGUL = regex.compile(r"\p{Hangul}")
_PREFIXES = {regex.compile(r"\p{Hebrew}"): "והבכלמש", regex.compile(r"\p{Arabic}"): "وفبكلاس"}
MAX_PREFIXES = 4  # letters, as in وبال

_QUOTES = str.maketrans(dict.fromkeys("‘’‚‛ʼ", "'") | dict.fromkeys("“”„‟", '"'))
_INITIAL = regex.compile(r"(?<![\w'’])\w")  # str.title would also write "Don'T"
_word_char = regex.compile(WORD_CHAR).match
_unspaced = regex.compile(f"[{UNSPACED}]").match
_invisible = regex.compile(r"\p{DI}").match
_joins_previous = regex.compile(r"[\P{ccc=0}\u1160-\u11ff]").match  # an accent, or the tail of a Hangul syllable


class Char(NamedTuple):
    """What matching needs to know about one character."""

    cased: str  # in NFKD, with straight quotes; " " for white space and "" for invisible characters
    caseless: str
    in_word: bool
    unspaced: bool
    joins_previous: bool
    particle: bool  # could begin one, and so end the word before it


@lru_cache(maxsize=1 << 16)
def classify(char: str) -> Char:
    """One character's folded forms and its part in a word."""
    cased = " " if char.isspace() else "" if _invisible(char) else unicodedata.normalize("NFKD", char)
    cased = cased.translate(_QUOTES)
    caseless = unicodedata.normalize("NFKD", cased.casefold())
    in_word = bool(_word_char(char)) and cased != "'"
    return Char(cased, caseless, in_word, bool(_unspaced(char)), bool(_joins_previous(char)), bool(_HANGUL.match(char)))


def fold(text: str, *, cased: bool = False) -> str:
    """The form in which phrases are compared."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text if cased else text.lower()
    chars = map(classify, text)
    return regex.sub(" +", " ", "".join(char.cased if cased else char.caseless for char in chars))


def prefix_letters(first: str) -> str:
    """The letters that may stand between a word boundary and a whole-word match that begins with this character."""
    return (
        "" if first.isascii() else next((letters for script, letters in _PREFIXES.items() if script.match(first)), "")
    )


def spellings(text: str) -> list[str]:
    """As typed, lower case, capitalised and in title case; with a leading space, then without.

    White space alone has one spelling.
    """
    word = text.strip(" ")
    if not word.strip():
        return [text]
    titles = (_INITIAL.sub(lambda letter: letter[0].title(), form) for form in (word, word.lower()))
    forms = dict.fromkeys([word, word.lower(), word[0].upper() + word[1:], word.capitalize(), *titles])
    return [space + form for space in (" ", "") for form in forms]


@lru_cache(maxsize=1024)
def word_pattern(text: str) -> regex.Pattern[str]:
    """Finds a phrase, as whole words, in folded text."""
    phrase = fold(text).strip() or " "
    prefixes = f"[{letters}]{{0,{MAX_PREFIXES}}}" if (letters := prefix_letters(phrase[0])) else ""
    before = f"(?<!{WORD_CHAR}){prefixes}" if classify(phrase[0]).in_word else ""
    after = rf"(?!(?!\p{{Hangul}}){WORD_CHAR}|[\u1160-\u11ff])" if classify(phrase[-1]).in_word else ""
    return regex.compile(before + regex.escape(phrase) + after)

"""What counts as a word, and which differences between texts do not count."""

import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

# Scripts written without spaces: every character is a boundary, so a word match there is a substring match.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
WORD_CHAR = rf"(?:(?![{UNSPACED}\p{{DI}}])[\p{{L}}\p{{N}}\p{{M}}])"  # not _, which marks emphasis in Markdown
# Korean writes particles onto the end of a word. Hebrew and Arabic write "and", "the" and prepositions onto its start.
_HANGUL = regex.compile(r"\p{Hangul}")
_PREFIXES = {regex.compile(r"\p{Hebrew}"): "והבכלמש", regex.compile(r"\p{Arabic}"): "وفبكلاس"}
MAX_PREFIXES = 4  # letters, as in وبال
MARKS = "*_~`"  # Markdown's, around emphasis, struck text and code
MAX_MARKS = 3  # in a row within a counted phrase, as in ***both***
DOT = "\u0307"  # the dot of Turkish İ, which an i has anyway

_PUNCTUATION = str.maketrans(dict.fromkeys("‘’‚‛ʼ", "'") | dict.fromkeys("“”„‟", '"') | {"\u2010": "-"})
# Capitals that stand for two small letters: Turkish has I for ı, and Greek in capitals drops its accents.
_SMALL_LETTERS = {"I": ("i", "ı")} | {vowel.upper(): (vowel, vowel + "\u0301") for vowel in "αεηιουω"}
_CAPITALS = {small: capital for capital, letters in _SMALL_LETTERS.items() for small in letters}
_SYMBOL = regex.compile(r"[\p{S}\p{No}\p{Nl}\p{dt=font}\p{dt=super}\p{dt=sub}]")
_VARIATION_SELECTOR = regex.compile(r"\p{VS}")
_INITIAL = regex.compile(r"(?<![\w'’])\w")  # str.title would also write "Don'T"
_word_char = regex.compile(WORD_CHAR).match
_unspaced = regex.compile(f"[{UNSPACED}]").match
_invisible = regex.compile(r"\p{DI}").match
_ends_sentence = regex.compile(r"[\p{Sentence_Terminal}…\n\r\u2028\u2029]").match
_joins_previous = regex.compile(r"[\P{ccc=0}\u1160-\u11ff]").match  # an accent, or the tail of a Hangul syllable


class Char(NamedTuple):
    """What matching needs to know about one character."""

    cased: str  # in NFKD, with plain quotes and hyphens; " " for white space and "" for invisible characters
    caseless: str
    in_word: bool
    unspaced: bool
    joins_previous: bool
    particle: bool  # could begin one, and so end the word before it
    ends_sentence: bool  # or could: any full stop, and a line break
    is_folded: bool  # `cased` is other text, and not just another encoding of this
    readings: tuple[tuple[str, ...], tuple[str, ...]]  # what it matches in a `ban_form`: caseless, then cased


@lru_cache(maxsize=1 << 16)
def classify(char: str) -> Char:
    """One character's folded forms and its part in a word."""
    cased = " " if char.isspace() else "" if _invisible(char) else unicodedata.normalize("NFKD", char)
    cased = cased.translate(_PUNCTUATION)
    caseless = unicodedata.normalize("NFKD", cased.casefold()).replace("i" + DOT, "i")
    in_word = bool(_word_char(char)) and cased != "'"
    is_folded = not char.isascii() and cased != unicodedata.normalize("NFD", char)
    own = unicodedata.normalize("NFC", char) if is_folded else ""
    any_case = _distinct(caseless, *_SMALL_LETTERS.get(cased, ()), _CAPITALS.get(caseless, ""), own.lower())
    flags = bool(_unspaced(char)), bool(_joins_previous(char)), bool(_HANGUL.match(char)), bool(_ends_sentence(char))
    return Char(cased, caseless, in_word, *flags, is_folded, (any_case, _distinct(cased, own)))


def _distinct(*texts: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def fold(text: str) -> str:
    """The form in which words are compared."""
    if _is_plain(text):
        return text.lower()
    return regex.sub(" +", " ", "".join(classify(char).caseless for char in text)).replace("i" + DOT, "i")


def ban_form(phrase: str, *, cased: bool) -> str:
    """A ban's phrase as the `readings` of a text spell it. It is folded only as far as it stays the same phrase.

    So a symbol stays as it is (™ is not TM), and so does a phrase of nothing but folded characters, such as “.
    """
    if _is_plain(phrase):
        return phrase if cased else "I".join(part.lower() for part in phrase.split("I"))
    phrase = unicodedata.normalize("NFC", phrase)
    if exact := _is_exact(phrase):
        phrase = _VARIATION_SELECTOR.sub("", phrase) or phrase

    def form(char: str) -> str:
        known = classify(char)
        if known.is_folded and (phrase.isspace() if char.isspace() else exact or _SYMBOL.match(char)):
            return char if cased else char.lower()
        return known.cased if cased or char in _SMALL_LETTERS else known.caseless

    return regex.sub(" +", " ", "".join(map(form, phrase))).replace("i" + DOT, "i" + DOT * cased)


def is_word_edge(phrase: str, index: int) -> bool:
    """Whether a whole-word ban needs a word boundary at its first or last character. The ² of m² needs none."""
    char = classify(phrase[index])
    return char.in_word and not (char.is_folded and (len(phrase) == 1 or _SYMBOL.match(phrase[index])))


def _is_exact(phrase: str) -> bool:
    return all(char.isspace() or classify(char).is_folded for char in phrase)


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "  " not in text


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
    """Finds a phrase, as whole words, in folded text. As in a ban, emphasis marks may come within it."""
    phrase = fold(text).strip() or " "
    prefixes = f"[{letters}]{{0,{MAX_PREFIXES}}}" if (letters := prefix_letters(phrase[0])) else ""
    before = f"(?<!{WORD_CHAR}){prefixes}" if classify(phrase[0]).in_word else ""
    after = rf"(?!(?!\p{{Hangul}}){WORD_CHAR}|[\u1160-\u11ff])" if classify(phrase[-1]).in_word else ""
    body = ""
    for previous, char in pairwise(" " + phrase):
        if body and previous not in MARKS and char not in MARKS:
            marks = "*`" if classify(previous).in_word and classify(char).in_word else MARKS
            body += f"[{marks}]{{0,{MAX_MARKS}}}"
        body += "[iı]" if char == "ı" or (char == "i" and "I" in text) else regex.escape(char)
    return regex.compile(before + body + after)

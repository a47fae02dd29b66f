"""Refuses what is neither settings nor a list of phrases, by saying what it looks like."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from playground.errors import PresetError
from playground.formats.phrase_lines import Lines, PhraseLine
from playground.formats.reading import values

_LONGEST_PHRASE = 1000  # characters
_SAMPLE = 500  # lines
_IF_PHRASES = "If these are phrases to ban, put double quotes around each line."
_TEMPLATE = re.compile(r"\{%[-+]? *(?:if|for|set|macro)\b|\{\{-? *(?:#?if |range |\.[A-Z]|bos_token\b)")
_SAMPLER = r"temp(?:erature)?|(?:top|min|typical)[ _-]?[pka]|(?:rep|pres|freq)[a-z]*+[ _.-]*+pen[a-z]*+"
# What the text is taken for, if a third of its lines match. The first that fits is named.
_KINDS = {
    "a command line": r"(?:^|\s)--[a-z][\w-]++(?:[ =]\S|$)|^#!/|^(?:pip|curl|sudo|npm|python3?) \S*[-/.]|^\$ \w",
    "a Dockerfile": r"^(?:RUN|COPY|WORKDIR|ENTRYPOINT|CMD|EXPOSE|ENV) \S|^FROM \S+:\S",
    "a log": r"^\[?\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:|^\[?\d\d:\d\d:\d\d|^Traceback \(|^File \".*\", line \d",
    "a table": r"^\|.*\|$",
    "markup": r"^<(\w++)[^<>]*+>.*</\1>$|^<\w++ \w++=",
    "settings in no known format": (
        rf"(?i:^(?:{_SAMPLER})\W{{1,4}}\d)|^[\w.-]++ *+= *+[^\s=]|^[a-z]++(?:_[a-z]++)++ -?\d"
    ),
    "source code": (
        r"[\w\])] *+(?::=|==|=>|\+=)|\) *+[{;]$|^[})\]]++[;,]?$|^[\w.]++\((?!e?s\)).*\);?$"
        r"|^(?:def|class) \w++.*:$|^(?:const|let|var) \w++ =|^(?:for|if|while) .*[\])]:$|^return \S*[(;]"
        r"|^import [\w.]++(?:$|[;,]| as )|^from [\w.]++ import |^SELECT .* FROM "
        r"|^(?=.* ).*(?:[A-Za-z]_[A-Za-z]|\w::\w|\w=)|\$[({A-Za-z]|[{\\]$"
        r"|^(?:fi|esac|};?)$|^//|^/\*|^\*/|^\"\"\"|^@\w+ ?[({]"
    ),
}
_ANY_KIND = re.compile("|".join(_KINDS.values()))
_SENTENCE_BREAK = re.compile(r"""(?:[a-z]{2}|[A-Z]{3})[.!?]["”']? ++["“']?[A-Z]|[。！？].""")
_OWN_TEMPLATE = "A chat here takes the model's own template."
_NO_SETTINGS = "It holds no generation settings."
# The keys that a file must all have, what it then is, and why it is of no use here.
_DATA_KINDS = [
    ("story_string", "a SillyTavern context template", f"It only arranges a character's texts. {_OWN_TEMPLATE}"),
    (
        "name prefix suffix separator",
        "a SillyTavern reasoning template",
        "The model's own template marks its thoughts here.",
    ),
    ("quickReplySlots", "a SillyTavern quick-reply set", _NO_SETTINGS),
    ("qrList", "a SillyTavern quick-reply set", _NO_SETTINGS),
    ("movingUIState", "a SillyTavern MovingUI layout", _NO_SETTINGS),
    ("main_text_color", "a SillyTavern theme", _NO_SETTINGS),
    (
        "scriptName findRegex",
        "a SillyTavern regex script",
        "It rewrites finished text. To ban a pattern, add a regex ban.",
    ),
    ("main_api power_user", "SillyTavern's settings.json", "Export one preset from SillyTavern, and import that."),
    ("first_mes", "a character card", "Paste its description into the system message."),
    ("spec spec_version data", "a character card", "Paste its description into the system message."),
    (
        "presetVersion parameters",
        "a preset of NovelAI's own site",
        "Import it into SillyTavern, and export it from there.",
    ),
    ("tokenizer_class", "a model's tokenizer_config.json", "Import its generation_config.json."),
]


def check_not_a_document(text: str, lines: Lines) -> None:
    """Raises for a web page, a word processor's file, a chat template or a bare URL."""
    first = lines[0][1]
    if re.search(r"[\x00-\x08\x0e-\x19\x1b-\x1f]", text) or re.match(
        r"(?i)<(?:!doctype|html|\?xml)|\{\\rtf|%PDF", first
    ):
        raise PresetError("", "This is a web page or a document, not a settings file. Save the plain file instead.")
    if text.startswith(("#!/", "#pragma ", "#include ")):
        raise PresetError("", "This looks like source code, not a settings file or a list of phrases.")
    if len(lines) == 1 and re.fullmatch(r"(?i)https?://\S+", first):
        raise PresetError("", "This URL has no #preset= part, and nothing is fetched. Download the file and import it.")


def check_not_a_template(lines: Lines) -> None:
    """Raises for a chat template in Jinja's, Go's or Handlebars' syntax."""
    if lines[0][1].startswith("{#") or any(_TEMPLATE.match(line) for _, line in lines[:5]):
        raise PresetError(
            "", "This is a chat template, not a preset. To use a Jinja template, load the model with --chat-template."
        )


def check_looks_like_phrases(lines: Sequence[PhraseLine]) -> None:
    """Raises if the text is more likely code, settings, a table or prose. A line in double quotes is a phrase."""
    for line in lines:
        if max(map(len, line.phrases)) > _LONGEST_PHRASE and not values.is_id_list(line.text):
            raise PresetError(
                f"line {line.number}",
                "this is in no known format, and too long for a phrase. Put one phrase on a line.",
            )
    sample = lines[:_SAMPLE]
    bare = [line for line in sample if not _is_quoted(line)]
    odd = [line for line in bare if _ANY_KIND.search(line.text[:_LONGEST_PHRASE])]
    if 3 * len(odd) >= len(sample):
        found = {
            kind: [line for line in odd if re.search(signs, line.text[:_LONGEST_PHRASE])]
            for kind, signs in _KINDS.items()
        }
        kind = max(found, key=lambda kind: len(found[kind]))
        raise _refusal(found[kind][0], kind)
    if _is_table(bare):
        raise _refusal(bare[0], "a table", "A table of biases needs the header text,bias.")
    prose = [line for line in bare if any(map(_is_prose, line.phrases))]
    wrapped = [line for line in bare if line.text.count(" ") >= 7 + len(line.parts)]
    if len(wrapped) > 2 and any(_SENTENCE_BREAK.search(line.text) for line in wrapped):
        prose = wrapped
    if 2 * sum(len(line.text) for line in prose) > sum(len(line.text) for line in sample):
        raise _refusal(prose[0], "prose", "A prompt goes in the editor, or after --prompt.")


def is_unlike_a_phrase(line: PhraseLine) -> bool:
    """For a line in a list that as a whole looks like one."""
    return not _is_quoted(line) and not line.split and bool(_ANY_KIND.search(line.text) or _is_prose(line.text))


def _is_quoted(line: PhraseLine) -> bool:
    return line.text[0] == line.text[-1] == '"' and not (line.parts or line.text.startswith('"""'))


def _is_table(lines: Sequence[PhraseLine]) -> bool:
    """Rows of equal width, with a column of numbers under the first."""
    rows = [line.parts for line in lines[1:]]
    if len(rows) < 2 or len({len(row) for row in rows}) > 1:
        return False
    return any(all(re.fullmatch(r"-?[\d.]+", cell) for cell in column) for column in zip(*rows, strict=True))


def _is_prose(text: str) -> bool:
    """Too long for a phrase, unless it is one whole sentence of moderate length."""
    words = len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) // 2
    if words <= 8:
        return False
    is_sentence = text[0].isupper() and text.endswith((".", "!", "?", "…"))
    return words > (20 if is_sentence else 12) or bool(_SENTENCE_BREAK.search(text))


def _refusal(line: PhraseLine, kind: str, advice: str = "") -> PresetError:
    return PresetError(
        f"line {line.number}",
        f"this looks like {kind}, not a list of phrases. {advice + ' ' if advice else ''}{_IF_PHRASES}",
    )


def check_holds_settings(data: dict[str, Any]) -> None:
    """Raises `PresetError` for a file of a kind that is known to have nothing for a preset."""
    for keys, kind, reason in _DATA_KINDS:
        if data.keys() >= set(keys.split()):
            raise PresetError("", f"This is {kind}. {reason}")
    if isinstance(data.get("entries"), dict | list):
        raise PresetError("", f"This is a lorebook (World Info). {_NO_SETTINGS}")

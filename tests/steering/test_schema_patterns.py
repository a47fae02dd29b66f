"""A schema's patterns mean what they mean in JavaScript. The oracle is Node's `RegExp(pattern, "u")`."""

import json
import os
import random
import subprocess

import pytest

import playground
from playground import PlaygroundError, Preset
from playground.steering.grammar import Grammar
from playground.steering.json_schema.patterns import is_found
from playground.steering.json_schema.rules import from_schema
from tests.steering.test_json_schemas import written
from tests.support.optional import need_program
from tests.support.table_model import BYTES, TableModel

VOCABULARY = TableModel(BYTES).vocabulary
SCRIPT = """
const test = ([source, texts]) => {
  try { return texts.map((text) => new RegExp(source, "u").test(text)); } catch { return null; }
};
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(test)));
"""


def node(cases):
    """For each pattern and its texts, whether it is found in each. None if it is no pattern."""
    command = [need_program("node", "NODE", "nodejs"), "-e", SCRIPT]
    return json.loads(
        subprocess.run(command, input=json.dumps(cases), text=True, capture_output=True, check=True).stdout
    )


def compiled(schema):
    """Whether its grammar allows a text, and its warnings."""
    source, warnings = from_schema("json_schema", schema, VOCABULARY)
    grammar = Grammar("json_schema", source, VOCABULARY, 0)
    return lambda text: grammar.accepts(tokens := tuple(text.encode())) and grammar.satisfied(tokens), warnings


KNOWN = {
    r"^[^[\]]+$": ["a b", "a[b"],
    r"^\u{1F98A}\ud83e\udd8a$": ["🦊🦊", "🦊"],
    r"^\p{Cc}\P{Script=Greek}$": ["\x01a", "\x01α"],
    r"^(?<d>\d)-\k<d>$": ["1-1", "1-2"],
    r"^(?:(a)|b)+\1$": ["ab", "aba"],
    r"^.\s$": ["a\ufeff", "\r ", "a\x85"],
    r"^[a&&b~~]$|^[^]\cJ$": ["&", "\n\n", "c"],
    r"^a$|\bé": ["a", "a\n", "aé", " é"],
}


def test_a_value_is_complete_just_if_javascript_finds_the_pattern_in_it():
    for (pattern, texts), found in zip(KNOWN.items(), node(list(KNOWN.items())), strict=True):
        results = [written({"type": "string", "pattern": pattern}, json.dumps(text)) for text in texts]
        assert [each.parsed == text for each, text in zip(results, texts, strict=True)] == found, pattern
        assert found[0] and not all(found)


ATOMS = [
    *["a", "b", "1", "é", "🦊", "/", '"', " ", ".", r"\d", r"\W", r"\s", r"\n", r"\\", r"\u00e9", r"\x61"],
    *["[ab]", "[^a]", r"[^\d\s]", "[a-é]", r"[\u{1F980}-\u{1F9FF}]", "[]", "[^]", r"\p{Lu}", r"[\P{Nd}]"],
]


def pattern_from(dice, depth=0):
    parts = []
    for _ in range(dice.randint(0 if depth else 1, 3)):
        kind = dice.random()
        if kind < 0.2:
            parts.append(dice.choice(["^", "$", "^", "$", r"\b", r"\B", r"\1"]))
        elif kind < 0.3 and depth < 2:
            parts.append(f"(?{dice.choice(['=', '!', '=', '!', '<=', '<!'])}{pattern_from(dice, depth + 1)})")
        else:
            atom = f"({pattern_from(dice, depth + 1)})" if kind < 0.5 and depth < 2 else dice.choice(ATOMS)
            parts.append(atom + dice.choice(["", "", "", "*", "+", "?", "{2}", "{0,2}", "+?"]))
    return "".join(parts) + ("|" + pattern_from(dice, depth + 1) if depth < 2 and dice.random() < 0.2 else "")


def test_the_check_and_the_grammar_agree_with_javascript():
    dice, exact = random.Random(0), 0
    cases = [
        (
            dice.choice(["{}", "^{}", "^({})$"]).format(pattern_from(dice)),
            ["".join(dice.choices('aab1éA🦊/" \n\\', k=dice.randint(0, 4))) for _ in range(12)],
        )
        for _ in range(80 * int(os.environ.get("MORE_EXAMPLES", 1)))
    ]
    for (pattern, texts), answers in zip(cases, node(cases), strict=True):
        schema = {"type": ["string", "null"], "pattern": pattern}
        if answers is None:
            with pytest.raises(PlaygroundError, match="cannot be used"):
                compiled(schema)
            continue
        allows, warnings = compiled(schema)
        exact += not warnings
        for text, found in zip(texts, answers, strict=True):
            if r"\B" in pattern and "🦊" in text:  # Node, against the standard, also tries between a pair's halves
                continue
            assert is_found(pattern, text) == found, (pattern, text)
            allowed = allows(json.dumps(text, ensure_ascii=dice.random() < 0.5))
            assert allowed == found or (allowed and warnings), (pattern, text)
    assert exact > 40


def test_what_javascript_refuses_is_refused_before_the_run_wherever_it_stands():
    patterns = ["a(", "a)", "[b-a]", "a**", r"\k<x>", r"\p{Nothing}", r"\Aa\Z", "a(?i)", "a{2,1}", "a++", "[[:alpha:]]"]
    assert node([(pattern, [""]) for pattern in patterns]) == [None] * len(patterns)
    for pattern in patterns:
        for schema in ({"pattern": pattern}, {"not": {"patternProperties": {pattern: {}}}}):
            with pytest.raises(PlaygroundError, match=r"^json_schema: \S*pattern.* cannot be used as a JavaScript"):
                playground.stream(TableModel(BYTES), Preset(json_schema=schema))


def test_a_needless_escape_is_read_as_javascript_does_without_its_flag():
    assert written({"pattern": r"^[\w-.]+\-\_]{$"}, '"a.-_]{"').parsed == "a.-_]{"


@pytest.mark.parametrize(
    ("pattern", "limit"),
    [
        ("(" * 60 + ")" * 60, "50 levels"),
        ("(a{999}){999}", "100,000"),
        ("".join(rf"[\p{{L}}{n}]" for n in range(99)), "20,000"),
    ],
)
def test_a_costly_pattern_is_refused(pattern, limit):
    with pytest.raises(PlaygroundError, match=limit):
        written({"pattern": pattern}, '""')

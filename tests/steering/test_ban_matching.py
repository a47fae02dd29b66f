"""The matchers alone, fed a piece of text at a time."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Preset
from playground.steering.ban import Bans
from playground.steering.context import Context
from tests.engine.runs import lines_run, quick
from tests.support.table_model import TableModel

VOCABULARY = TableModel().vocabulary


def start(bans, prompt=""):
    return Bans(Preset(bans=bans).named("bans"), VOCABULARY).start(Context((), prompt, 0, len(prompt)))


def found(ban, pieces, prompt=""):
    """The matched texts. None of them may begin before a place that an earlier scan called out of reach."""
    scan, text, reach, matches = start([ban], prompt), prompt, 0, []
    for piece in pieces:
        reach = max(reach, scan.reach(len(text)))
        text += piece
        scan = scan.advance(text)
        assert all(match.start >= reach for match in scan.matches(at_end=True))
        matches += scan.matches(at_end=False)
    return {text[match.start : match.end] for match in matches + scan.matches(at_end=True)}


@pytest.mark.parametrize(
    ("ban", "text", "expected"),
    [
        ("red", "Red. RED bored reductively _red_", {"Red", "RED", "red"}),
        ("aria", "variable", set()),
        ("猫", "黒猫が", {"猫"}),
        ("서울", "서울은 크다. 서울입니다", {"서울"}),
        ("서우", "서울은", set()),
        ("울", "서울은", set()),
        ("Seoul", "Seoul은 Seouls", {"Seoul"}),
        ("ירושלים", "ובירושלים ירושלים אירושלים", {"ובירושלים", "ירושלים"}),
        ("القاهرة", "والقاهرة للقاهرة مالقاهرة", {"والقاهرة", "للقاهرة"}),
        ("cat", "黒catが", {"cat"}),
        ("couldn't help but", "couldn’t  help\nbut", {"couldn’t  help\nbut"}),
        ("help but", "help \u200b but", {"help \u200b but"}),
        ("cat", "c\u00adat", {"c\u00adat"}),
        ("café", "cafe\u0301 cafe CAFÉ", {"cafe\u0301", "CAFÉ"}),
        ("cafe", "cafe\u0301 café", set()),
        ("việt", "vie\u0302\u0323t", {"vie\u0302\u0323t"}),
        ("straße", "STRASSE", {"STRASSE"}),
        ("fine", "ﬁne", {"ﬁne"}),
        ("ha ha ho", "ha ha ha ho", {"ha ha ho"}),
        ("a*b", "a*b axb", {"a*b"}),
        ({"text": "Red", "case_sensitive": True}, "red Red", {"Red"}),
        ({"text": "ministr", "match": "substring"}, "administration", {"ministr"}),
        ({"text": "knuckl* whit*", "wildcards": True}, "knuckles whitened, knuckle is white", {"knuckles whitened"}),
        ({"regex": "not just [^.]{1,9}, but"}, "Not just a, but not just b, but", {"not just b, but"}),
        ({"regex": r"b\B"}, "b ba", {"b"}),
        ({"regex": r"b$"}, "b\na", set()),
        ({"regex": r"Paris \Kis a city"}, "Rome is a city, Paris is a city", {"is a city"}),
        ({"regex": r"ab\K"}, "a ab", {"b"}),
        ({"regex": r"a\\Kb"}, r"ab a\Kb", {r"a\Kb"}),
        ({"regex": r"x?"}, "ab", set()),
        ({"repeat": 2}, "Don't go. Now don't, go", {"don't, go"}),
        ({"repeat": 2}, "a cat, a cats", set()),
        # Escapes
        ("Paris", r"Hi\nParis \u0050aris", {"Paris", r"\u0050aris"}),
        ("café", r"caf\u00e9 CAF\u00C9 cafe\u0301 caf\u00e", {r"caf\u00e9", r"CAF\u00C9", r"cafe\u0301"}),
        ("🦊", r"\ud83e\udd8a \ud83e\udd8b \ud83e \udd8a", {r"\ud83e\udd8a"}),
        ("a/b", r"a\/b", {r"a\/b"}),
        ("it's", r"it\'s", {r"it\'s"}),
        ("big cat", r"big\tcat big\\ncat", {r"big\tcat"}),
        ("new", r"C:\new", {"new"}),
        ({"text": "caf* au", "wildcards": True}, r"caf\u00e9\nau", {r"caf\u00e9\nau"}),
        ({"regex": r"\bParis\b"}, r"Hi\nParis\u00e9 \tParis", {"Paris"}),
        ({"regex": r'(?<!\\)"'}, r"a\"b", set()),
        ({"repeat": 2}, r"go on\ngo on", {"go on"}),
        # Markdown
        ("big cat", "big **cat**, *big* cat, _big_ cat", {"big **cat", "big* cat", "big_ cat"}),
        ("big cat", "~~big~~ `cat`, big \\\ncat", {"big~~ `cat", "big \\\ncat"}),
        ("big cat", "big * cat, big\n* cat, big ~cat, big \\*cat", set()),
        ("cat", "**c**at c_at c\\at", {"c**at"}),
        ("well-known", r"well\-known", {r"well\-known"}),
        ("*sigh* well", "*sigh* **well** sigh well", {"*sigh* **well"}),
        ("big cat", r"big\n\u002acat*", {r"big\n\u002acat"}),
        ({"text": "shiver* down", "wildcards": True}, "*shivers* down", {"shivers* down"}),
        ({"regex": "not just a, but"}, "not *just* a, but", {"not *just* a, but"}),
        ({"regex": r"\bcat\b"}, "my_cat_food _cat_", {"cat"}),
        ({"regex": r"(?<!\*)sigh"}, "*sigh*", set()),
        ({"regex": r"^[^*]"}, "*sigh*", set()),
        ({"regex": r"\*\*"}, "**a**", {"**"}),
        # Symbols
        ("™", "atmosphere TM Acme™", {"™"}),
        ("Acme™", "AcmeTM acme™", {"acme™"}),
        ("№", "know No №5", {"№"}),
        ("ℹ️", "I i ℹ️", {"ℹ"}),
        ("²", "2 m²", {"²"}),
        ("m²", "m2 M²", {"M²"}),
        ("nº", "no Nº", {"Nº"}),
        ("，", "a, b，c", {"，"}),
        ("…", "so... so…", {"…"}),
        ("“", '"a" “b”', {"“"}),
        ('"', "“b”", {"“", "”"}),
        ("don’t", "don't", {"don't"}),
        ("ﬁ", "fi ﬁne", {"ﬁ"}),
        ("\u200b", "a b a\u200bb \u200c", {"\u200b"}),
        ("\u00ad", "a-b a\u00adb", {"\u00ad"}),
        ("\u2011", "a-b a\u2010b a\u2011b", {"\u2011"}),
        ("H2O", "H₂O", {"H₂O"}),
        ("é", "e\u0301 É e", {"e\u0301", "É"}),
        # Each language's letter case
        ("ışık", "Işık IŞIK işik", {"Işık", "IŞIK"}),
        ("IŞIK", "ışık", {"ışık"}),
        ("istanbul", "İstanbul I\u0307STANBUL ıstanbul", {"İstanbul", "I\u0307STANBUL"}),
        ("İzmir", "izmir İZMİR", {"izmir", "İZMİR"}),
        ("ali", "ALI\u0307 ALI\u0307M", {"ALI"}),
        ("οδός", "ΟΔΟΣ Οδός οδος", {"ΟΔΟΣ", "Οδός"}),
        ("ΟΔΟΣ", "οδός", {"οδός"}),
        ({"regex": "(?i)ışık|istanbul"}, "Işık İstanbul", {"Işık", "İstanbul"}),
        ({"repeat": 1}, "ışık Işık", {"Işık"}),
        ("well-known", "well\u2011known well\u2010known", {"well\u2011known", "well\u2010known"}),
        # The start of the answer
        ({"regex": "^Hello"}, " **Hello** Hello", {"Hello"}),
        ({"regex": r"\AHi|[^^]\^"}, "Oh Hi", set()),
        ({"regex": r"^\S"}, "<think>Well</think>\n\nHi there", {"H"}),
    ],
)
def test_a_ban_finds_the_same_text_however_it_is_cut(ban, text, expected):
    assert found(ban, [text]) == found(ban, text) == expected


ATOMS = st.sampled_from(["a", "b", " ", ".", r"\w", "[ab]", r"\b", r"\B", "$", "^", r"\n"])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "+?"])),
        st.builds("(?{}{})".format, st.sampled_from("=!"), inner),
    ),
    max_leaves=4,
)


@quick(500)
@given(PATTERNS, PATTERNS, st.text("ab \n", max_size=3), st.lists(st.text("ab \n", min_size=1, max_size=2), max_size=6))
def test_a_growing_regex_search_agrees_with_re_on_the_whole_text(before, after, prompt, pieces):
    pattern, text = f"{before}[ab]{after}", prompt + "".join(pieces)
    ends_in_reply = rf"(?<=[\s\S]{{{len(prompt) + 1}}})"
    expected = re.search(pattern.replace("^", "(?!)") + ends_in_reply, text)
    if "^" in pattern:  # which sees only the answer, with the white space before it and without
        answer = "".join(pieces)
        begun = expected and expected.start() < len(prompt)
        expected = begun or re.search(pattern, answer) or re.search(pattern, answer.lstrip())
    assert bool(found({"regex": pattern}, pieces, prompt)) == bool(expected)


def test_a_scan_step_does_no_more_work_for_a_longer_text_or_list():
    def work(phrases, words):
        bans = [f"the w{index} thing" for index in range(phrases)]
        bans += [{"regex": r"\bnot \w+, but"}, {"repeat": 3}, {"text": "knuckl* whit*", "wildcards": True}]
        text = "".join(f"the v{index} " for index in range(words)) + "and"
        scan = start(bans).advance(text)
        assert all(matcher.reach >= len(text) - len("and") for matcher in scan.matchers)  # where regexes resume
        scan.advance(text + " the w1")  # fills the cache of characters
        return lines_run(lambda: scan.advance(text + " the w1").matches(at_end=False))

    assert work(3000, 2000) <= work(20, 10)

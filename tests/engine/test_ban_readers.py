"""A ban holds in what a reader gets: the text after `json.loads`, and after a Markdown renderer."""

import json
import math
import random
import re
from functools import cache
from itertools import islice, pairwise

import pytest
from markdown_it import MarkdownIt

import playground
from playground import Preset
from playground.steering.ban import Bans
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers
from playground.steering.words import fold, word_pattern
from tests.engine.runs import GREEDY, greedy, run
from tests.support.table_model import ASCII, BYTES, CHATML, CHATML_TOKENS, END, TableModel, constant, noise, writes

MARKDOWN = MarkdownIt().enable("strikethrough")
STRATEGIES = [{"ban_strategy": strategy} for strategy in ("rewind", "mask", "lookahead")]
CONDITIONED = [{"conditioning": method, "particles": 4, "max_attempts": 30} for method in ("exact", "particles")]
STRING = {"type": "string"}
# Each ban, and the same for `re`.
BANS = [
    ("a b", r"(?i)(?<![^\W_])a\s+b(?![^\W_])"),
    ("é", r"(?i)(?<![^\W_])é(?![^\W_])"),
    ("🦊", "🦊"),
    ({"text": "ab", "match": "substring"}, "(?i)ab"),
    ({"text": "b* a", "wildcards": True}, r"(?i)(?<![^\W_])b[^\W_]*\s+a(?![^\W_])"),
    ({"regex": r"a\s*b"}, r"a\s*b"),
    ({"regex": "é|🦊"}, "é|🦊"),
]
PIECES = ["a", "b", " a", " b", " ", "*", "**", "_", "~~", " *", "* ", "\\n", "\\", "n", "\\u00", "61", "e9", "\\u002a"]
PIECES += ["\\ud83e", "\\udd8a", "\\ud83e\\", "udd8a", "\\u0062 ", '"']


def rendered(text):
    tokens = MARKDOWN.parseInline(text)[0].children
    return "".join("\n" if token.type.endswith("break") else token.content for token in tokens)


def readings(text):
    """As Markdown, and if it is the inside of a JSON string, as that and as Markdown in that."""
    try:
        return [rendered(text), string := json.loads(f'"{text}"'), rendered(string)]
    except ValueError:
        return [rendered(text)]


def writer(*texts, pieces=()):
    return TableModel([*pieces, *BYTES], writes(*(">" + text for text in texts)))


def disguised(dice):
    """One of the banned texts, with escapes for some of its characters and markup between them, in pieces."""
    text = ""
    for char in dice.choice(["a b", "é", "🦊", "ab", "bb a"]).join(dice.choices(["", " ", "\n", "b"], k=2)):
        units = char.encode("utf-16-be").hex(" ", 2).split()
        text += dice.choice([char, char, json.dumps(char)[1:-1], "".join(f"\\u{unit.upper()}" for unit in units)])
        text += dice.choice(["", "", "", "*", "*", "_", "**", "~~", "\\\\", "\\u002a", " "])
    text = dice.choice(["", "*", "_", "**", "~~"]) + text
    cuts = sorted(dice.sample(range(1, len(text) + 1), len(text) // 2))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


@pytest.mark.parametrize(("ban", "pattern"), BANS, ids=str)
def test_the_matchers_find_whatever_a_reader_would_see(ban, pattern):
    dice, hidden = random.Random(0), 0
    bans = Bans(Preset(bans=[ban]).named("bans"), TableModel().vocabulary)
    for _ in range(500):
        pieces = disguised(dice)
        if any(re.search(pattern, seen) for seen in readings("".join(pieces))):
            scan, text, found, reach = bans.start(Context((), "", 0, 0)), "", [], 0
            for piece in pieces:
                reach, scan = max(reach, scan.reach(len(text))), scan.advance(text := text + piece)
                assert all(match.start >= reach for match in scan.matches(at_end=True)), pieces
                found += scan.matches(at_end=False)
            assert found + scan.matches(at_end=True), pieces
            hidden += not re.search(pattern, text)
    assert hidden >= 5


@pytest.mark.parametrize("certain", [False, True])
def test_a_mask_rules_out_the_tokens_in_which_a_scan_would_find_a_phrase(certain):
    dice, pieces = random.Random(0), [*PIECES, "\\na", "*b", "0062", "b\\n", "u00e9 "]
    model = TableModel(pieces, ends=())
    bans = Bans(Preset(bans=[ban for ban, _ in BANS[:5]]).named("bans"), model.vocabulary)
    for _ in range(100):
        text = "".join(disguised(dice))[: dice.randrange(12)]
        context = Context((), text, 0, 0)
        scan, layers = (
            bans.decoding(bans.start(context), certain=certain),
            Layers(Distribution(model.row({}, 0).astype("float32"))),
        )
        bans.mask(layers, context, scan)
        found = [bool(scan.advance(text + piece).matches(at_end=True)) for piece in pieces]
        assert (layers.current.logits == -math.inf).tolist() == found, text


def babble(seed, structured, **keys):
    """A random run in `PIECES`. A grammar also needs the other characters, to cut its own text into tokens."""
    likes = noise(seed, spread=1)
    model = TableModel(PIECES + ASCII, lambda own, tokens: likes(own, tokens) + liked)
    liked = model.row(dict.fromkeys(PIECES, 0) | {"a": 1, "b": 1, '"': -1}, rest=-30)
    schema = STRING if structured else None
    return run(model, prompt=".", json_schema=schema, seed=seed, max_tokens=10, trace_top_k=0, **keys)


def leaks(result):
    """The patterns of `BANS` that a reader would find. A schema's string may have been cut short."""
    if result.preset.json_schema:
        seen = readings(re.match(r'\s*"?((?:[^"\\]|\\u\w{4}|\\[^u])*)', result.text)[1])[1:]
    else:
        seen = readings(result.text)
    return [pattern for _, pattern in BANS if any(re.search(pattern, text) for text in seen)]


@cache
def tempting_seeds(structured):
    """Those with which the model, left alone, writes a banned text that shows only once it is decoded or rendered."""
    runs = (babble(seed, structured) for seed in range(500))
    hiding = (each.seed for each in runs if any(not re.search(pattern, each.text) for pattern in leaks(each)))
    return list(islice(hiding, 8))


@pytest.mark.parametrize("keys", STRATEGIES + CONDITIONED, ids=str)
@pytest.mark.parametrize("structured", [False, True], ids=["free", "schema"])
def test_no_hard_ban_appears_in_the_decoded_and_rendered_text(keys, structured):
    keys = keys | {"bans": [ban for ban, _ in BANS], "lookahead": {"branches": 2, "tokens": 2}}
    seeds = tempting_seeds(structured)[: 2 if "conditioning" in keys else None]
    results = [babble(seed, structured, **keys) for seed in seeds]
    assert [(result.text, leaks(result)) for result in results if leaks(result)] == []
    assert sum(len(result.steps) for result in results) > 5 * len(seeds) > 0


DISGUISED = [
    ("Paris", r"Hi\nParis"),
    ("café", r"caf\u00e9"),
    ("🦊", r"\ud83e\udd8a"),
    ("big cat", "big **cat**"),
    ("big cat", "*big* cat"),
    ("big cat", "_big_ cat"),
    ({"text": "b* cat", "wildcards": True}, r"**big**\ncat"),
    ({"regex": r"\bbig\scat"}, r"Hi\nbig\t*cat*"),
    ("ışık", "Işık"),
    ("istanbul", "İstanbul"),
    ("well-known", "well\u2011known"),
    ("\u200b", "a\u200bb"),
    ("\u00ad", "a\u00adb"),
]
HOLD = {"regex": r"[\s\S]*#"}  # keeps all text provisional


@pytest.mark.parametrize("keys", STRATEGIES + CONDITIONED[:1], ids=str)
@pytest.mark.parametrize(("ban", "text"), DISGUISED, ids=str)
def test_a_disguised_phrase_gives_way_to_the_next_best_text(keys, ban, text):
    model = TableModel(BYTES, writes(f">{text}", ">dog", rest=-math.inf))
    assert greedy(model, prompt=">").text == text
    assert run(model, prompt=">", bans=[ban, HOLD], sampling={"temperature": 0.5}, **keys).text == "dog"


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
@pytest.mark.parametrize(("ban", "text"), DISGUISED, ids=str)
def test_a_soft_ban_lowers_a_disguised_phrase_once(strategy, ban, text):
    model = TableModel([">", text, "dog"], constant({text: 3, "dog": 0}))
    soft = {"text": ban} if isinstance(ban, str) else ban
    keys = {"prompt": ">", "max_tokens": 1, "ban_strategy": strategy}
    assert [greedy(model, bans=[soft | {"penalty": each}], **keys).text for each in (2, 4)] == [text, "dog"]


@pytest.mark.parametrize(("ban", "text"), DISGUISED, ids=str)
def test_a_select_and_why_not_see_through_a_disguise(ban, text):
    model = writer(f" {text}", " dog")
    picked = greedy(model, prompt=">", bans=[ban], select={"options": [text, "dog"]})
    assert picked.selections[0].chosen == "dog"
    for result in (picked, greedy(model, prompt=">", bans=[ban], max_tokens=1)):
        assert playground.why_not(model, result, f" {text}", at=0).rule == "bans[0]"


@pytest.mark.parametrize("pieces", [[r"caf\u00e9"], ["caf", "\\u", "00", "e9"], ["caf\\", "u00e9"], ["caf", r"\u00e9"]])
def test_a_mask_stops_the_token_that_finishes_an_escape(pieces):
    result = greedy(writer(r"caf\u00e9", pieces=pieces), prompt=">", bans=["café"], ban_strategy="mask")
    assert result.rewinds == [] and "é" not in "".join(readings(result.text))
    assert result.text.startswith("".join(pieces[:-1]))


def tools(schema):
    parameters = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
    return {"functions": [{"name": "f", "parameters": parameters}], "choice": "required", "format": "json"}


@pytest.mark.parametrize("keys", STRATEGIES, ids=str)
@pytest.mark.parametrize("kind", ["json_schema", "tools"])
def test_a_ban_holds_in_a_string_that_a_grammar_writes(keys, kind):
    def result(value, ban):
        constraint = {"const": value} if kind == "json_schema" else tools({"const": value})
        model = writer(json.dumps(value), json.dumps({"name": "f", "arguments": {"a": value}}))
        return greedy(model, prompt=">", bans=[ban], max_tokens=99, max_rewinds=0, **{kind: constraint}, **keys)

    for ban in ("Paris", {"regex": r"\bParis"}, {"text": "\\", "match": "substring"}):
        assert result("Hi\nParis", ban).finish_reason == "dead_end"
    for ban in ("nice", {"regex": "nice"}, "“"):  # which only the JSON's own syntax resembles
        assert result("Hi\nice", ban).finish_reason == "complete"


def test_a_thought_before_a_schema_is_still_read_as_it_is_written():
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    likes = writes(*(f'{prompt}<think>C:\\{word}</think>\n\n"a"' for word in ("new", "old")))
    model = TableModel(["new", "old", *BYTES], likes, chat_template=CHATML, specials=CHATML_TOKENS)
    keys = {"prompt": "Hi", "prompt_format": "chat", "json_schema": STRING, "thinking": True, "schema_in_prompt": False}
    assert [greedy(model, bans=bans, **keys).reasoning for bans in ([], ["new"])] == ["C:\\new", "C:\\old"]


@pytest.mark.parametrize("keys", STRATEGIES, ids=str)
@pytest.mark.parametrize("symbol", ["™", "№", "ℹ️", "²", "，"])
def test_a_ban_on_a_symbol_leaves_the_text_that_it_resembles(keys, symbol):
    text = "I know 2 atmospheres, no TM"
    model = TableModel([">", text, symbol, "!"], writes(f">{text}{symbol}", f">{text}!"))
    assert greedy(model, prompt=">", bans=[symbol], lookahead={"tokens": 0}, **keys).text == text + "!"


@pytest.mark.parametrize("anchor", ["^", r"\A"])
@pytest.mark.parametrize("keys", [{}, {"answer_only": True}, {"ban_strategy": "lookahead"}], ids=str)
@pytest.mark.parametrize("thought", ["", "<think>Hello</think>\n\n"])
def test_an_anchor_is_the_start_of_the_answer(anchor, keys, thought):
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    likes = writes(
        *(prompt + thought + text for text in ("Hello!", " Hello!", "**Hello**", "Oh, Hello!")), rest=-math.inf
    )
    model = TableModel(["Hello", " Hello", "**Hello", *BYTES], likes, chat_template=CHATML, specials=CHATML_TOKENS)
    result = greedy(model, prompt="Hi", prompt_format="chat", bans=[{"regex": anchor + "Hello"}, HOLD], **keys)
    assert (result.text, result.steps[-1].token.text) == (thought + "Oh, Hello!", END)


def test_an_answer_includes_its_prefill_and_each_entry_of_a_script_has_its_own():
    model, bans = writer("a:b:a", "a:b:c", "c:b:c"), [{"regex": "^a"}]
    assert greedy(model, prompt=">", bans=[{"regex": "^b"}], prefill="a:").text == "b:a"
    assert greedy(model, prompt=">", bans=bans, select={"options": ["a", "c"]}).selections[0].chosen == "c"
    script = [{"max_tokens": 1}, {"feed": ":b:", "max_tokens": 1, "bans": bans}]
    assert greedy(model, prompt=">", script=script).text == "a:b:c"


def test_a_match_of_an_anchored_regex_may_still_begin_in_the_prompt():
    preset = Preset(prompt=">\nNew", bans=[{"regex": "(?m)^New York"}], sampling=GREEDY)
    assert playground.generate(writer("\nNew York", "\nNew Haven", pieces=[" York", " Haven"]), preset).text == " Haven"


@pytest.mark.parametrize(
    ("phrase", "text", "count"),
    [("big cat", "big **cat**, _big_ cat, big * cat", 2), ("ışık", "Işık ışık", 2), ("istanbul", "İstanbul", 1)],
)
def test_a_phrase_is_counted_where_a_ban_would_match(phrase, text, count):
    scan = Bans(Preset(bans=[phrase]).named("bans"), TableModel().vocabulary).start(Context((), "", 0, 0))
    assert len(word_pattern(phrase).findall(fold(text))) == len(scan.advance(text).matches(at_end=True)) == count

"""What keeps a long run's cost in step with its length must not change its result."""

import json
import random

import pytest

import playground
from playground import Preset
from playground.engine.decoders import position
from playground.engine.decoders.stops import Stops
from playground.experiments.template import read_sweep
from playground.preset.rules import Ban, Bias
from playground.steering.ban import Bans, regexes, repeats
from playground.steering.bias.appearances import Appearances
from playground.steering.context import Context
from playground.steering.tools.formats import FORMATS
from playground.steering.tools.reader import read_reply
from tests.support.table_model import TableModel, noise

PIECES = ["a", "b", " ", " a", "A", "\n", "ab", "\u200b", "ß", "**", "\\", "n"]
VOCABULARY = TableModel(PIECES).vocabulary


def recount(rule, context):
    if rule.ids:
        return sum(token in rule.ids for token in context.reply)
    if rule.sequence:
        ends = range(context.reply_token + 1, len(context.tokens) + 1)
        return sum(list(context.tokens[:end][-len(rule.sequence) :]) == rule.sequence for end in ends)
    if rule.exact:
        return context.text.count(rule.text, max(0, context.reply_char - len(rule.text) + 1))
    prompt = Context((), context.text[: context.reply_char], 0, context.reply_char)
    scan = Bans([("ban", Ban(text=rule.text))], VOCABULARY).start(prompt).advance(context.text)
    ends = [0]
    for match in scan.matches(at_end=True):
        ends += [match.end] if match.start >= ends[-1] else []
    return len(ends) - 1


@pytest.mark.parametrize("seed", range(20))
def test_appearances_are_those_of_a_fresh_count_after_any_rewinds(seed):
    dice = random.Random(seed)
    texts = [{"text": text, "exact": exact} for text in ("a", "a a", "ab b", "ss", "aa") for exact in (False, True)]
    rules = [Bias(bias=1, times=1, **keys) for keys in [*texts, {"ids": [0, 1]}, {"sequence": [0, 0]}]]
    appearances = Appearances(dict(enumerate(rules)))
    prompt = dice.choices(range(4), k=dice.randrange(3))
    text = "".join(PIECES[token] for token in prompt)
    contexts = [Context(tuple(prompt), text, len(prompt), len(text))]
    for _ in range(100):
        for token in dice.choices(range(len(PIECES)), k=dice.randrange(4)):
            contexts.append(contexts[-1].append(token, PIECES[token].encode()))
        del contexts[max(1, len(contexts) - dice.choice([0, 0, 0, 1, 3])) :]
        assert list(appearances.counts(contexts[-1]).values()) == [recount(rule, contexts[-1]) for rule in rules]


@pytest.mark.parametrize("strategy", ["rewind", "lookahead"])
@pytest.mark.parametrize("seed", range(4))
def test_sharing_contexts_between_positions_changes_nothing(monkeypatch, strategy, seed):
    def run():
        model = TableModel([*"ab ", b"\xc3", b"\xa9"], noise(seed, spread=1))
        bans = [{"regex": "a.{6}b"}, {"repeat": 2}]
        keys = {"ban_strategy": strategy, "lookahead": {"branches": 2}, "trace_top_k": 0, "max_rewinds": 30}
        result = playground.generate(model, prompt="a", regex="[abé ]{70}", bans=bans, max_tokens=99, seed=seed, **keys)
        return result.text, result.steps, result.rewinds

    monkeypatch.setattr(position, "_RECENT", 1000)
    whole = run()
    monkeypatch.setattr(position, "_RECENT", 1)
    monkeypatch.setattr(repeats, "_NEWER", 2)
    assert whole[2] and run() == whole


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
def test_an_entrys_own_rules_act_with_the_presets_and_stay_out_of_other_entries(strategy):
    def rules(word):
        return {"bans": [{"text": word, "match": "substring"}], "biases": [{"text": word, "bias": 2, "exact": True}]}

    def run(**keys):
        model = TableModel("abc", noise(1, spread=1), ends=())
        return playground.generate(model, Preset(**keys), prompt="a", seed=1, max_tokens=30, ban_strategy=strategy)

    shared = run(**rules("ab"), script=[rules("ac"), rules("bc"), {}])
    joined = [{key: rules("ab")[key] + rules(word)[key] for key in ("bans", "biases")} for word in ("ac", "bc")]
    assert shared.text == run(script=[*joined, rules("ab")]).text
    assert "ac" not in shared.text[:30] and "ac" in shared.text[30:]


@pytest.mark.parametrize("seed", range(10))
def test_stops_are_found_as_by_a_plain_search(seed):
    dice = random.Random(seed)
    words = ["".join(dice.choices("abc", k=dice.randint(1, 4))) for _ in range(20)]
    stops = words[:4]
    for text in words:
        begun = (at for at in range(len(text)) for stop in stops if stop.startswith(text[at:]) and stop != text[at:])
        assert Stops(stops, 0).reach(text) == min(begun, default=len(text))


def test_a_sweep_takes_line_breaks_and_long_values():
    assert read_sweep("prompt=a\rb,c\r\n") == ("prompt", ["a b", "c"])
    assert read_sweep("prompt=" + "a" * 140_000) == ("prompt", ["a" * 140_000])


@pytest.mark.parametrize(
    "source", ["(?s)a.*bb", r"\ba[^c]*?b\b", "(?i)A.+ b$", "(a).*\\1b", "a.*(?=bb)", "a(b|.*c){2}"]
)
@pytest.mark.parametrize("seed", range(8))
def test_a_long_partial_match_is_followed_as_a_short_one_is(monkeypatch, source, seed):
    text = "".join(random.Random(seed).choices("ab c\n", [4, 3, 4, 1, 1], k=60))

    def states(far):
        monkeypatch.setattr(regexes, "_FAR", far)
        matcher = regexes.RegexBan(0, "", source).start(seed)
        for end in range(seed, len(text), 1 + seed % 3):
            matcher = matcher.advance(text[:end])
            yield matcher.reach, matcher.matches, matcher.waiting

    assert list(states(0)) == list(states(1000))


def test_a_growing_call_is_read_as_a_whole_one_is_even_after_a_rewind():
    form, bookmarks = FORMATS["hermes"], {}
    arguments = {"a": [{"b": 'x"}' * 9, "c": [1, 2]}] * 3, "d": "y" * 50, "e": {"f": None}}
    first = form.write("f", json.dumps(arguments))
    texts = [reply[:end] for reply in (first, first.replace('"d"', '"longer"')) for end in range(len(reply) + 1)]
    for text in texts[: len(first)] + texts[-80:]:
        reading = read_reply(text, form.syntax, {"f": {}}, bookmarks=bookmarks)
        assert reading == read_reply(text, form.syntax, {"f": {}})
    assert bookmarks and reading.calls[0].arguments["longer"] == "y" * 50

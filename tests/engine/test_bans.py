"""What bans do to a run."""

import math
import re
from itertools import pairwise

import pytest

import playground
from playground import Preset
from playground.errors import PresetError
from tests.engine.runs import GREEDY, CancelAfter, greedy, lines_run, names, replay, run, stage
from tests.support.table_model import BYTES, END, TableModel, constant, noise, writes

WORDS = [" Par", "is", " Paris", " New", " York", " ministr", "ations", " mini", " red", " ha", " ho", " a", " b", " c"]


def writer(*texts):
    return TableModel(WORDS + BYTES, writes(*texts))


def table(pieces, rows):
    """Logits by the text so far. After any other text the model ends."""
    return TableModel(
        pieces, lambda model, tokens: model.row(rows.get(model.vocabulary.decode(tokens).decode(), {END: 0}))
    )


CASES = [  # the ban, the prompt, what the model likes best, and what is left of it
    ("Paris", "It is", [" Paris.", " PARIS.", " paris.", " Lyon."], " Lyon."),
    ("red", "So", [" Red.", " RED", " bored reductively"], " bored reductively"),
    ("aria", "A", [" variable"], " variable"),
    ("猫", "A", [" 黒猫が", " 黒犬が"], " 黒犬が"),
    ("couldn't help but", "I", [" couldn’t help but", " couldn't  help\nbut", " did"], " did"),
    ("ministrations", "Her", [" ministrations", " minimalist"], " minimalist"),
    ("ha ha ho", "So", [" ha ha ha ho", " ha hum"], " ha hum"),
    ("New York", "In New", [" York", " Jersey"], " Jersey"),
    ("New York", "In New York", [" now"], " now"),
]


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize(("ban", "prompt", "liked", "left"), CASES)
def test_a_banned_text_gives_way_to_the_next_best(strategy, ban, prompt, liked, left):
    # Each text is made of words, or of single bytes. There is no other, so the search must find what is left.
    likes = writes(*(prompt + text for text in liked), rest=-math.inf)
    hold = {"regex": r"[\s\S]*#"}  # keeps all text provisional
    result = greedy(
        TableModel([" bored", " reductively", *WORDS, *BYTES], likes),
        prompt=prompt,
        bans=[ban, hold],
        ban_strategy=strategy,
    )
    assert (result.text, result.finish_reason) == (left, "eos")


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
def test_a_strong_bias_on_part_of_a_word_does_not_get_round_its_ban(strategy):
    model = TableModel(WORDS, constant({" Par": -20, "is": 3, " Paris": 3, " a": 2}))
    keys = {"prompt": " a", "biases": [{"ids": model.ids(" Par"), "bias": 23}], "max_tokens": 30}
    assert re.search(r"Paris\b", run(model, **keys).text)
    text = run(model, **keys, bans=["Paris"], ban_strategy=strategy).text
    assert " Par" in text and not re.search(r"Paris\b", text)


@pytest.mark.parametrize(("strategy", "text"), [("rewind", " mini"), ("lookahead", " mini"), ("mask", " ministr")])
def test_only_a_mask_strands_half_a_word(strategy, text):
    model = table(["Her", *WORDS], {"Her": {" ministr": 0, " mini": -1}, "Her ministr": {"ations": 0, END: -9}})
    result = greedy(model, prompt="Her", bans=["ministrations"], ban_strategy=strategy)
    assert result.text == text
    assert bool(result.rewinds) == (strategy != "mask")


def test_a_rewind_goes_to_the_earliest_match_and_rules_a_token_out_after_that_prefix_only():
    rows = {"x": {" a": 0, " ho": -1}, "x a": {" b": 0}, "x a b": {" c": 0}, "x ho": {" a": 0}}
    result = greedy(table(["x", *WORDS], rows), prompt="x", bans=["b c", "a b c"])
    assert [(rewind.position, rewind.rule, rewind.text) for rewind in result.rewinds] == [(0, "bans[1]", " a b c")]
    assert result.text == " ho a"
    assert stage(result.steps[0], "bans[1]")[" a"] is None
    assert (result.steps[0].changed_by, result.steps[0].instead_of.text) == ("bans[1]", " a")


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize("ending", [{"max_tokens": 2}, {"stop": ["s"]}, {"stop": ["!"]}, {}])
@pytest.mark.parametrize("last", ["s", "!", END])
def test_a_run_does_not_end_on_a_banned_word(strategy, ending, last):
    rows = {"x": {" a": 0}, "x a": {" red": 0, " b": -1}, "x a red": {last: 0}}
    result = greedy(table(["x", "s", "!", *WORDS], rows), prompt="x", bans=["red"], ban_strategy=strategy, **ending)
    survives = last == "s" and strategy != "mask" and ending in ({}, {"stop": ["!"]})
    assert result.text == (" a reds" if survives else " a b")


def test_text_that_was_rewound_triggers_no_stop_string():
    result = greedy(writer("x a b c", "x ho"), prompt="x", bans=["a"], stop=["b c"])
    assert (result.text, result.finish_reason) == (" ho", "eos")


def test_lookahead_changes_the_lead_up_where_rewinding_cannot():
    rows = {"x": {" a": 0, " b": -0.1}, "x a": {" red": 0, " ho": -9}, "x b": {" c": 0}}
    model, keys = table(["x", *WORDS], rows), {"prompt": "x", "bans": ["red"]}
    assert greedy(model, **keys).text == " a ho"
    assert greedy(model, **keys, ban_strategy="lookahead").text == " b c"
    assert greedy(model, **keys, ban_strategy="lookahead", lookahead={"tokens": 0}).text == " a ho"


def test_lookahead_grows_its_branches_in_one_batch_and_keeps_the_likeliest():
    rows = {"x": {" red": 0, " a": -1, " b": -1.2, " c": -3}, "x a": {" ha": 0, " ho": 0, " b": 0, " c": 0}}
    model = table(["x", *WORDS], rows)
    assert greedy(model, prompt="x", bans=["red"], ban_strategy="lookahead").text == " b"
    assert max(map(len, model.calls)) == 3


def test_a_cancel_at_any_moment_of_a_lookahead_leaves_clean_text():
    model, finishes = writer("x a red red", "x b red", "x c c"), set()
    preset = Preset(prompt="x", bans=["red"], ban_strategy="lookahead", sampling=GREEDY)
    for patience in range(12):
        result = replay(playground.stream(model, preset, cancel=CancelAfter(patience)))["guided"]
        assert "red" not in result.text
        finishes.add(result.finish_reason)
    assert finishes == {"cancelled", "eos"}


@pytest.mark.parametrize("ban", ["a b c", {"regex": "a b+ c"}, {"repeat": 3}])
def test_text_streams_before_the_run_ends(ban):
    events = list(playground.stream(writer("x a b ho ha red"), Preset(prompt="x", bans=[ban], sampling=GREEDY)))
    last_step = max(index for index, event in enumerate(events) if event.type == "step")
    assert "".join(event.text for event in events[:last_step] if event.type == "text").startswith(" a b ho ha")


def test_a_repeat_ban_lets_no_run_of_words_come_twice():
    model = TableModel(WORDS, constant({" a": 2, " b": 1, " c": 0, " ha": -1}))
    words = greedy(model, prompt=" a a a", bans=[{"repeat": 2}], max_tokens=7).text.split()
    assert len(set(pairwise(words))) == 6
    assert greedy(model, prompt=" a a a", bans=[{"repeat": 2}], max_tokens=2).text == " a a"  # the prompt is not output


def test_max_rewinds_ends_the_run_with_clean_text_and_names_the_rule():
    result = greedy(writer("x a red", "x a Red", "x a RED", "x a b"), prompt="x", bans=["red"], max_rewinds=1)
    assert (result.finish_reason, len(result.rewinds)) == ("dead_end", 1)
    assert "red" not in result.text.lower()
    assert "max_rewinds (1)" in result.warnings[0] and "bans[0]" in result.warnings[0]


@pytest.mark.parametrize("sampling", [{}, GREEDY, {"top_p": 0.5}])
def test_with_every_token_ruled_out_the_run_is_a_dead_end(sampling):
    model = TableModel(WORDS)
    result = run(model, biases=[{"ids": list(range(model.size)), "bias": "-inf"}], sampling=sampling)
    assert (result.finish_reason, result.token_ids) == ("dead_end", [])
    assert "biases[0]" in result.warnings[0]


def test_a_soft_ban_lowers_a_phrase_by_its_penalty_and_spares_words_with_the_same_first_token():
    model = table(["x", *WORDS], {"x": {" Par": 0, " a": 0}, "x Par": {"is": 0, "ations": 0}})
    count, penalty = 800, 1.5
    keys = {"prompt": "x", "trace_top_k": 0, "max_tokens": 2}
    plain = [run(model, seed=seed, **keys).text for seed in range(count)]
    soft = [run(model, seed=seed, bans=[{"text": "Paris", "penalty": penalty}], **keys).text for seed in range(count)]
    rate = 0.5 / (1 + math.exp(penalty))  # P(" Par" still wins) * P("is")
    assert abs(soft.count(" Paris") / count - rate) < 3 * math.sqrt(rate * (1 - rate) / count)
    assert all(before == after for before, after in zip(plain, soft, strict=True) if before != " Paris")


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
def test_a_soft_ban_is_paid_once_and_a_phrase_that_still_wins_stands(strategy):
    model = table(["x", *WORDS], {"x": {" red": 5, " a": 0}})
    result = greedy(model, prompt="x", bans=[{"text": "red", "penalty": 2}], ban_strategy=strategy)
    assert result.text == " red"
    assert names(result.steps[0])[1] == "bans[0]"
    assert stage(result.steps[0], "bans[0]")[" red"] == 3


def test_a_late_step_does_no_more_work_than_an_early_one():
    model = TableModel(WORDS, constant({" a": 0, " b": 0, " c": 0}))
    preset = Preset(prompt=" a", bans=["a b red", {"regex": "c c ho"}], stop=[" b ho"], max_tokens=600, seed=0)
    events = playground.stream(model, preset)

    def advance(steps):
        for _ in range(steps):
            next(event for event in events if event.type == "step")

    advance(10)
    early = lines_run(lambda: advance(60))
    advance(450)
    assert lines_run(lambda: advance(60)) < 1.2 * early


@pytest.mark.parametrize(
    "keys",
    [
        {"bans": [{"regex": "(a|aa)+b$x"}]},
        {"biases": [{"text": "x", "bias": 1, "when": {"after": "(a|aa)+(?=b)"}}]},
    ],
)
def test_a_regex_that_runs_out_of_time_leaves_the_text_so_far(keys):
    model = TableModel(["a" * 60 + "!", *BYTES], writes(">fine text. " + "a" * 60 + "! More."))
    with pytest.raises(playground.RunError, match=r"^b.*\[0\].*time limit") as caught:
        playground.generate(model, Preset(prompt=">", sampling={"temperature": 0}, **keys))
    assert caught.value.results["guided"].text.startswith("fine text. ")
    assert isinstance(caught.value, PresetError)


def test_a_regex_with_a_reset_start_holds_and_rewinds_to_that_start():
    model = writer("> Paris is a city", "> Paris was a city", "> Rome")
    result = greedy(model, prompt=">", bans=[{"regex": r"Paris \Kis a city"}])
    assert result.text == " Paris was a city"


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize(("regex", "text"), [(" reductively", " reductively"), (" red(dish| car)", " reddish")])
def test_a_ban_lets_a_grammar_through_a_longer_word(strategy, regex, text):
    result = greedy(writer("> red car"), prompt=">", regex=regex, bans=["red"], ban_strategy=strategy)
    assert (result.text, result.finish_reason) == (text, "complete")


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
@pytest.mark.parametrize(("word", "wanted", "other"), [("서울", "서울은", "부산은"), ("חיפה", "בחיפה", "עכו")])
def test_a_ban_holds_where_a_script_attaches_particles_or_prefixes(strategy, word, wanted, other):
    model = TableModel([wanted, other, *BYTES], writes(f"{wanted}. {wanted}.", f"{wanted}. {other}."))
    assert word not in greedy(model, prompt=f"{wanted}. ", token_healing=False, bans=[word], ban_strategy=strategy).text


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize("unspaced", [["Paris"], ["Par", "is"]])
def test_a_word_that_was_taken_back_cannot_come_again_without_its_space(strategy, unspaced):
    model = TableModel(
        [" of", " Paris", " Rome", *unspaced, ".", ">"], writes("> of Paris.", "> ofParis.", "> of Rome.")
    )
    keys = {"bans": ["Paris"], "ban_strategy": strategy, "lookahead": {"tokens": 0}}
    assert greedy(model, prompt=">", **keys).text == " of Rome."


def test_a_soft_ban_costs_the_word_as_much_without_its_space():
    model = TableModel([" of", " Paris", " Rome", "Paris", ".", ">"], writes("> of Paris.", "> ofParis.", "> of Rome."))
    assert greedy(model, prompt=">", bans=[{"text": "Paris", "penalty": 9}]).text == " of Rome."


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
def test_the_word_is_left_alone_inside_longer_ones_elsewhere(strategy):
    model = TableModel([" a", " phone", " i", "Phone", " new", ">"], writes("> a phone", "> a new iPhone"))
    assert greedy(model, prompt=">", bans=["phone"], ban_strategy=strategy).text == " a new iPhone"


PETS = "(cat [a-z]{1,8} meow|dog [a-z]{1,8} woof)"


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize(
    "regex",
    [PETS, f"[a-z]{{2,6}} [a-z]{{2,6}} {PETS}", f"[a-z]{{3}} (cow [a-z]{{5}} meow|{PETS})"],
    ids=["first", "later", "third"],
)
def test_repeated_failure_backs_out_to_the_choice_that_doomed_the_text(strategy, regex):
    model = TableModel(["cat", " cat", "ca", "cow", "dog", " meow", *"abcdefghijklmnopqrstuvwxyz "], noise(spread=1))
    biases = [{"text": word, "exact": True, "bias": 20} for word in ("cat", " cat", "cow")]
    result = greedy(model, regex=regex, bans=["meow"], biases=biases, ban_strategy=strategy, lookahead={"branches": 2})
    assert (result.finish_reason, result.text[-4:]) == ("complete", "woof")
    assert regex != PETS or len(result.rewinds) < 100


@pytest.mark.parametrize("strategy", ["rewind", "lookahead"])
@pytest.mark.parametrize("longer", ["Shakespeares", "unShakespeare"])
def test_a_rewind_that_leads_to_a_longer_word_earns_a_warning_whose_advice_works(strategy, longer):
    model = TableModel(
        [" Shakespeare", f" {longer}", " Bacon", ".", ">"], writes("> Shakespeare.", f"> {longer}.", "> Bacon.")
    )
    keys = {"prompt": ">", "ban_strategy": strategy}
    (warning,) = greedy(model, bans=["cat", "shakespeare"], **keys).warnings
    assert re.match(rf"bans\[1\]: .*'{longer}'.*match to substring", warning)
    wider = greedy(model, bans=[{"text": "shakespeare", "match": "substring"}], **keys)
    assert (wider.text, wider.warnings) == (" Bacon.", [])


def test_a_longer_word_that_no_rewind_led_to_earns_no_warning():
    model = TableModel([" red", " a", " bored", ".", ">"], writes("> red.", "> a bored."))
    result = greedy(model, prompt=">", bans=["red"])
    assert (result.text, len(result.rewinds), result.warnings) == (" a bored.", 1, [])

"""The logits processor in a bare loop over a table model, against the engine's own run."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import playground
from backends.hosts import Host
from playground import PlaygroundError, Preset
from playground.errors import PresetError
from playground.processor import PresetProcessor
from tests.engine.runs import GREEDY, quick
from tests.support.table_model import ASCII, CHATML, CHATML_TOKENS, TableModel, constant, noise, writes

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # those come late, from any test

PIECES = ["a", "b", "c", " ", " a", " b", "ab", "."]
WORDS = [" red", " blue", " of", "Paris", " Paris", " Rome", *ASCII]


def processor_for(model, *, peeks=True, sample=False, **keys):
    host = Host("table", model.vocabulary, lambda: set(model.vocabulary.end_ids), (lambda: model) if peeks else None)
    return PresetProcessor(Preset(**{"sampling": GREEDY} | keys), host, sample=sample)


def write(model, processor, *prompts, steps=12, extra=0):
    """Greedy, left-padded with the end token, and with `extra` logits beyond the vocabulary that would win."""
    end, width = model.vocabulary.end_ids[0], max(map(len, prompts))
    rows = [list(prompt) for prompt in prompts]
    for _ in range(steps):
        ids = np.array([[end] * (width - len(prompt)) + row for prompt, row in zip(prompts, rows, strict=True)])
        logits = np.array([[*model.next_logits(row), *[99] * extra] for row in rows], dtype=np.float32)
        for row, token in zip(rows, processor(ids, logits).argmax(-1).tolist(), strict=True):
            row.append(token)
        if all(row[-1] == end for row in rows):
            break
    return [row[len(prompt) :] for prompt, row in zip(prompts, rows, strict=True)]


def said(model, processor, prompt, **options):
    (tokens,) = write(model, processor, model.vocabulary.encode(prompt), **options)
    return model.vocabulary.decode(tokens).decode().partition("<end>")[0]


words = st.text("abc ", min_size=1, max_size=4).filter(str.strip)
rules = st.fixed_dictionaries(
    {},
    optional={
        "biases": st.lists(
            st.fixed_dictionaries(
                {"text": words, "bias": st.sampled_from([-4, 3])},
                optional={"times": st.just(1), "when": st.sampled_from([{"after": "b$"}, {"candidates": ["c"]}])},
            ),
            max_size=2,
        ),
        "bans": st.lists(
            st.fixed_dictionaries({"text": words, "match": st.just("substring")}, optional={"penalty": st.just(2)}),
            max_size=2,
        ),
        "regex": st.sampled_from([r"[abc ]{2,6}\.", "( a| b)+c"]),
        "stop": st.just(["b."]),
        "ignore_eos": st.booleans(),
    },
)
penalties = st.fixed_dictionaries(
    {}, optional={"dry_multiplier": st.just(2), "repetition_penalty": st.just(1.5), "frequency_penalty": st.just(1)}
)


@quick(30)
@given(rules, penalties, st.integers(0, 99))
def test_each_row_of_a_padded_batch_is_the_engines_greedy_text(keys, sampling, seed):
    model, prompts = TableModel(PIECES, noise(seed)), ["a", "a b.c", "ab a"]
    keys |= {"sampling": sampling | GREEDY, "ban_strategy": "mask", "max_tokens": 12}
    ours = [playground.generate(model, prompt=prompt, **keys) for prompt in prompts]
    assume(not any(result.rewinds or result.finish_reason == "dead_end" for result in ours))
    processor, end = processor_for(model, **keys), model.id("<end>")
    for _ in range(2):
        theirs = write(model, processor, *(result.prompt_ids for result in ours), extra=3)
        assert [[token for token in row if token != end] for row in theirs] == [
            [token for token in result.token_ids if token != end] for result in ours
        ]


@quick(25)
@given(
    rules, st.sampled_from([{}, {"xtc_probability": 0.5}, {"adaptive_target": 0.3, "min_p": 0.1}]), st.integers(0, 99)
)
def test_with_its_own_prompt_and_samplers_it_writes_the_seeded_text(keys, sampling, seed):
    model = TableModel(PIECES, noise(seed))
    keys |= {"prompt": "a b ", "sampling": sampling, "seed": seed, "ban_strategy": "mask", "max_tokens": 12}
    ours = playground.generate(model, **keys)
    assume(not ours.rewinds and ours.finish_reason != "dead_end")
    processor = processor_for(model, sample=True, **keys)
    assert processor.prompt_ids == ours.prompt_ids
    assert processor.text(write(model, processor, processor.prompt_ids)[0]) == ours.text


@quick(15)
@given(st.lists(words, min_size=2, max_size=5), st.sampled_from(["a", "a "]), st.integers(0, 99))
def test_a_greedy_select_takes_the_engines_option(options, prompt, seed):
    model = TableModel(PIECES, noise(seed))
    keys = {"prompt": prompt, "select": {"options": [*options, "c"], "method": "greedy"}, "bans": ["ab"]}
    processor = processor_for(model, **keys)
    assert processor.text(write(model, processor, processor.prompt_ids)[0]) == playground.generate(model, **keys).text


def test_without_a_seed_equal_rows_draw_their_own_tokens():
    model = TableModel(PIECES)
    processor = processor_for(model, sample=True, sampling={"temperature": 9}, regex="[abc]{12}")
    texts = {processor.text(row) for row in write(model, processor, *[processor.prompt_ids] * 4)}
    assert [len(text) for text in texts] == [12] * 4


def test_a_constraint_waits_for_the_thought():
    chat = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    model = TableModel(
        ["<think>", "</think>", *ASCII],
        writes(chat + "<think>hm</think>\n\nno"),
        specials=CHATML_TOKENS,
        chat_template=CHATML,
    )
    keys = {"prompt": "Hi", "prompt_format": "chat", "thinking": True, "regex": "yes|no"}
    ours = playground.generate(model, **keys)
    (tokens,) = write(model, processor_for(model, **keys), ours.prompt_ids)
    assert model.vocabulary.decode(tokens).decode() == ours.text + "<end>" == "<think>hm</think>\n\nno<end>"


def test_a_refused_word_does_not_come_back_without_its_space():
    model = TableModel(WORDS, constant({" Paris": 3, "Paris": 2, " Rome": 1}))
    assert said(model, processor_for(model, bans=["Paris"]), "city of", steps=1) == " Rome"


def test_a_constraint_is_not_followed_into_a_banned_option():
    model = TableModel(WORDS, writes("x old Paris", "x Rome"))
    keys = {"regex": " old Paris| Rome", "bans": ["Paris"], "ban_strategy": "mask", "sampling": GREEDY}
    assert said(model, processor_for(model, **keys), "x") == playground.generate(model, prompt="x", **keys).text


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"negative_prompts": ["cats"]}, "negative_prompts[0]"),
        ({"bans": ["a", {"regex": "b+"}]}, "bans[1]"),
        ({"bans": [{"repeat": 2}]}, "bans[0]"),
        ({"select": {"options": ["a", "b"]}}, "select"),
        ({"bans": ["a"], "conditioning": "particles"}, "conditioning"),
        ({"script": [{"feed": "a"}]}, "script"),
    ],
)
def test_what_a_host_cannot_do_is_refused_by_name(keys, name):
    with pytest.raises(PresetError, match=r"playground\.generate on the loaded model") as refusal:
        processor_for(TableModel(), **keys)
    assert [field for field, _ in refusal.value.problems] == [name]


def test_without_the_model_a_long_word_is_held_back_and_cannot_be_promoted():
    model = TableModel(WORDS, writes("in 1984", "in 1918"))
    with pytest.raises(PresetError, match=r"biases\[0\]: .* model="):
        processor_for(model, peeks=False, biases=[{"text": "1918", "bias": 5}])
    processor = processor_for(model, peeks=False, biases=[{"text": "1984", "bias": -100}])
    with pytest.warns(UserWarning, match=r"biases\[0\]: .* may differ"):
        assert said(model, processor, "in") == " 198"
    assert said(model, processor_for(model, biases=[{"text": "1984", "bias": -100}]), "in") == " 1918"


@pytest.mark.parametrize(
    ("keys", "prompt", "name"),
    [
        ({}, "x ", "token_healing"),
        ({"json_schema": {"type": "null"}, "schema_in_prompt": True}, "x", "schema_in_prompt"),
        ({"sampling": {"xtc_probability": 1}}, "x", "sampling: .* xtc_probability"),
        ({"bans": ["{{word}}"]}, "x", "{{word}}"),
    ],
)
def test_what_would_differ_from_the_engine_is_named(keys, prompt, name):
    model = TableModel(WORDS)
    with pytest.warns(UserWarning, match=name):
        said(model, processor_for(model, **keys), prompt, steps=1)


def test_a_dead_end_raises_and_leaves_a_host_that_ignores_errors_only_the_end():
    model = TableModel(WORDS)
    processor = processor_for(model, regex=" red!| b", biases=[{"ids": model.ids("!"), "bias": "-inf"}])
    prompt, scores = [model.id("x")], np.zeros(model.size, dtype=np.float32)
    processor(np.array(prompt), scores)
    with pytest.raises(PresetError, match=r"biases\[0\], regex: no token is left"):
        processor(np.array([*prompt, model.id(" red")]), scores)
    assert np.flatnonzero(scores > -np.inf).tolist() == [model.id("<end>")]

    beams, scores = np.array([[*prompt, model.id(" red")], [*prompt, model.id(" ")]]), np.zeros((2, model.size))
    with pytest.warns(UserWarning, match="a beam"):
        assert processor(beams, scores).max(-1).tolist() == [-1e9, 0]


def test_a_finished_text_can_be_the_next_prompt():
    model = TableModel(WORDS, constant({"a": 1}, rest=0))
    processor, prompt = processor_for(model, regex="ab"), model.ids("x")
    (first,) = write(model, processor, prompt)
    assert write(model, processor, prompt + first) == [first] == [model.ids("a", "b", "<end>")]


def test_wrong_objects_are_refused():
    with pytest.raises(PlaygroundError, match=r"tokenizer: expected .* not a str"):
        playground.logits_processor(Preset(), "gpt2")
    with pytest.raises(PlaygroundError, match="Give the model's own"):
        processor_for(TableModel())(np.array([[1]]), np.zeros((1, 5000)))


def test_it_imports_no_web_library():
    names = {"fastapi", "gradio", "httpx", "starlette", "uvicorn", "torch"}
    code = f"import sys; from playground import logits_processor; sys.exit(sorted({names} & sys.modules.keys()) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)

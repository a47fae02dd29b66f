"""The promise of a ban, on vocabularies that can spell the same text in many ways."""

import re
import unicodedata
import zlib

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import playground
from playground import Preset
from tests.engine.runs import CancelAfter, quick, replay
from tests.support.table_model import END, TableModel

LETTERS = ["a", "b", "A", " ", ".", "é", "猫"]
FRAGMENTS = [b"\xc3", b"\xa9", b"\xa9 ", b"a\xc3", b"\xe7", b"\x8c\xab", b"\xe7\x8c", b"\xab", b"\xaba"]
MERGES = ["ab", "ba", " a", " b", "a ", "b a", "aa", "ab ", " ab", "a.", ". ", "B", "\n", "  ", "bé", "猫a", "e\u0301"]
REGEXES = [r"ab+a", r"\bab?\b", r"a[^.]{1,3}b", r"b$", r"a(?!b)", r"(?i)a a", r"(?<=b) ", r"(.)\1", r"a(?=b\.)", r"b\B"]
HAN = "\u4e00-\u9fff"
WORD = rf"(?:[^\W{HAN}]|\u0301)"


def texts(alphabet, longest):
    return st.lists(st.sampled_from(alphabet), min_size=1, max_size=longest).map("".join)


BANS = st.one_of(
    st.fixed_dictionaries(
        {
            "text": texts(LETTERS, 3).filter(str.strip),
            "match": st.sampled_from(["word", "substring"]),
            "case_sensitive": st.booleans(),
        }
    ),
    st.sampled_from(["a*", "*b", "a* b*", "b*a", "a *"]).map(lambda text: {"text": text, "wildcards": True}),
    st.sampled_from(REGEXES).map(lambda regex: {"regex": regex}),
    st.integers(1, 2).map(lambda size: {"repeat": size}),
)


def matches(ban, prompt, reply):
    """The documented meaning of a ban, by trying every span with `re`."""
    if "repeat" in ban:
        words = re.findall(f"{WORD}+|[{HAN}]", unicodedata.normalize("NFC", reply.lower()))
        runs = [tuple(words[at : at + ban["repeat"]]) for at in range(len(words) - ban["repeat"] + 1)]
        return len(set(runs)) < len(runs)
    text, pattern = prompt + reply, ban.get("regex")
    if pattern is None:
        whole = ban.get("match", "word") == "word"
        phrase = re.sub(" +", " ", ban["text"].strip() if whole else ban["text"])
        parts = {" ": r"\s+", "*": f"{WORD}*", "é": "(?:é|e\u0301)"}
        pattern = "".join(parts.get(char, re.escape(char)) for char in phrase)
        if phrase[-1] == " ":  # more of the same white space is no new match
            pattern = pattern.removesuffix(r"\s+") + r"\s"
        if whole and phrase[0] not in ".猫":
            pattern = f"(?<!{WORD}){pattern}"
        if whole and phrase[-1] not in ".猫":
            pattern = f"{pattern}(?<={WORD})(?!{WORD})"
        pattern = pattern if ban.get("case_sensitive") else f"(?i){pattern}"
    return any(
        (found := re.compile(f"{pattern}(?<=^[\\s\\S]{{{end}}})").search(text)) and found[0]
        for end in range(len(prompt) + 1, len(text) + 1)
    )


def sparse(seed, share):
    """Random logits, of which only `share` are possible, so that there are dead ends to get out of."""

    def table(model, tokens):
        random = np.random.default_rng([seed, zlib.crc32(repr(tokens).encode())])
        row = np.where(random.random(model.size) < share, random.normal(0, 2, model.size), -np.inf)
        row[random.integers(model.size - 1)] = 0
        return row

    return table


@st.composite
def runs(draw, *, share, longest):
    extra = draw(st.lists(st.sampled_from(MERGES + FRAGMENTS), max_size=10))
    model = TableModel(LETTERS + extra, sparse(draw(st.integers(0, 999)), draw(share)))
    keys = {
        "prompt": draw(texts(LETTERS, 3)),
        "bans": draw(st.lists(BANS, min_size=1, max_size=4)),
        "stop": draw(st.lists(texts(LETTERS, 2), max_size=2)),
        "max_tokens": draw(st.integers(1, longest)),
        "lookahead": {"branches": draw(st.integers(2, 3)), "tokens": draw(st.integers(0, 3))},
        "sampling": draw(st.sampled_from([{}, {"temperature": 0}, {"top_k": 2}])),
        "seed": draw(st.integers(0, 99)),
        "trace_top_k": 1,
    }
    return model, keys


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@quick(100)
@given(
    runs(share=st.sampled_from([0.2, 1]), longest=14),
    st.sampled_from([0, 2, 1000, 1000]),
    st.just(10**6) | st.integers(0, 20),
    st.lists(st.sampled_from([{"text": "a", "penalty": 2}, {"regex": "b.", "penalty": 1}]), max_size=1),
)
def test_the_final_text_holds_no_match_however_the_run_ends(strategy, case, max_rewinds, patience, soft):
    model, keys = case
    preset = Preset(**keys | {"bans": keys["bans"] + soft}, ban_strategy=strategy, max_rewinds=max_rewinds)
    result = replay(playground.stream(model, preset, cancel=CancelAfter(patience)))["guided"]
    note(f"{[step.token.text for step in result.steps]}, {result.finish_reason}")

    assert [ban for ban in keys["bans"] if matches(ban, keys["prompt"], result.text)] == []
    assert not any(stop in result.text for stop in keys["stop"])
    assert len(result.steps) <= keys["max_tokens"]
    assert len(result.rewinds) <= max_rewinds
    spelt = "".join(step.text for step in result.steps)
    if result.finish_reason == "stop":
        assert any(spelt.startswith(result.text + stop) for stop in keys["stop"])
    else:
        assert spelt == result.text


def clean_endings(model, keys, tokens, steps_left, *, masked):
    """Brute force: every clean way to finish the reply `tokens`."""
    prompt, vocabulary = model.vocabulary.encode(keys["prompt"]), model.vocabulary
    phrases = [ban for ban in keys["bans"] if "text" in ban]
    for token in np.flatnonzero(model.next_logits(prompt + tokens) > -np.inf).tolist():
        ends = token in vocabulary.end_ids
        data = vocabulary.decode(tokens if ends else (*tokens, token))
        reply = re.sub(rb"(\xc3|\xe7\x8c?)\Z", b"", data).decode(errors="replace")
        if masked and any(matches(ban, keys["prompt"], reply) for ban in phrases):
            continue
        if not ends and steps_left > 1:
            yield from clean_endings(model, keys, (*tokens, token), steps_left - 1, masked=masked)
        elif not any(matches(ban, keys["prompt"], reply) for ban in keys["bans"]):
            yield reply


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize("all_provisional", [False, True])
def test_a_dead_end_comes_only_when_brute_force_finds_no_clean_text(strategy, all_provisional):
    outcomes = set()

    @quick(60)
    @given(runs(share=st.sampled_from([0.05, 0.15]), longest=4))
    def check(case):
        model, keys = case
        # This ban never matches, but always could, so no text is final and the search must be complete from the start.
        keys |= {"stop": [], "bans": keys["bans"] + [{"regex": r"[\s\S]*#"}] * all_provisional}
        preset = Preset(**keys, ban_strategy=strategy, token_healing=False)
        result = replay(playground.stream(model, preset))["guided"]
        outcomes.add(result.finish_reason)
        if result.finish_reason == "dead_end":
            assert "dead_end" in result.warnings[0] and "bans[" in result.warnings[0]
            assert not (all_provisional and result.token_ids)
            left = keys["max_tokens"] - len(result.token_ids)
            assert list(clean_endings(model, keys, tuple(result.token_ids), left, masked=strategy == "mask")) == []

    check()
    assert {"dead_end", "length"} <= outcomes


@quick(40)
@given(runs(share=st.just(1), longest=5))
def test_a_mask_rules_out_exactly_the_tokens_that_would_complete_a_phrase(case):
    model, keys = case
    phrases = [ban for ban in keys["bans"] if "text" in ban] or [{"text": "ab"}]
    keys |= {"bans": phrases, "stop": [], "sampling": {}, "trace_top_k": 100}
    result = playground.generate(model, Preset(**keys, ban_strategy="mask"))
    vocabulary = model.vocabulary

    def text(tokens):
        data = vocabulary.decode(result.prompt_ids + tokens).removeprefix(END.encode())
        return re.sub(rb"(\xc3|\xe7\x8c?)\Z", b"", data).decode(errors="replace")

    for count, step in enumerate(result.steps):
        so_far = max(text(result.token_ids[:count]), keys["prompt"], key=len)
        allowed = next((each for each in step.stages if each.name == "token_healing"), step.stages[0])
        for token, before, after in zip(step.candidates, allowed.logits, step.stages[-1].logits, strict=True):
            if before is not None and token.text != END:
                added = text([*result.token_ids[:count], token.id]).removeprefix(so_far)
                assert (after is None) == any(matches(ban, so_far, added) for ban in phrases), (so_far, added)

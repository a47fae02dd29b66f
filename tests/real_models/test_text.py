"""Bytes, healing and bans, on real vocabularies."""

import re

import pytest

from playground import Preset, TextEvent, compare, generate, stream

GREEDY = {"temperature": 0}
FRANCE = "The capital of France is"


def test_characters_that_span_tokens_arrive_whole(each_backend):
    wanted = "🦜 鸚鵡"
    for keys in ({"regex": wanted}, {"select": {"options": [wanted]}}, {"script": [{"feed": wanted, "max_tokens": 0}]}):
        events = list(stream(each_backend, Preset(prompt="Parrot:\n", seed=0, **keys)))
        result = events[-1].result
        assert "".join(event.text for event in events if isinstance(event, TextEvent)) == result.text == wanted
        assert result.steps[0].token.text.startswith("\\xf0")
        assert not any("\ufffd" in token.text for step in result.steps for token in (step.token, *step.candidates))


def test_a_character_that_is_cut_short_is_left_out(each_backend):
    rule = {"ids": each_backend.vocabulary.encode("🦜")[:1], "bias": 100}
    result = generate(each_backend, Preset(prompt="Parrot:\n", biases=[rule], max_tokens=1, seed=0))
    assert (len(result.steps), result.text) == (1, "")


@pytest.mark.parametrize(("name", "token"), [("smol", 15069), ("smol_gguf", 15069), ("gpt2", 10097)])
def test_a_token_of_over_32_bytes_appears_whole(request, name, token):
    reference = request.getfixturevalue(f"{name.removesuffix('_gguf')}_reference")
    preset = Preset(prompt="A", biases=[{"ids": [token], "bias": 100}], max_tokens=1, seed=0)
    text = generate(request.getfixturevalue(name), preset).text
    assert text == reference.tokenizer.decode([token])
    assert len(text.encode()) > 32


def test_healing_lets_a_url_go_on(each_backend):
    preset = Preset(prompt='The link is <a href="http:', token_healing=True, max_tokens=2, sampling=GREEDY)
    result = generate(each_backend, preset)
    assert (result.healed, result.steps[0].token.text) == (":", "://")
    assert result.text.startswith("//")


def test_a_trailing_space_is_healed_and_not_doubled(each_backend):
    result = generate(each_backend, Preset(prompt=FRANCE + " ", max_tokens=1, sampling=GREEDY))
    assert (result.healed, result.steps[0].token.text, result.text) == (" ", " Paris", "Paris")


def test_a_special_token_is_never_healed(each_backend):
    result = generate(each_backend, Preset(prompt="Hi<|im_start|>", token_healing=True, max_tokens=1, seed=0))
    assert (result.healed, result.prompt_ids[-1]) == ("", 1)


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
def test_with_paris_banned_only_the_unguided_side_says_it(each_backend, strategy):
    preset = Preset(prompt=FRANCE, bans=["Paris"], ban_strategy=strategy, max_tokens=8, sampling=GREEDY)
    both = compare(each_backend, preset.replace(lookahead={"branches": 3, "tokens": 2}))
    assert both.unguided.text.startswith(" Paris")
    assert not re.search(r"(?i)paris\b", both.guided.text)
    assert both.guided.finish_reason in ("length", "eos")


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
def test_no_other_spelling_in_tokens_gets_round_a_ban(gpt2, strategy):
    pushed = [{"ids": [2547], "bias": 20, "times": 1}, {"sequence": [2547, 271], "bias": 20, "shape": "last"}]
    for biases in ([{"ids": [2547], "bias": 20}], pushed):  # " Par", then "is"
        preset = Preset(prompt=FRANCE, biases=biases, max_tokens=5, sampling=GREEDY)
        banned = preset.replace(bans=["Paris"], ban_strategy=strategy, lookahead={"branches": 3, "tokens": 2})
        result = generate(gpt2, banned)
        assert len(result.steps) == 5
        assert not re.search(r"\bparis\b", result.text, re.IGNORECASE)
    unbanned = generate(gpt2, preset)
    assert unbanned.token_ids[:2] == [2547, 271]
    assert re.match(r" Paris\b", unbanned.text)


def test_a_select_after_fed_text_leaves_its_last_character_whole(gpt2):
    script = [{"feed": "喚", "select": {"options": ["士", "です"]}}]
    assert generate(gpt2, prompt="Q:", script=script).text in ("喚士", "喚です")

import math

import pytest

from playground import Preset, generate

SKY = 'A word very similar to "sky" is "'
CITY = "The largest city in the United States is"
CITIES = ["New York City", "New Orleans", "Los Angeles", "Chicago", "Albuquerque"]


def select(model, prompt, options, **keys):
    return generate(model, Preset(prompt=prompt, select={"options": options, **keys})).selections[0]


def test_a_whole_word_beats_one_that_only_begins_like_the_prompts(gpt2):
    assert select(gpt2, SKY, ["cloud", "skill"]).chosen == "cloud"


def test_greedy_falls_for_a_first_token_and_likelihood_does_not(gpt2):
    assert select(gpt2, SKY, ["heaven", "skeleton"], method="greedy").chosen == "skeleton"
    weighed = select(gpt2, SKY, ["heaven", "skeleton"])
    assert weighed.chosen == "heaven"
    assert [option.score for option in weighed.options] == pytest.approx([-7.2, -9.9], abs=0.05)


@pytest.fixture(scope="module", params=["gpt2", "smol"])
def plain(request):
    """A model, and from a pass for each option: its tokens' log-probabilities after the prompt and after a domain."""
    reference = request.getfixturevalue(f"{request.param}_reference")
    passes = [
        {city: reference.token_logprobs(reference.encode(text), reference.encode(f" {city}")) for city in CITIES}
        for text in (CITY, "I went to")
    ]
    return request.getfixturevalue(request.param), *passes


@pytest.mark.parametrize("method", ["likelihood", "mean", "pmi", "greedy", "beam"])
def test_every_methods_scores_are_those_of_a_plain_pass_for_each_option(plain, method):
    model, logprobs, in_domain = plain
    wanted = {city: sum(logprobs[city]) for city in CITIES}
    if method == "mean":
        wanted = {city: total / len(logprobs[city]) for city, total in wanted.items()}
    if method == "pmi":
        wanted = {city: total - sum(in_domain[city]) for city, total in wanted.items()}

    selection = select(model, CITY, CITIES, method=method, domain="I went to", beams=2)
    scored = [option for option in selection.options if option.status == "scored"]
    assert len(scored) == {"greedy": 1, "beam": 2}.get(method, len(CITIES))
    for option in scored:
        assert option.score == pytest.approx(wanted[option.text], abs=0.005)
        assert [token.logprob for token in option.tokens] == pytest.approx(logprobs[option.text], abs=0.005)
    assert selection.chosen == max((option.text for option in scored), key=wanted.get)


def test_a_beam_that_is_wide_enough_is_likelihood(smol):
    options = [*CITIES, "New", "New York"]
    beam, whole = (select(smol, CITY, options, method=method, beams=len(options)) for method in ("beam", "likelihood"))
    assert beam.chosen == whole.chosen
    assert [each.score for each in beam.options] == pytest.approx([each.score for each in whole.options], abs=0.005)


def test_an_option_gives_up_the_probability_of_a_longer_one_that_it_begins(gpt2, gpt2_reference):
    first, second = gpt2_reference.token_logprobs(gpt2_reference.encode(CITY), gpt2_reference.encode(" New York"))
    scores = [option.score for option in select(gpt2, CITY, ["New", "New York"]).options]
    assert scores == pytest.approx([first + math.log1p(-math.exp(second)), first + second], abs=0.005)


@pytest.mark.parametrize(
    ("prompt", "chosen"),
    [
        ("Auckland and Wellington are cities in", "New"),
        ("The Statue of Liberty stands in", "New York"),
        ("Her short story was published in the magazine The", "New Yorker"),
    ],
)
def test_each_of_three_options_that_begin_alike_can_win(each_backend, prompt, chosen):
    assert select(each_backend, prompt, ["New", "New York", "New Yorker"]).chosen == chosen

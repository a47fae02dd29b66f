import json
import math

import pytest

from playground import PlaygroundError, Preset, derive, generate

LIKE = ["The nurse's", "He recovered under the doctor's gentle"]
UNLIKE = ["His room wasn't complex and was", "The design of the website is clean and "]


@pytest.fixture(scope="module")
def derived(smol):
    return derive(smol, " min", LIKE, UNLIKE)


def test_the_rule_tells_its_own_contexts_apart(derived):
    assert min(derived.like) > 0.3
    assert max(derived.unlike) < 0.1


def test_strengths_are_what_a_run_applies(smol, derived):
    for text, strength in zip(LIKE + UNLIKE, derived.like + derived.unlike, strict=True):
        step = generate(smol, Preset(prompt=text, biases=[derived.rule], watch=["min"], max_tokens=1, seed=0)).steps[0]
        place = [token.text for token in step.candidates].index(" min")
        logits = {stage.name: stage.logits[place] for stage in step.stages}
        assert logits.get("biases[0]", logits["model"]) - logits["model"] == pytest.approx(-10 * strength, abs=1e-4)


def test_only_a_word_with_a_leading_space_is_exact(smol, derived):
    assert (derived.rule.text, derived.rule.exact) == (" min", True)
    rule = derive(smol, "min", LIKE[:1], UNLIKE[:1], bias=3, top_k=20).rule
    assert (rule.text, rule.exact, rule.bias, rule.when.top_k) == ("min", False, 3, 20)


def test_the_dictionary_is_strict_json_that_a_preset_reads_back(smol):
    found = derive(smol, " min", LIKE[:1], UNLIKE[:1], bias=-math.inf)
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert Preset(biases=[data["rule"]]).biases[0].model_dump() == found.rule.model_dump()
    assert (data["like"], data["unlike"]) == ([1.0], [0.0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unlike": LIKE[:1]}, "do not tell .* apart"),
        ({"like": []}, "^like: "),
        ({"unlike": "one text"}, "^unlike: "),
        ({"word": " "}, "^word: "),
        ({"bias": math.nan}, "^bias: "),
        ({"top_k": 0}, "^top_k: "),
        ({"like": ["word " * 9000]}, r"^like\[0\]: .*context"),
    ],
)
def test_bad_input_names_its_field(smol, changes, message):
    with pytest.raises(PlaygroundError, match=message):
        derive(smol, **{"word": " min", "like": LIKE[:1], "unlike": UNLIKE[:1]} | changes)

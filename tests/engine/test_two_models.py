"""A second model, on a comparison's other side or behind a negative prompt."""

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Preset, compare, generate, resume
from playground.exporting import FORMATS, PROGRAMS, export
from playground.runs.saved import read_result
from tests.support.table_model import ASCII, TableModel, noise

KEYS = {"prompt": "Once", "seed": 3, "max_tokens": 8, "ignore_eos": True}
CONTRAST = {"negative_prompts": [{"model": "small", "mode": "same", "scale": 1.5}]}


def named(name, seed, pieces=ASCII, **options):
    size = len(pieces) + 1

    def table(model, tokens):  # padding has high logits, which must not count
        return np.append(noise(seed)(plain, tokens), [9.0] * (model.size - size))

    plain, model = TableModel(pieces), TableModel(pieces, table, **options)
    model.name = name
    return model


def before(result, step):
    return (*result.prompt_ids, *result.token_ids[:step])


def real(model, tokens):
    return model.logprobs(tokens)[: len(ASCII) + 1]


@pytest.mark.parametrize("paddings", [(0, 0), (3, 0), (0, 5)])
@pytest.mark.parametrize(
    "rules", [{}, {"bans": ["a", "e"]}, {"regex": "ab[a-z]+"}, {"select": {"options": ["x", "yz"]}}]
)
def test_each_side_has_the_other_models_odds_for_its_own_text(paddings, rules):
    big, small = named("big", 1, padding=paddings[0]), named("small", 2, padding=paddings[1])
    both = compare(big, baseline_model=small, **KEYS, **rules)
    assert both.guided.token_ids == generate(big, **KEYS, **rules).token_ids
    assert both.unguided.model == "small"
    if not rules:
        assert both.unguided.token_ids == generate(small, **KEYS).token_ids
    for result, own, other in [(both.guided, big, small), (both.unguided, small, big)]:
        kls, same = [], []
        for at, step in enumerate(result.steps):
            ours, theirs = real(own, before(result, at)), real(other, before(result, at))
            kls.append(float(np.exp(ours) @ (ours - theirs)))
            same.append(ours.argmax() == theirs.argmax())
            found = step.other_model
            assert (found.model, found.top.id, found.same_top) == (other.name, theirs.argmax(), same[-1])
            assert found.top in step.candidates
            assert (found.kl, found.logprob) == pytest.approx((kls[-1], theirs[step.token.id]), abs=1e-4)
            assert found.logprobs == pytest.approx([theirs[token.id] for token in step.candidates], abs=1e-4)
        totals = result.agreement
        assert (totals.compared, totals.same_top, totals.widest_at) == (len(kls), sum(same), np.argmax(kls))
        assert totals.mean_kl == pytest.approx(np.mean(kls), abs=1e-4)
    assert read_result(both.to_dict()) == both


def test_a_copy_of_the_model_agrees_everywhere_and_the_model_itself_is_not_asked_twice():
    model = named("big", 1)
    both = compare(model, baseline_model=named("copy", 1), **KEYS)
    assert (both.diverges_at, both.guided.agreement.same_top) == (None, 8)
    assert both.guided.agreement.mean_kl == pytest.approx(0, abs=1e-6)
    assert compare(model, baseline_model=model, **KEYS).guided.agreement is None


def test_with_different_vocabularies_the_texts_still_stand_side_by_side():
    big, other = named("big", 1), named("other", 2, ["On", *reversed(ASCII)])
    both = compare(big, baseline_model=other, **KEYS, prefill_ids=big.ids("h", "i"), exact_ids=big.ids("c", "e"))
    assert both.unguided.text == generate(other, **KEYS, prefill="hi").text
    assert both.guided.agreement is both.unguided.agreement is None
    assert any("different vocabularies" in warning for warning in both.guided.warnings)
    alike = compare(big, baseline=Preset(regex="ab", **KEYS), baseline_model=other, regex="ab", **KEYS)
    assert alike.guided.token_ids != alike.unguided.token_ids and alike.diverges_at is None


@pytest.mark.parametrize("paddings", [(0, 0), (3, 0), (0, 5)])
@pytest.mark.parametrize(("rule", "start"), [({"mode": "same"}, "Once"), ({"mode": "replace", "text": "No"}, "No")])
def test_a_negative_prompt_on_a_second_model_follows_the_formula(paddings, rule, start):
    big, small = named("big", 1, padding=paddings[0]), named("small", 2, padding=paddings[1])
    keys = KEYS | {"negative_prompts": [rule | {"model": "small", "scale": 1.7}], "sampling": {"temperature": 0}}
    result = generate(big, models={"small": small}, guidance_min_p=0.1, **keys)
    assert result.models == {"small": "small"} and len(result.steps) == 8
    for at, step in enumerate(result.steps):
        ours, theirs = real(big, before(result, at)), real(small, (*big.ids(*start), *result.token_ids[:at]))
        scores, ids = ours + 0.7 * (ours - theirs), [token.id for token in step.candidates]
        assert step.stages[1].logprobs == pytest.approx((scores - np.logaddexp.reduce(scores))[ids], abs=1e-4)
        assert step.stages[1].negative_logprobs == pytest.approx(theirs[ids], abs=1e-4)
        assert step.token.id == np.where(ours[:-1] >= ours[:-1].max() + np.log(0.1), scores[:-1], -np.inf).argmax()


def test_everything_that_runs_a_preset_takes_its_second_models():
    big, given = named("big", 1), {"models": {"small": named("small", 2)}}
    preset = Preset(**KEYS, **CONTRAST)
    result = generate(big, preset, **given)
    assert result.text != generate(big, **KEYS).text
    assert resume(big, result, at=3, **given).token_ids == result.token_ids
    assert playground.what_if(big, result, 4, **given).stages == result.steps[4].stages
    assert playground.first_change(big, result, **given) is None
    assert playground.bias_to_win(big, result, 2, result.token_ids[2], **given) == 0
    assert playground.why_not(big, result, result.text[:3], **given).fails_at is None
    assert playground.explore(big, preset, max_tokens=1, **given).children
    assert playground.evaluate(big, preset, seeds=1, **given).runs[0].guided.text == result.text
    swapped = resume(big, result, at=3, models={"small": named("tiny", 5)})
    assert "models: in the earlier steps, small was small." in swapped.warnings


def test_a_comparison_of_two_models_resumes_on_both_and_never_on_the_wrong_one():
    big, small = named("big", 1), named("small", 2)
    whole, half = (compare(big, baseline_model=small, **KEYS | {"max_tokens": count}) for count in (8, 4))
    again = resume(big, half, baseline_model=small, max_tokens=4)
    assert (again.guided.steps, again.unguided.steps) == (whole.guided.steps, whole.unguided.steps)
    with pytest.raises(PlaygroundError, match="baseline_model: the other side was written by small"):
        resume(big, half, max_tokens=4)
    assert resume(big, half, side="guided", max_tokens=4).guided.agreement.compared == 4


def test_the_run_ends_where_the_second_models_context_is_full():
    big, small = named("big", 1), named("small", 2, context_size=7)
    for result in (
        generate(big, models={"small": small}, **KEYS, **CONTRAST),
        compare(big, baseline_model=small, **KEYS).guided,
    ):
        assert (result.finish_reason, len(result.steps)) == ("context", 3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (CONTRAST, "no model has been chosen for 'small'.* --with small=NAME"),
        (CONTRAST | {"models": {"small": "gpt2"}}, "not a loaded model"),
        (CONTRAST | {"models": {"small": named("other", 2, ASCII[::-1])}}, "other has a different vocabulary from big"),
        ({"baseline_model": "gpt2"}, "baseline_model: it is not a loaded model"),
        ({"negative_prompts": [{"mode": "same"}]}, "same takes a second model"),
        ({"negative_prompts": [{"mode": "same", "model": "owner/name"}]}, "a role, not a model to load"),
    ],
)
def test_a_missing_or_unfit_model_is_refused_before_the_run(keys, message):
    big = named("big", 1)
    with pytest.raises(PlaygroundError, match=message):
        compare(big, **KEYS, **keys)
    assert big.evaluated == 0


@pytest.mark.parametrize("target", sorted(set(FORMATS) - set(PROGRAMS)))
def test_no_export_passes_a_second_models_prompt_off_as_the_first_ones(target):
    preset = Preset(prompt="Hi", negative_prompts=[{"model": "small", "mode": "last_token"}])
    marks = export(preset, target, named("big", 1).vocabulary).marks
    assert [mark.fidelity for mark in marks if mark.rule == "negative_prompts[0]"] == ["left_out"]

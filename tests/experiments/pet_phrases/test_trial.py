import json
import math
import threading
from statistics import fmean, stdev

import pytest

import playground
from playground import PlaygroundError, Preset
from playground.experiments.batches import row_seed
from tests.experiments.pet_phrases.planted import PLAIN, PLANTED, PROMPTS, planted_model
from tests.support.table_model import ASCII, TableModel, constant, writes


def test_the_figures_are_those_of_plain_runs_without_and_with_the_bans():
    model, prompts = planted_model(), PROMPTS[:8]
    tried = playground.try_bans(model, list(PLANTED), PLAIN, prompts=prompts)
    for side, bans in [("before", []), ("after", list(PLANTED))]:
        runs = [playground.generate(model, PLAIN, prompt=each, seed=row_seed([each]), bans=bans) for each in prompts]
        text = "".join(run.text for run in runs)
        uses = [text.count(phrase) for phrase in PLANTED]
        assert [getattr(pair, side) for pair in tried.texts] == [run.text for run in runs]
        assert [getattr(each, side) for each in tried.phrases] == uses
        assert getattr(tried.rate, side) == pytest.approx(1000 * sum(uses) / len(text.split()))
        assert getattr(tried.fluency, side) == pytest.approx(fmean(step.logprob for run in runs for step in run.steps))
    assert tried.rate.before > tried.rate.after == 0
    assert json.loads(json.dumps(tried.to_dict(), allow_nan=False)) == tried.to_dict()


def test_a_prompt_keeps_its_texts_when_others_are_added_or_moved():
    def texts(prompts):
        tried = playground.try_bans(
            planted_model(), ["gossamer"], PLAIN.replace(max_tokens=5), prompts=prompts, seeds=2
        )
        return {(pair.prompt, pair.before, pair.after) for pair in tried.texts}

    few = texts(PROMPTS[:3])
    assert few < texts(PROMPTS[:4][::-1])
    assert len({before for _, before, _ in few}) == 6


def test_a_soft_ban_thins_a_phrase_out_even_if_the_preset_had_banned_it():
    preset = PLAIN.replace(bans=["Gossamer"])
    tried = playground.try_bans(planted_model({"gossamer": 0.3}), ["gossamer"], preset, penalty=1, prompts=PROMPTS[:12])
    (phrase,) = tried.phrases
    assert 0.2 * phrase.before < phrase.after < 0.7 * phrase.before
    assert "gossamer" not in [each.text for each in phrase.replacements]


def test_what_took_a_phrases_place_is_counted_in_its_context():
    liked = [f"{prompt}: a {words} town." for prompt in "xy" for words in ("bustling old", "quiet old")]
    model = TableModel([" bustling", " quiet", *ASCII], writes(*liked))
    tried = playground.try_bans(model, ["bustling"], Preset(sampling={"temperature": 0}), prompts=["x:", "y:"])
    ((replacement,),) = [each.replacements for each in tried.phrases]
    assert (replacement.text, replacement.count, replacement.example) == ("quiet", 2, ("a ", "quiet", " old town."))
    assert tried.fluency.spread is None


def test_the_spread_is_what_other_seeds_really_do_and_a_real_cost_exceeds_it():
    chances = {" red": 0.6, " blue": 0.3, " green": 0.1}
    model = TableModel([*chances, *ASCII], constant({piece: math.log(chance) for piece, chance in chances.items()}))
    preset = PLAIN.replace(max_tokens=3)
    tried = playground.try_bans(model, ["red"], preset, prompts=["a", "b"], seeds=60)
    logprobs = [math.log(0.6)] * 6000 + [math.log(0.3)] * 3000 + [math.log(0.1)] * 1000
    between_two_runs = 1.96 * math.sqrt(2 / (120 * 3))
    assert tried.fluency.spread == pytest.approx(between_two_runs * stdev(logprobs), rel=0.2)
    assert tried.rate.spread == pytest.approx(between_two_runs * 1000 * math.sqrt(0.6 * 0.4), rel=0.2)
    assert "is more than the ±" in tried.sentences[1]
    idle = playground.try_bans(model, ["mauve"], preset, prompts=list("abcde"))
    assert idle.fluency.before == idle.fluency.after
    assert "is within the ±" in idle.sentences[1]


@pytest.mark.parametrize(("stop_at", "finished"), [(1, 0), (17, 5)])
def test_stop_compares_only_the_finished_texts(stop_at, finished):
    cancel = threading.Event()
    tried = playground.try_bans(
        planted_model(), ["gossamer"], PLAIN, cancel=cancel, progress=lambda done, _: done >= stop_at and cancel.set()
    )
    assert (len(tried.texts), tried.planned, tried.rate is None) == (finished, 24, not finished)
    assert ("5 fresh texts of the 24 planned" if finished else "No text was finished") in tried.sentences[0]


def test_new_bans_replace_plain_ones_on_the_same_phrase_and_keep_the_rest():
    own = ["Red", "blue", {"text": "red", "match": "substring"}, {"regex": "red"}]
    preset = playground.with_bans(Preset(prompt="a", bans=own), ["red", "RED"], penalty=2)
    assert preset == Preset(prompt="a", bans=[*own[1:], {"text": "red", "penalty": 2}])


@pytest.mark.parametrize(
    ("phrases", "penalty", "message"),
    [
        ([], None, "no phrases were given"),
        ([" "], None, "blank"),
        (["a"], -1, "penalty"),
        (["a"] * 1001, None, "1,000"),
    ],
)
def test_bad_bans_are_refused(phrases, penalty, message):
    with pytest.raises(PlaygroundError, match=message):
        playground.try_bans(planted_model(), phrases, penalty=penalty)

"""Conditioning, against exact enumeration of a table model's texts."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import regex

import playground
from playground import PlaygroundError, Preset
from playground.engine.conditioning import target
from playground.engine.conditioning.exact import ExactSampler
from playground.engine.conditioning.particles import ParticleSampler
from playground.engine.decoders.dice import Dice
from playground.engine.probing.probe import Probe
from playground.engine.run import Run, results
from playground.runs.saved import read_result
from tests.engine.runs import CancelAfter, greedy, replay, run, strict_json
from tests.support.table_model import END, TableModel, constant, noise

MODEL = TableModel(["a", "b", " ", "Q"], lambda model, tokens: noise(4, 0.9)(model, tokens) - [0, 0, 0, np.inf, 0.5])
LENGTH = 4
RULES = {
    "ban": {"bans": [{"regex": "a..|ba"}]},
    "word": {"bans": ["a", "ab"]},
    "grammar": {"regex": "a[ab ]{0,4}|bbb| ab"},
    "both": {"regex": "[ab ]{2,3}", "bans": ["a", {"regex": "b.b"}]},
}


def is_allowed(keys, text, *, whole):
    banned = [ban["regex"] if isinstance(ban, dict) else rf"\b{ban}\b" for ban in keys.get("bans", [])]
    found = regex.fullmatch(keys.get("regex", ".*"), text, partial=not whole)
    return bool(found) and not any(re.search(pattern, text) for pattern in banned)


@cache
def truth(name, temperature):
    """Each text's probability, given the rules. One that the regex completes pays for no end token."""
    keys, odds = RULES[name], defaultdict(float)

    def grow(text, probability):
        can_grow = any(regex.fullmatch(keys.get("regex", ".*"), text + each, partial=True) for each in "ab ")
        if len(text) == LENGTH or not can_grow:
            odds[text] += probability * is_allowed(keys, text, whole=not can_grow)
            return
        weights = np.exp(MODEL.logprobs(MODEL.vocabulary.encode("Q " + text)) / temperature)
        weights /= weights.sum()
        odds[text] += probability * weights[MODEL.id(END)] * is_allowed(keys, text, whole=True)
        for letter in "ab ":
            grow(text + letter, probability * weights[MODEL.id(letter)])

    grow("", 1.0)
    return {text: each / sum(odds.values()) for text, each in odds.items() if each}


def preset(name, temperature, **keys):
    keys |= {"prompt": "Q ", "token_healing": False, "max_tokens": LENGTH, "sampling": {"temperature": temperature}}
    return Preset(**RULES[name], **keys)


def whole_runs(settings, count):
    return [results(Run.compile(MODEL, settings, seed=seed).events(traced=False))["guided"] for seed in range(count)]


class Remembered:
    """The engine's own `Target`, asked each question once, which makes thousands of samples affordable."""

    def __init__(self, name, temperature):
        self._probe = Probe(MODEL, preset(name, temperature))
        drawer = self._probe.reach(0, LENGTH, traced=False).drawer
        self._start, self._target, self._odds, self._after = drawer.start, target.Target(drawer), {}, {}

    def odds(self, positions):
        for each in positions:
            if each.context.tokens not in self._odds:
                (self._odds[each.context.tokens],) = yield from self._target.odds([each])
        return [self._odds[each.context.tokens] for each in positions]

    def after(self, position, token):
        key = position.context.tokens, token
        return self._after.get(key) or self._after.setdefault(key, self._target.after(position, token))

    def samplers(self, kind, size, count):
        """Each with the text that it gave."""
        for seed in range(count):
            sampler = kind(self, replace(self._start, dice=Dice.seeded(10_000 + seed)))
            if tip := self._probe.do(sampler.sample(size)):
                yield sampler, tip.context.text[2:]


def surprise(texts, odds):
    """Pearson's chi-squared, in standard deviations above its mean. Rare texts share one bin."""
    counts = Counter(texts)
    assert counts.keys() <= odds.keys()
    bins, total = defaultdict(lambda: np.zeros(2)), counts.total()
    for text, probability in odds.items():
        bins[text if probability * total >= 5 else None] += (counts[text], probability * total)
    chi = sum((seen - expected) ** 2 / expected for seen, expected in bins.values())
    return (chi - len(bins) + 1) / math.sqrt(2 * len(bins) - 2)


def distance(samplers, odds):
    """Total variation, of the particles' mean weights."""
    mean = Counter()
    for sampler, _ in samplers:
        mean.update({particle.text: particle.weight for particle in sampler.particles})
    return sum(abs(mean[text] / mean.total() - odds.get(text, 0)) for text in {*mean, *odds}) / 2


CASES = [*((name, temperature, 16) for name in RULES for temperature in (1, 0.5)), ("both", 1, 1)]


@pytest.mark.parametrize(("name", "temperature", "checked"), CASES)
def test_exact_is_within_sampling_noise(name, temperature, checked, monkeypatch):
    monkeypatch.setattr(target, "CHECKED", checked)  # with 1, most bans are found only after the draw
    samplers = Remembered(name, temperature).samplers(ExactSampler, 200, 2000)
    assert surprise((text for _, text in samplers), truth(name, temperature)) < 3.5


@pytest.mark.parametrize(("name", "temperature", "checked"), CASES)
def test_more_particles_come_closer(name, temperature, checked, monkeypatch):
    monkeypatch.setattr(target, "CHECKED", checked)
    rules, odds = Remembered(name, temperature), truth(name, temperature)
    sizes = ((1, 500), (4, 500), (256, 30))
    few, some, many = (distance(rules.samplers(ParticleSampler, *size), odds) for size in sizes)
    assert few > some > many
    assert many < 0.04


@pytest.mark.parametrize(("method", "is_true"), [("exact", True), ("particles", True), ("local", False)])
def test_whole_runs_are_distorted_only_by_local(method, is_true):
    runs = whole_runs(preset("both", 0.5, conditioning=method, particles=32), 150)
    assert (surprise((each.text for each in runs), truth("both", 0.5)) < 3.5) == is_true
    for each in runs if method == "particles" else ():
        assert [particle.text for particle in each.searches[0].particles if particle.chosen] == [each.text]


LETTERS = TableModel(["a", "b", "c", "Q"], constant({"a": math.log(6), "b": math.log(3), "c": 0}))


@pytest.mark.parametrize("method", ["exact", "particles"])
def test_a_conditioned_run_has_the_models_trace_and_repeats(method, tmp_path):
    keys = {"prompt": "Q", "regex": "[abc]{5}", "bans": [{"regex": "aa"}], "conditioning": method}
    result = run(LETTERS, **keys)
    assert (result.finish_reason, result.text, "aa" in result.text) == ("complete", run(LETTERS, **keys).text, False)
    assert [step.logprob for step in result.steps] == pytest.approx(
        [math.log({"a": 0.6, "b": 0.3, "c": 0.1}[each]) for each in result.text]
    )
    assert "whole text" in result.explain(0) and result.effects.rules[0].rewinds
    playground.save_result(result, tmp_path / "run.json")
    assert strict_json(playground.load_result(tmp_path / "run.json")) == strict_json(result)
    branch = playground.resume(LETTERS, result, at=2, seed=9)
    assert (branch.text[:2], len(branch.text), branch.searches[0].position) == (result.text[:2], 5, 2)
    assert playground.compare(LETTERS, result.preset).unguided.searches == []
    with pytest.raises(PlaygroundError, match="chooses whole texts"):
        playground.bias_to_win(LETTERS, result, 0, 2)
    stopped = replay(playground.stream(LETTERS, result.preset, cancel=CancelAfter(2)))["guided"]
    assert (stopped.finish_reason, stopped.text) == ("cancelled", "")


@pytest.mark.parametrize("particles", [1, 2])
def test_a_dead_particle_is_replaced(particles):
    words = [f" {letter}" for letter in "abcdefghijklmnopqrst"]
    model = TableModel(words, constant(dict.fromkeys(words, 0)))
    keys = {"prompt": " a", "bans": ["t"], "conditioning": "particles", "particles": particles, "max_tokens": 60}
    for seed in range(8):
        result = run(model, **keys, seed=seed, trace_top_k=0)
        assert (result.finish_reason, len(result.steps), "t" in result.text) == ("length", 60, False)


def test_particles_that_go_back_still_favour_no_text(monkeypatch):
    """After "a", three tokens in four are banned, which one particle finds out only by dying."""
    monkeypatch.setattr(target, "CHECKED", 0)
    model = TableModel("abcd", constant(dict.fromkeys("abcd", 0)))
    keys = {"bans": [{"regex": "a[abc]|[cd].$"}], "conditioning": "particles", "particles": 1, "max_tokens": 2}
    preset = Preset(prompt="b", token_healing=False, **keys)
    runs = [results(Run.compile(model, preset, seed=seed).events(traced=False))["guided"] for seed in range(200)]
    texts = [each.text for each in runs if each.text]
    assert len(texts) > 190
    assert surprise(texts, dict.fromkeys(["ad", "ba", "bb", "bc", "bd"], 0.2)) < 3.5


def test_a_search_that_fails_says_why():
    keys = {"prompt": "Q", "regex": "[ab]{4}", "bans": [{"regex": "[ab]{4}"}]}
    assert "no text meets every rule" in run(LETTERS, conditioning="exact", **keys).warnings[0]
    assert "all 8 particles" in run(LETTERS, conditioning="particles", **keys).warnings[0]
    spent = run(LETTERS, conditioning="exact", max_attempts=2, **keys)
    assert (spent.finish_reason, spent.text, spent.searches[0].tries) == ("dead_end", "", 2)
    assert "all 2 attempts were refused" in spent.warnings[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sampling": {"temperature": 0}}, "temperature 0"),
        ({"sampling": {"top_k": 5, "min_p": 0.1}}, "Turn off top_k, min_p"),
        ({"bans": [{"text": "a", "penalty": 1}]}, r"bans\[0\]: a ban with a penalty"),
    ],
)
def test_what_cannot_be_conditioned_is_refused_before_the_run(keys, message):
    with pytest.raises(PlaygroundError, match=message):
        playground.stream(LETTERS, prompt="Q", regex="a+", conditioning="exact", **keys)


def test_conditioning_without_a_rule_says_that_it_changes_nothing():
    result = run(LETTERS, prompt="Q", max_tokens=5, conditioning="particles")
    assert (result.text, len(result.warnings)) == (run(LETTERS, prompt="Q", max_tokens=5).text, 1)


@pytest.mark.parametrize(
    ("keys", "acceptance"),
    [
        ({}, 1),
        ({"regex": "[ab]c"}, 0.9 * 0.1),
        ({"bans": [{"text": "a", "match": "substring"}], "ban_strategy": "mask"}, 0.4 * 0.4),
        ({"bans": [{"text": "a", "match": "substring"}]}, 1),  # rewinds are counted apart
        ({"biases": [{"ids": [0], "bias": "-inf"}], "regex": "bb"}, 0.3 * 0.3),
    ],
)
def test_acceptance_is_the_product_of_what_the_masks_left(keys, acceptance):
    result = greedy(LETTERS, prompt="Q", max_tokens=2, **keys)
    untraced = results(Run.compile(LETTERS, result.preset).events(traced=False))["guided"]
    older = result.to_dict()
    older["steps"] = [
        {key: value for key, value in step.items() if key not in ("refused", "set_aside")} for step in older["steps"]
    ]
    found = [result.to_dict()["acceptance"], untraced.acceptance, read_result(older).acceptance]
    assert found == pytest.approx([acceptance] * 3, rel=1e-5)

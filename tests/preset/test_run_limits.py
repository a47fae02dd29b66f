"""A preset that is too large to run still opens, so that it can be edited."""

import re
from pathlib import Path

import pytest

from playground import Preset, compare, generate
from playground.errors import PresetError
from playground.preset import patterns, run_limits
from playground.preset.syntax import parse, to_yaml
from tests.support.table_model import TableModel, writes


def bias(**keys):
    return {"text": "a", "bias": 1} | keys


PAST = {
    "script": ({"script": [{}] * 1001}, "1,000 entries"),
    "history": ({"history": [{"role": "user"}] * 10_001}, "10,000 turns"),
    "template_variables": ({"template_variables": {f"a{n}": 1 for n in range(1001)}}, "1,000 variables"),
    "tools.functions": ({"tools": {"functions": [{"name": f"f{n}"} for n in range(1001)]}}, "1,000 functions"),
    "max_rewinds": ({"max_rewinds": 10**9}, "100,000 rewinds"),
    "stop": ({"stop": ["a"] * 1001}, "1,000 texts"),
    "script[0].stop[1]": ({"script": [{"stop": ["a", "b" * 1001]}]}, "1,000 characters"),
    "watch[0]": ({"watch": "a" * 1001}, "1,000 characters"),
    "sampling.dry_breakers": ({"sampling": {"dry_breakers": ["a"] * 1001}}, "1,000 texts"),
    "negative_prompts[100]": ({"negative_prompts": ["a"] * 2000}, "100 negative prompts"),
    "biases[0].text": ({"biases": [bias(text="a" * 200_000)]}, "1,000 characters"),
    "biases[0].sequence": ({"biases": [{"sequence": [1] * 1001, "bias": 1}]}, "1,000 tokens"),
    "biases[0].when.unless": ({"biases": [bias(when={"unless": ["a"] * 1001})]}, "1,000 texts"),
    "biases[250]": ({"biases": [bias(text="a" * 1000)] * 251}, "250,000 characters"),
    "biases[0]": ({"biases": [{"ids": [1] * 500_001, "bias": 1}]}, "500,000 token ids"),
    "bans[1].text": ({"bans": ["a", "b" * 10_001]}, "10,000 characters"),
    "bans": ({"bans": ["b" * 10_000] * 301}, "3,000,000 characters"),
    "bans[100]": ({"bans": [{"repeat": 2}] * 101}, "100 repeat bans"),
    "bans[10000].regex": ({"bans": [{"regex": "a" * 50}] * 10_001}, "10,000 regexes"),
    "bans[11].regex": ({"bans": [{"regex": "(a{300}){300}7"}] * 60}, "1,000,000 characters"),
    "bans[0].regex": ({"bans": [{"regex": "(" * 40 + "a" + ")+" * 40}]}, "1,000,000 characters"),
    "biases[0].when.after": ({"biases": [bias(when={"after": "(?x)a{1 000 000 000}"})]}, "1,000,000 characters"),
    "regex": ({"regex": "a" * 1_000_001}, "1,000,000 characters"),
    "json_schema": ({"json_schema": {"enum": ["a" * 1000] * 1000}}, "1,000,000 characters"),
    "tools": ({"tools": {"functions": [{"name": "f", "description": "a" * 10**6}]}}, "1,000,000 characters"),
    "select": ({"select": {"options": ["a"] * 1000, "end": "b" * 1000}}, "1,000,000 characters"),
    "select.options[0]": ({"select": {"options": ["a" * 10_001]}}, "10,000 characters"),
    "script[500]": ({"regex": "a" * 10_000, "script": [{}] * 501}, "5,000,000"),
    "prompt": ({"prompt": "a" * 2_000_000}, "context of 4096"),
    "prefill_ids": ({"prefill_ids": [1] * 60_000}, "context of 4096"),
    "negative_prompts[0]": ({"negative_prompts": ["a" * 2_000_000]}, "context of 4096"),
    "select.domain": ({"select": {"options": ["a"], "method": "pmi", "domain": "a" * 10**6}}, "context of 4096"),
}


@pytest.mark.parametrize("place", PAST)
def test_past_a_limit_a_preset_opens_and_only_running_it_is_refused(place):
    keys, limit = PAST[place]
    preset, model = Preset(**keys), TableModel()
    assert preset.replace(seed=1).to_dict().keys() == {"version", "seed", *keys}
    with pytest.raises(PresetError, match=limit) as refusal:
        compare(model, preset)
    assert (refusal.value.problems[0][0], model.evaluated) == (place, 0)


def test_what_is_switched_off_does_not_count():
    off = {"enabled": False}
    keys = {"biases": [bias(text="a" * 2000) | off], "bans": [{"text": "a" * 20_000} | off], "script": [off] * 1001}
    assert generate(TableModel(), Preset.from_dict(parse(to_yaml(keys))), max_tokens=1).steps


def test_a_feed_that_is_far_too_long_is_refused_before_it_is_fed():
    with pytest.raises(PresetError, match="script: its text has more tokens than the model's context of 4096"):
        generate(TableModel(), script=[{"feed": "a" * 60_000}] * 2)


def test_a_long_prompt_runs_if_it_fits():
    model = TableModel(["a" * 100, "b"], context_size=3001)
    assert generate(model, prompt="a" * 300_000, max_tokens=1).steps


def test_bans_are_measured_as_they_are_compiled(monkeypatch):
    monkeypatch.setattr("playground.steering.ban.phrases.BAN_TEXT", run_limits.BAN_TEXT._replace(most=100))
    with pytest.raises(PresetError, match="limit of 100 characters"):
        generate(TableModel(), bans=["a" + "ﷺ" * 10])


@pytest.mark.parametrize(
    ("source", "copies"),
    [
        ("((ab){30}){30}", 900),
        ("(" * 10 + "a" + ")+" * 10, 1024),
        ("((a{30}[[:alpha:](]){30})", 900),
        ("(a{30}(?#[)){30}(?#])", 900),
        ("(?x)(a{30}) # (\n {3 0}", 900),
        ("(((){30}){30})", 900),
    ],
)
def test_no_way_of_writing_a_regex_hides_its_size(source, copies):
    assert copies <= patterns.compiled_size(source) <= 50 * copies


def test_a_regex_that_opening_had_no_time_for_is_checked_when_it_runs(monkeypatch):
    monkeypatch.setattr(patterns, "CHECKED_ON_OPENING", 1)
    preset = Preset(bans=[{"regex": "ab"}, {"regex": "("}])
    with pytest.raises(PresetError, match=r"bans\[1\]: not a valid regex"):
        generate(TableModel(), preset)


def test_regexes_that_are_slow_only_together_end_the_run(monkeypatch):
    monkeypatch.setattr(patterns, "STEP_TIMEOUT", -1)
    for keys in ({"bans": [{"regex": "q"}] * 2}, {"biases": [bias(exact=True, when={"after": "q"})]}):
        with pytest.raises(PresetError, match="together they ran past the time limit"):
            generate(TableModel(table=writes("xab")), prompt="x", **keys)


def test_the_faults_of_a_long_list_keep_their_places_and_are_not_all_collected():
    with pytest.raises(PresetError) as few:
        Preset(bans=["a"] * 70 + [{}] + ["a"] * 100 + [{}])
    assert [place for place, _ in few.value.problems] == ["bans[70]", "bans[171]"]
    with pytest.raises(PresetError) as many:
        Preset(prefill_ids=[1] * 100 + [-1] * 100_000)
    assert [place for place, _ in many.value.problems] == [f"prefill_ids[{n}]" for n in range(100, 150)]


def test_the_manual_gives_every_limit_and_one_for_every_text_or_list():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    numbers = {f"{limit.most:,}" for limit in vars(run_limits).values() if isinstance(limit, run_limits.Limit)}
    assert numbers <= set(re.findall(r"\d+(?:,\d+)*", manual))
    schema = Preset.model_json_schema()
    unbounded = {
        key
        for part in [schema, *schema["$defs"].values()]
        for key, field in part.get("properties", {}).items()
        for kind in field.get("anyOf", [field])
        if kind.get("type") in ("string", "array", "object") and not {"enum", "const"} & kind.keys()
    }
    assert unbounded - set(re.findall(r"`(\w+)`", manual)) == set()

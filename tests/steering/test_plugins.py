"""Rules that a package offers to presets."""

import pytest

import playground
from playground import PlaygroundError, Preset
from playground.exporting import export
from playground.steering.python_rules import plugin_schemas
from tests.engine.runs import GREEDY, names
from tests.support.plugins import installed
from tests.support.table_model import TableModel, constant

NO_A = {"name": "no-letter", "settings": {"letter": "a", "reach": {"after": 1}}}


@pytest.fixture(autouse=True)
def package(tmp_path):
    with installed(tmp_path):
        yield


@pytest.fixture
def model():
    return TableModel("abe", constant({"a": 2, "e": 1, "b": 0}))


def test_a_plugin_is_a_traced_stage_with_its_settings(model):
    plugins = [NO_A, {"name": "no-letter", "enabled": False}]
    both = playground.compare(model, plugins=plugins, max_tokens=3, sampling=GREEDY)
    assert (both.guided.text, both.unguided.text) == ("aee", "aaa")
    assert names(both.guided.steps[1]) == ["model", "plugins[0]", "sampling.temperature"]
    (effect,) = both.guided.effects.rules
    assert (effect.rule, effect.about, effect.picks_changed) == ("plugins[0]", "no-letter", 2)


def test_a_script_entry_adds_its_plugins_to_the_presets(model):
    script = [{"max_tokens": 2}, {"max_tokens": 1, "plugins": [{"name": "no-letter"}]}]
    result = playground.generate(model, plugins=[NO_A], script=script, sampling=GREEDY)
    assert (result.text, result.steps[2].changed_by) == ("aeb", "script[1].plugins[0]")


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ({"name": "os:system"}, r"plugins\[0\]: no installed package .* broken, no-call, no-letter"),
        ({"name": "broken"}, r"plugins\[0\]: the rule 'broken' failed to load: .*Missing"),
        ({"name": "no-call"}, r"plugins\[0\]: .*not a pydantic model with a __call__"),
        ({"name": "no-letter", "settings": {"leter": "a"}}, r"plugins\[0\].settings: .*Did you mean 'letter'"),
        ({"name": "no-letter", "settings": {"reach": {"after": -1}}}, r"plugins\[0\].settings.reach.after: .*-1"),
    ],
)
def test_a_bad_plugin_opens_and_is_refused_when_it_is_run(model, plugin, message):
    preset = Preset(plugins=[plugin])
    with pytest.raises(PlaygroundError, match=message):
        playground.stream(model, preset)


def test_settings_are_saved_as_they_are_and_an_export_says_what_it_leaves_out(tmp_path):
    preset = Preset(plugins=[NO_A, {"name": "other", "settings": {"n": 3, "text": "3", "on": True, "word": "No"}}])
    playground.save_preset(preset, tmp_path / "mine.yaml")
    assert playground.load_preset(tmp_path / "mine.yaml") == preset
    marks = {mark.rule: mark.fidelity for mark in export(preset, "llama-server").marks}
    assert marks["plugins[0]"] == "left_out"


def test_only_rules_that_load_are_offered():
    (schema,) = plugin_schemas().values()
    assert (schema["description"], next(iter(schema["properties"]))) == ("Keeps a letter out of the text.", "letter")

"""What users stored with a release opens whole, and its seeds write the same text."""

import json
from copy import deepcopy

import pytest

from playground import load_preset
from playground.runs.saved import read_result
from tests.release.conftest import RELEASE, assert_holds, of_each_release, recorded
from tests.release.seeded import PRESETS as SEEDED
from tests.release.seeded import seeded_run

TRACES = recorded("traces.json")


@pytest.mark.parametrize(("name", "stored"), of_each_release("presets.json"))
def test_a_preset_opens_whole_from_its_files_and_its_link(name, stored, tmp_path):
    (tmp_path / "mine.yaml").write_text(stored["yaml"], encoding="utf-8")
    (tmp_path / "mine.json").write_text(json.dumps(stored["data"]), encoding="utf-8")
    for source in (tmp_path / "mine.yaml", tmp_path / "mine.json", stored["link"]):
        assert load_preset(source).to_dict() == stored["data"]


@pytest.mark.parametrize("name", ["run.json", "page-run.json", "script-run.json"])
def test_a_saved_run_gives_its_preset_and_seed(name):
    run = recorded(name).get("guided", recorded(name))
    assert load_preset(RELEASE / name).to_dict() == run["preset"] | {"seed": int(run["seed"])}


@pytest.mark.parametrize("name", TRACES)
def test_a_seeded_run_has_the_same_trace(name, monkeypatch):
    then = TRACES[name]
    if name == "lookahead":  # the release did not count the variations that lookahead chose
        for rule in then["guided"]["effects"]["rules"]:
            rule["picks_changed"] = rule["rewinds"]
    assert seeded_run(name)["guided"]["text"] == then["guided"]["text"]
    # The release gave a word of several tokens one of these shapes, and so moved other text that began as it did.
    for part in (SEEDED[name], *SEEDED[name].get("script", [])):
        if rules := part.get("biases"):
            shaped = [{"shape": "flat" if float(rule["bias"]) > 0 else "ramp"} | rule for rule in rules]
            monkeypatch.setitem(part, "biases", shaped)
    assert_holds(seeded_run(name), then)


@pytest.mark.parametrize("name", TRACES)
def test_a_stored_stage_is_given_the_kind_that_a_new_one_records(name):
    run = seeded_run(name)["guided"] | {"environment": {}}
    run["usage"]["seconds"] = 0.0
    kinds = [stage.pop("kind") for step in run["steps"] for stage in step["stages"]]
    assert [stage.kind for step in read_result(run).steps for stage in step.stages] == kinds


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("rules[0].bans", "python"),
        ("script[1].plugins[0]", "python"),
        ("script[2].json_schema", "constraint"),
        ("max_thinking_tokens", "thinking_budget"),
        ("unseen", "unseen"),
    ],
)
def test_a_stored_stage_of_a_rare_kind_is_known_by_its_name(name, kind):
    run = recorded("run.json")
    run = deepcopy(run.get("guided", run))
    run["steps"][0]["stages"][-1]["name"] = name
    assert read_result(run).steps[0].stages[-1].kind == kind

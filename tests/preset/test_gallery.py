"""Each gallery preset does, on the default model, what its description says.

The checks rest on picks that win by far more than another CPU's rounding could change.
"""

import inspect
import json
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import playground
from playground.operations.banned_text import FindBannedRequest
from playground.operations.request import Resources
from playground.preset.gallery import FOLDER, gallery_names, gallery_preset
from playground.runs.saved import read_result
from playground.serving.batching import BatchedModel
from playground.ui.examples import recorded_run

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LESSON = ["Paris", "a beautiful city", "Rome"]


@pytest.fixture(scope="module")
def model():
    loaded = playground.load_model(DEFAULT_MODEL, device="cpu", dtype="float32")
    yield loaded
    loaded.close()


def says(result, phrase):
    return bool(re.search(rf"(?i)\b{phrase}\b", result.text))


def first_chance(result, token, stage):
    step = result.steps[0]
    (logprobs,) = (each.logprobs for each in step.stages if each.name == stage)
    return math.exp(logprobs[[candidate.text for candidate in step.candidates].index(token)])


def no_red(guided, unguided):
    assert says(unguided, "red")
    assert not says(guided, "red")
    assert guided.rewinds[0].text.startswith(" red")


def token_bias(guided, unguided):
    assert unguided.text.startswith(" dog")
    assert guided.text.startswith(" cat")


def temperature(guided, unguided):
    assert guided.steps[0].stages[-1].survivors > 2000
    assert guided.text == unguided.text


def why_not(guided, unguided):
    assert says(unguided, "Paris")
    assert guided.text.startswith(" located")


def positive_phrase(guided, unguided):
    assert not says(unguided, "bridge")
    assert guided.text.startswith(" under the bridge")
    assert guided.text.count("under") == 1


def whole_words(guided, unguided):
    assert says(guided, "reductively")
    assert says(unguided, "red")
    assert not says(guided, "red")


def phrase_ramp(guided, unguided):
    assert unguided.text.startswith(" The quick brown fox")
    assert guided.text.startswith(" The ")
    assert not says(guided, "quick brown")


def conditional_bias(guided, unguided):
    assert unguided.captures == {"drink": " water", "habitat": " water"}
    assert guided.captures["drink"] in (" milk", " juice", " wine")
    assert guided.captures["habitat"] == " water"


def ban_mask(guided, unguided):
    assert says(unguided, "Eiffel")
    assert says(guided, "Eifel")
    assert not guided.rewinds


def ban_rewind(guided, unguided):
    lead_up, word, _ = unguided.text.partition(" Eiffel")
    assert word
    assert guided.text.startswith(lead_up)
    assert " Eif" not in guided.text


def ban_lookahead(guided, unguided):
    lead_up, word, _ = unguided.text.partition(" Eiffel")
    assert word
    assert not guided.text.startswith(lead_up)
    assert " Eif" not in guided.text


def no_cliches(guided, unguided):
    assert says(unguided, "testament")
    assert not any(says(guided, ban.text) for ban in guided.preset.bans if ban.text and not ban.penalty)
    assert guided.finish_reason == "length"


def fiction(guided, unguided):
    def banned(result):
        body = {"preset": gallery_preset("fiction"), "texts": [result.text]}
        return FindBannedRequest.read(body).ask(Resources()).matches

    assert banned(unguided)
    assert not banned(guided)


def pet_phrases(guided, unguided):
    assert unguided.text.startswith(" surrounded by")
    assert guided.text.startswith(" nestled")
    assert not says(guided, "surrounded by")


def negative_prompt(guided, unguided):
    assert guided.text.startswith(" red")
    assert not unguided.text.startswith(" red")


def negative_scale(guided):
    assert first_chance(guided, " red", "model") > 0.03
    assert first_chance(guided, " red", "negative_prompts[0]") < 0.001


def stay_on_topic(guided, unguided):
    assert says(guided, "spacecraft")
    assert not says(unguided, "spacecraft")


def select(guided, unguided):
    assert unguided.text.startswith(" George")
    assert guided.text == " Washington"


def greedy_select(guided, unguided):
    assert unguided.text.startswith(" George Washington")
    assert guided.text == " George Clooney"


def json_schema(guided, unguided):
    assert unguided.text.startswith("The capital")
    assert json.loads(guided.text) == {"country": "France", "capital": "Paris"}


def forced_field(guided):
    assert "order_id" in [field.path for field in guided.fields if field.forced]
    assert isinstance(guided.parsed["order_id"], int)


def conditioning(guided, unguided):
    assert unguided.text.startswith(" Mount Everest")
    assert guided.searches[0].attempts[0].text == " Mount Everest"
    assert not guided.text.startswith(" Mount")


def tool_call(guided):
    assert [(call.name, call.arguments) for call in guided.tool_calls] == [("get_weather", {"city": "Oslo"})]


def trolls(guided, unguided):
    assert guided.text.startswith("trolls lived under the bridge. They ")
    assert guided.captures["place"].strip() == "bridge"
    assert not says(unguided, "trolls")


def check_of(name):
    return globals()[name.replace("-", "_")]


@pytest.fixture(scope="module")
def runs(model):
    """Each preset's sides, to come. The runs share the model's passes."""
    shared = BatchedModel(model, 8)

    def sides(name):
        preset = gallery_preset(name)
        if name == "fiction":  # its first words show its effect
            preset = preset.replace(max_tokens=16)
        if "unguided" in inspect.signature(check_of(name)).parameters:
            both = playground.compare(shared, preset)
            return [both.guided, both.unguided]
        return [playground.generate(shared, preset)]  # with no constraint, the unguided side can be most of the work

    with ThreadPoolExecutor(len(gallery_names())) as threads:
        return {name: threads.submit(sides, name) for name in gallery_names()}


@pytest.mark.parametrize("name", gallery_names())
@pytest.mark.slow
def test_a_preset_has_the_effect_that_it_claims(name, runs):
    sides = runs[name].result()
    check_of(name)(*sides)
    assert not sides[0].warnings


@pytest.mark.slow
def test_the_lessons_give_the_answers_that_they_promise(model):
    causes = [playground.why_not(model, gallery_preset("why-not"), text, exact=False).cause for text in LESSON]
    assert causes == ["banned", "outdrawn", "cut"]
    hot = read_result(recorded_run("temperature"))
    assert playground.what_if(model, hot, 0, sampling={"temperature": 1.5, "min_p": 0.1}).stages[-1].survivors < 15


def test_the_opening_preset_also_works_on_the_small_model(smol):
    both = playground.compare(smol, gallery_preset(gallery_names()[0]))
    no_red(both.guided, both.unguided)


def test_every_file_is_listed_and_described():
    assert sorted(gallery_names()) == sorted(path.stem for path in FOLDER.glob("*.yaml"))
    assert all(preset.name and preset.description for preset in map(gallery_preset, gallery_names()))


def test_a_presets_folder_in_the_current_directory_is_not_the_gallery(tmp_path):
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets" / "__init__.py").write_text("raise SystemExit(1)")
    (tmp_path / "presets" / "no-red.yaml").write_text("name: Impostor")
    program = (
        f"import sys; sys.path.append({str(Path(__file__).parents[2])!r});"
        "from playground.preset.loading import load_preset; print(load_preset('no-red').name)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip() == "No red"


@pytest.mark.parametrize("name", gallery_names())
def test_each_example_has_a_recorded_run_of_its_own_settings(name):
    assert read_result(recorded_run(name)).guided.preset == gallery_preset(name)

import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_bars_hold, assert_chart_holds

PRESET = {"prompt": "</script><!-- /*run*/ is", "seed": 3, "max_tokens": 6, "bans": ["red"]}
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1" / "run.json"


@pytest.fixture
def trace(tab, words):
    tab.load(**PRESET, watch=["="], biases=[{"ids": [words.id("</s>")], "bias": 1}])
    tab.run()
    tab.inspect(0)
    return tab.trace()


def test_the_html_file_is_a_whole_inspector_with_no_network(tab, trace, new_tab, tmp_path):
    path = shutil.copy(tab.save("(HTML)"), tmp_path / "run.html")
    saved = new_tab(path.as_uri(), offline=True)
    assert saved.text() == trace["guided"]["text"]
    saved.inspect(2)
    saved.inspect(0)
    step = trace["guided"]["steps"][0]
    assert_bars_hold(saved, step, ["model", "bans[0]"])
    saved.switch_to("Logits")
    titles = {"model": "model", "biases[0]": 'bias "&lt;/s&gt;" +1', "bans[0]": 'ban "red"'}
    assert_chart_holds(saved.chart(), step, titles)
    assert saved.page.title().startswith(PRESET["prompt"])
    expect(saved.page.get_by_label("Guided text", exact=True)).to_contain_text(PRESET["prompt"])


def test_a_version_1_run_opens_without_its_model(tab):
    tab.field("Saved run").set_input_files(VERSION_1)
    expect(tab.page.locator(".lp-viewer .lp-legend")).to_contain_text("SmolLM2-135M-Instruct")
    assert (tab.text("unguided"), tab.text()) == (" red, green,", " blue, green,")
    tab.inspect(0)
    expect(tab.page.locator(".lp-meter").first).to_have_text("39.7%")
    tab.branch("␣green")
    expect(tab.notices).to_contain_text("Load that model")


def test_saved_json_opens_again_and_other_files_are_refused(tab, trace, tmp_path):
    path = shutil.copy(tab.save("Run (JSON)"), tmp_path / "mine.json")
    tab.load(prompt=" cat", max_tokens=2)
    tab.run()
    tab.field("Saved run").set_input_files(path)
    expect(tab.tokens()).to_have_count(6)
    assert tab.trace() == trace
    tab.field("Saved run").set_input_files({"name": "x.json", "mimeType": "text/plain", "buffer": b'{"steps": 1}'})
    expect(tab.notices).to_contain_text("not a saved run")
    assert tab.text() == trace["guided"]["text"]


def test_the_csv_holds_every_number_and_no_formula(tab, trace):
    with tab.save("Numbers (CSV)").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["side"] == "guided"]
    expected = [
        (stage["name"], stage["logits"][place])
        for step in trace["guided"]["steps"]
        for place in range(len(step["candidates"]))
        for stage in step["stages"]
    ]
    assert [(row["stage"], float(row["logit"]) if row["logit"] else None) for row in rows] == expected
    candidates = {row["candidate"] for row in rows}
    assert "'=" in candidates
    assert "=" not in candidates


@pytest.mark.parametrize(
    ("kind", "label"),
    [("Probabilities", "</s>"), ("Logits", "logit"), ("Waterfall", "model"), ("Entropy and KL", "nats")],
)
def test_a_chart_is_saved_with_its_prompt_model_and_settings(tab, trace, kind, label):
    tab.button("Follow </s>").click()
    text = "".join(ElementTree.parse(tab.save(f"{kind} chart (SVG)")).getroot().itertext())
    assert all(part in text for part in (label, PRESET["prompt"], 'words · bias "</s>" +1 · ban "red" · seed 3'))
    assert Image.open(tab.save(f"{kind} chart (PNG)")).size == (2560, 1440)


def test_a_saved_chart_is_valid_xml_whatever_the_prompt_holds(tab):
    tab.load(prompt="\x1b[1m &lt; <b> \x08 $a$ is", seed=3, max_tokens=1)
    tab.run()
    tab.inspect(0)
    text = "".join(ElementTree.parse(tab.save("Probabilities chart (SVG)")).getroot().itertext())
    assert "␛[1m &lt; <b> ␈ $a$ is" in text


def test_a_run_in_a_notebook_is_a_small_inspector_that_needs_no_network(new_tab, words, tmp_path):
    both = playground.compare(words, **PRESET)
    cell = both._repr_html_()
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8"><p class="lp-texts">A cell</p>{cell}', "utf-8")
    frame = new_tab((tmp_path / "notebook.html").as_uri(), offline=True).page.frame_locator("iframe")
    frame.locator('[data-side="guided"] .lp-token').nth(2).click()
    expect(frame.locator(".lp-reason")).to_have_text(both.explain(2))
    for name in ("Logits", "Whole run"):
        frame.get_by_role("tab", name=name).click()
        expect(frame.locator(".lp-numbers-box table").first).to_be_visible()
    assert len(cell) < 300_000

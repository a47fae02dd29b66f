import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_bars_hold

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
    assert_bars_hold(saved, step, ["model", "biases[0]", "bans[0]"])
    assert path.stat().st_size < 300_000
    assert saved.page.title().startswith(PRESET["prompt"])
    expect(saved.page.get_by_label("Guided text", exact=True)).to_contain_text(PRESET["prompt"])


def test_a_version_1_run_opens_without_its_model(tab):
    tab.field("Saved run").set_input_files(VERSION_1)
    expect(tab.page.locator(".lp-viewer .lp-legend")).to_contain_text("SmolLM2-135M-Instruct")
    assert (tab.text("unguided"), tab.text()) == (" red, green,", " blue, green,")
    tab.inspect(0)
    expect(tab.page.locator(".lp-odds").first).to_have_text("40%")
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


def test_a_saved_figure_is_the_picture_on_screen_under_its_prompt_model_and_settings(tab):
    prompt = "\x1b[1m &lt; <b> $a$ is"
    tab.load(**PRESET | {"prompt": prompt}, biases=[{"text": "blue", "bias": 1}], sampling={"top_p": 0.8})
    tab.run()
    tab.inspect(0)
    for logits in (True, False):
        tab.field("Logits").set_checked(logits)
        figure = ElementTree.parse(tab.save("(SVG)")).getroot()
        title, settings, *texts = figure.itertext()
        assert title == "␛[1m &lt; <b> $a$ is ▢"
        assert settings == 'words · bias "blue" +1 · ban "red" · top-p 0.8 · seed 3'
        on_screen = tab.page.locator(".lp-picture :is(code, .lp-odds, .lp-change, tfoot th)").all_text_contents()
        assert "all other tokens" in on_screen
        assert [text for text in texts if text in on_screen] == on_screen
    bar = tab.page.locator('.lp-picture [data-role="outcome"] .lp-level').first
    colour = bar.evaluate("(bar) => getComputedStyle(bar).backgroundColor.match(/\\d+/g).map(Number)")
    image = Image.open(tab.save("(PNG)")).convert("RGB")
    assert image.width == 2560
    assert {each: count for count, each in image.getcolors(2**20)}[tuple(colour)] > 5000


def test_a_run_in_a_notebook_is_a_small_inspector_that_needs_no_network(new_tab, words, tmp_path):
    both = playground.compare(words, **PRESET)
    cell = both._repr_html_()
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8"><p class="lp-texts">A cell</p>{cell}', "utf-8")
    frame = new_tab((tmp_path / "notebook.html").as_uri(), offline=True).page.frame_locator("iframe")
    frame.locator('[data-side="guided"] .lp-token').nth(2).click()
    expect(frame.locator(".lp-reason")).to_have_text(both.explain(2))
    expect(frame.locator(".lp-picture")).to_be_visible()
    frame.get_by_role("tab", name="Whole run").click()
    expect(frame.locator(".lp-strip").first).to_be_visible()
    assert len(cell) < 300_000

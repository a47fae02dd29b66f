"""From a wrong row to its cause and back to the rows, and the prompt tinted by effect."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import playground
from tests.experiments.test_written_fields import holding
from tests.ui.test_experiments import conduct, ended

SCHEMA = holding(n={"const": 1}, kind={"enum": [" red", " cat"]})
PRESET = {"prompt": "<i>🙂 {{ticket}}", "json_schema": SCHEMA, "sampling": {"temperature": 0}, "max_tokens": 80}


def tints(tab):
    return tab.page.locator(".lp-attributed > span")


def test_a_wrong_row_opens_on_its_field_and_the_rows_run_again_from_there(tab, words, tmp_path):
    result = playground.generate(words, **PRESET | {"prompt": "<i>🙂 the sky"})
    field = result.fields[1]
    written, other = sorted(["red", "cat"], key=lambda each: each not in field.value)
    (tmp_path / "rows.csv").write_text(f"ticket,n,kind\nthe sky,1,{other}\nthe sky,2,{other}\n")
    tab.load(**PRESET)
    tab.switch_to("Experiments")
    tab.field("Rows (CSV or JSON Lines)").set_input_files(tmp_path / "rows.csv")
    conduct(tab, "2 runs", json="n, kind")
    ended(tab)
    assert tab.page.locator(".lp-confusion td").all_text_contents()[-3:] == [f" {other}", "0", "2"]

    tab.button("Open row 2, where kind is wrong").click()
    panel = tab.page.locator(".lp-wrong-row")
    tab.shows(field.steps[0])
    expect(panel).to_contain_text(f'is " {written}", and should be " {other}"')
    expect(panel).to_contain_text("No rule or grammar keeps it out")
    share = float(re.search(r'The model gave " \w+" (\S+)%', panel.text_content())[1])
    assert share / 100 == pytest.approx(
        np.exp(playground.why_not(words, result, f" {other}", field="kind").logprob), 0.1
    )
    expect(tints(tab)).to_have_text(["<i>🙂", "the", "sky"])
    tab.field("Wrong field").select_option(label="n")
    expect(panel).to_contain_text("The grammar keeps it out")

    tab.field("Template").fill("Read {{ticket}}")
    tab.yaml().fill(tab.yaml().input_value().replace("const: 1", "const: 2"))
    tab.button("Run the rows again").click()
    expect(tab.page.locator(".lp-since")).to_contain_text("2 of 2 changed since the previous experiment")
    assert tab.preset().prompt == "Read {{ticket}}"

    tab.button("Open run 1").click()
    tab.switch_to("Candidates")
    at, taken = next(each for each in enumerate(tab.tokens().all_text_contents()) if each[1] in (" red", " cat"))
    tab.inspect(at)
    tab.branch("␣cat" if taken == " red" else "␣red")
    tab.switch_to("Experiments")
    tab.button("Put that prompt back").click()
    assert tab.preset().prompt == "Read {{ticket}}"
    tab.button("Clear the rows").click()


def test_the_prompt_is_tinted_by_each_parts_effect_and_long_work_can_be_stopped(tab, words):
    keys = {"prompt": " the cat. sky is", "max_tokens": 1, "sampling": {"temperature": 0}}
    parts = playground.attribute(words, playground.generate(words, **keys), 0)
    tab.load(**keys)
    tab.run()
    tab.inspect(0)
    tab.switch_to("Prompt")
    expect(tab.page.locator(".lp-support")).to_contain_text("␣red rests most on is")
    titles = [float(each.get_attribute("title").split()[0]) for each in tints(tab).all()]
    assert titles == pytest.approx([each.effect for each in parts], abs=0.006)
    tab.field("Parts of the prompt").select_option("sentence")
    expect(tints(tab)).to_have_text(["the cat.", "sky is"])

    tab.use_model("slow")
    tab.load(**keys | {"prompt": " a." * 500})
    tab.run()
    tab.inspect(0)
    expect(tab.page.locator(".lp-attribution")).to_contain_text("of 500 parts")
    tab.button("Stop measuring").click()
    expect(tab.page.locator(".lp-support")).to_contain_text("Stopped")
    assert 0 < tints(tab).count() < 500
    tab.field("Parts of the prompt").select_option("word")
    tab.switch_to("Candidates")
    tab.use_model("words")

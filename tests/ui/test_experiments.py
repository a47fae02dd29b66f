import csv
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

import playground


@pytest.fixture
def tab(tab):
    tab.page.get_by_role("tab", name="Experiments").click()
    return tab


def conduct(tab, title, **fields):
    for name in ("Seeds", "Key to sweep", "Its values", "Column of right answers"):
        tab.field(name).fill(fields.get(name.split()[0].lower(), ""))
    tab.button("Run experiment").click()
    expect(tab.page.locator("#lp-experiments")).to_contain_text(title)


def saved(tab, button):
    with tab.page.expect_download() as started:
        tab.button(button).click()
    return Path(started.value.path()).read_text(encoding="utf-8-sig")


def test_a_sweep_is_plotted_and_a_seed_opens_in_the_inspector(tab, words):
    preset = {"prompt": " the", "max_tokens": 4, "biases": [{"text": "cat", "bias": 1}]}
    tab.load(**preset)
    conduct(tab, "18 runs", seeds="6", key="biases.0.bias", its="-5, 0, 5")
    expected = playground.evaluate(words, preset, seeds=6, sweep={"biases.0.bias": [-5, 0, 5]})
    tab.page.wait_for_selector(".lp-fluency .point")
    assert tab.chart("effect")["series"]["cat"] == [each.guided.phrases["cat"].share for each in expected.summary]
    assert tab.chart("fluency")["series"]["guided"] == [each.guided.mean_logprob for each in expected.summary]
    assert json.loads(saved(tab, "Save JSON")) == expected.to_dict()
    tab.button("Open run 9").click()
    expect(tab.page.locator(".lp-texts")).to_have_attribute("data-state", "done")
    assert (tab.text(), tab.text("unguided")) == (expected.runs[8].guided.text, expected.runs[8].unguided.text)
    tab.inspect(1)


def test_a_labelled_file_gives_accuracy_and_a_confusion_matrix(tab, words, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(
        'Colours\n\nText;Options;Answer\n is;["red","cat"];red\n is;["red","cat"];cat\n is;[];x'.encode("utf-16")
    )
    tab.section("yaml").get_by_label("Preset as YAML").fill('prompt: "{{text}}"\nselect: {options: "{{options}}"}')
    expect(tab.prompt).to_have_value("{{text}}")
    tab.field("Rows (CSV or JSON Lines)").set_input_files(path)
    conduct(tab, "no column 'label'", column="label")
    conduct(tab, "3 runs", column="answer")
    expect(tab.page.locator(".lp-figures")).to_contain_text("50%")
    assert tab.page.locator(".lp-confusion td").all_text_contents() == ["red", "1", "0", "cat", "1", "0"]
    expect(tab.page.locator(".lp-runs")).to_contain_text("row 3: select.options")
    assert [row["correct"] for row in csv.DictReader(saved(tab, "Save CSV").splitlines())] == ["True", "False", ""]
    tab.button("Open run 2").click()
    expect(tab.page.locator(".lp-options")).to_contain_text("cat")
    tab.page.get_by_role("tab", name="Experiments").click()
    tab.button("Clear the rows").click()


def test_rows_that_are_not_unicode_offer_a_choice_of_encoding(tab, tmp_path):
    menu = tab.field("Encoding of the rows")
    (tmp_path / "rows.csv").write_bytes("text,odpověď\n is,příliš\n".encode("cp1250"))
    tab.load(prompt="{{text}}", max_tokens=1)
    expect(menu).to_be_hidden()
    tab.field("Rows (CSV or JSON Lines)").set_input_files(tmp_path / "rows.csv")
    conduct(tab, "The file is not Unicode, so it was read as Windows-125")
    menu.select_option("cp1250")
    conduct(tab, "příliš", column="odpověď")
    expect(tab.page.locator("#lp-experiments")).not_to_contain_text("not Unicode")
    tab.button("Clear the rows").click()
    expect(menu).to_be_hidden()


def test_stop_keeps_the_runs_that_are_done(tab):
    tab.load(prompt=" the", max_tokens=2)
    conduct(tab, "of 100,000 runs, about", seeds="100000")
    tab.button("Stop experiment").click()
    expect(tab.page.locator("#lp-experiments")).to_contain_text("Stopped after")
    expect(tab.button("Open run 1")).to_be_visible()

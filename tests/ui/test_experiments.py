import csv
import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import playground
from playground.runs.field_sentences import wanted_in_words


def conduct(tab, title, **fields):
    tab.switch_to("Experiments")
    for name in ("Seeds", "Setting to sweep", "Its values", "Column of right answers", "JSON fields to score"):
        if (value := fields.get(name.split()[0].lower(), "")) or tab.field(name).is_visible():
            tab.field(name).fill(value)
    tab.button("Run experiment").click()
    expect(tab.page.locator(".lp-experiments")).to_contain_text(title)


def ended(tab):
    expect(tab.button("Run experiment")).not_to_have_attribute("aria-busy", "true")


def saved(tab, kind):
    with tab.page.expect_download() as started:
        tab.choose("Save results", kind)
    return Path(started.value.path()).read_text(encoding="utf-8-sig")


def test_a_sweep_is_plotted_and_a_seed_opens_in_the_inspector(tab, words):
    preset = {"prompt": " the", "max_tokens": 4, "biases": [{"text": "cat", "bias": 1}]}
    tab.load(**preset)
    conduct(tab, "18 runs", seeds="6", setting="biases.0.bias", its="-5, 0, 5")
    expected = playground.evaluate(words, preset, seeds=6, sweep={"biases.0.bias": [-5, 0, 5]})
    tab.page.wait_for_selector(".lp-fluency .point")
    assert tab.chart("effect-chart")["y"]["cat"] == [each.guided.phrases["cat"].share for each in expected.summary]
    assert tab.chart("fluency")["y"]["guided"] == [each.guided.mean_logprob for each in expected.summary]
    assert json.loads(saved(tab, "JSON")) == expected.to_dict()
    tab.use_model("slow")
    expect(tab.page.locator(".lp-experiment-source")).to_have_text(re.compile("^From words, .* the You have changed"))
    assert {(row["model"], row["prompt"]) for row in csv.DictReader(saved(tab, "CSV").splitlines())} == {
        (words.name, " the")
    }
    tab.use_model("words")
    held = []
    tab.page.route("**/experiment", lambda route: held.append(route), times=1)
    tab.button("Open run 1").click()
    expect(tab.page.locator(".lp-opening")).to_be_in_viewport()
    tab.switch_to("Text")
    with tab.page.expect_response("**/gradio_api/cancel"):
        held[0].continue_()
    tab.switch_to("Experiments")
    tab.button("Open run 9").click()
    expect(tab.button("Back to my work")).to_be_visible()
    assert (tab.text(), tab.text("unguided")) == (expected.runs[8].guided.text, expected.runs[8].unguided.text)
    tab.inspect(1)
    tab.button("Back to my work").click()


def test_a_labelled_file_gives_accuracy_and_a_confusion_matrix(tab, words, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(
        'Colours\n\nText;Options;Answer\n is;["red","cat"];red\n is;["red","cat"];cat\n is;[];x'.encode("utf-16")
    )
    tab.load()
    tab.yaml().fill('prompt: "{{text}}"\nselect: {options: "{{options}}"}')
    expect(tab.editor).to_have_value("{{text}}")
    tab.switch_to("Experiments")
    tab.field("Rows (CSV or JSON Lines)").set_input_files(path)
    expect(tab.page.locator(".lp-form")).to_contain_text("rows.csv")
    tab.saved()
    tab.reload()
    conduct(tab, "no column 'label'", column="label")
    conduct(tab, "3 runs", column="answer")
    ended(tab)
    expect(tab.page.locator(".lp-figures")).to_contain_text(re.compile(r"33.3%.* of 3; 1 failed"))
    assert tab.page.locator(".lp-confusion td").all_text_contents() == ["red", "1", "0", "cat", "1", "0"]
    expect(tab.page.locator(".lp-runs")).to_contain_text("row 3: select.options")
    assert [row["correct"] for row in csv.DictReader(saved(tab, "CSV").splitlines())] == ["True", "False", "False"]
    stored = json.loads(saved(tab, "JSON"))["runs"][1]["seed"]
    with tab.page.expect_request("**/experiment") as opened:
        tab.button("Open run 2").click()
    assert opened.value.post_data_json["data"][0]["replay_seeds"]["1"] == stored
    expect(tab.page.locator(".lp-wrong-row")).to_contain_text('is "red", and should be "cat"')
    expect(tab.page.locator(".lp-wrong-row")).to_contain_text("another answer scores higher")
    tab.switch_to("Options")
    expect(tab.page.locator("table.lp-options")).to_contain_text("cat")
    tab.button("Back to my work").click()
    tab.button("Clear the rows").click()


def test_fitted_offsets_go_into_the_select_and_the_rows_that_they_change_are_listed(tab, words, tmp_path):
    preset = {"prompt": "{{text}} is", "select": {"options": ["red", "cat"]}}
    rows = [{"text": f"<b>{at}", "answer": "cat" if at else "dog"} for at in range(12)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    expected = playground.calibrate(words, preset, data=rows, label="answer")
    tab.load(**preset)
    tab.switch_to("Experiments")
    tab.field("Rows (CSV or JSON Lines)").set_input_files(tmp_path / "rows.json")
    conduct(tab, "'dog' is none of the options, so the answer counts as wrong. (row 1)", column="answer")
    ended(tab)
    bins = expected.without_offsets.reliability.bins
    assert tab.chart("reliability")["x"]["this experiment"] == pytest.approx([each.probability for each in bins])
    (tmp_path / "old.json").write_text(saved(tab, "JSON"), encoding="utf-8")
    tab.button("Use these offsets").click()
    assert tab.preset().select.offsets == expected.offsets
    conduct(tab, "Only wrong and failed runs (1)", column="answer")
    ended(tab)
    tab.page.get_by_label("Only wrong and failed runs").check()
    expect(tab.page.locator(".lp-runs tbody tr")).to_contain_text(["<b>0"])
    tab.choose("Compare with", "The previous experiment")
    expect(tab.page.locator(".lp-since")).to_contain_text("12 of 12 changed since the previous experiment")
    assert tab.page.locator(".lp-differences td").all_text_contents()[-2:] == ["11", "0"]
    tab.field("Earlier results (JSON)").set_input_files(tmp_path / "rows.json")
    expect(tab.page.locator(".lp-since")).to_contain_text("It contains no runs of an experiment")
    tab.field("Earlier results (JSON)").set_input_files(tmp_path / "old.json")
    tab.button("Open row 2, which changed").click()
    expect(tab.page.locator(".lp-visit")).to_contain_text('Without the offsets, "red" would have won')
    tab.button("Back to my work").click()
    tab.button("Clear the rows").click()


def test_a_field_is_scored_and_a_run_in_which_it_was_forced_opens(tab, words, tmp_path):
    schema = {"type": "object", "properties": {"<i>": {"const": 1}}, "required": ["<i>"], "additionalProperties": False}
    preset = {"prompt": "{{text}}", "json_schema": schema, "seed": 0}
    (tmp_path / "rows.csv").write_text("text,n\n is,1\n the,2\n")
    (expected,) = playground.evaluate(words, preset, data=tmp_path / "rows.csv", fields=["<i>=n"]).summary[0].fields
    tab.load(**preset)
    tab.switch_to("Experiments")
    tab.field("Rows (CSV or JSON Lines)").set_input_files(tmp_path / "rows.csv")
    conduct(tab, "Wrong: <i> should be", json="<i>=n, ")
    ended(tab)
    name, accuracy, wrong, forced, wanted, _ = tab.page.locator(".lp-field-scores td").all_text_contents()
    assert (name, accuracy[:3], wrong, forced) == ("<i>", "50%", "1 of 2row 2", "2 of 2row 1row 2")
    assert wanted == wanted_in_words(expected.wanted)
    tab.button("Open row 2, where <i> was forced").click()
    expect(tab.page.locator(".lp-visit")).to_contain_text("The experiment's run with row 2")
    tab.button("Back to my work").click()
    tab.button("Clear the rows").click()


def test_rows_that_are_not_unicode_offer_a_choice_of_encoding(tab, tmp_path):
    menu = tab.field("Encoding of the rows")
    (tmp_path / "rows.csv").write_bytes("text,odpověď\n is,příliš\n".encode("cp1250"))
    tab.load(prompt="{{text}}", max_tokens=1)
    tab.switch_to("Experiments")
    expect(menu).to_be_hidden()
    tab.field("Rows (CSV or JSON Lines)").set_input_files(tmp_path / "rows.csv")
    expect(menu).to_be_visible()
    conduct(tab, "The file is not Unicode, so it was read as Windows-125")
    ended(tab)
    menu.select_option("cp1250")
    conduct(tab, "příliš", column="odpověď")
    expect(tab.page.locator(".lp-experiments")).not_to_contain_text("not Unicode")
    tab.button("Clear the rows").click()
    expect(menu).to_be_hidden()


def test_stop_keeps_the_runs_that_are_done(tab):
    tab.load(prompt=" the", max_tokens=2)
    conduct(tab, "of 100,000 runs, about", seeds="100000")
    tab.button("Stop experiment").click()
    expect(tab.page.locator(".lp-experiments")).to_contain_text("Stopped after")
    expect(tab.button("Open run 1")).to_be_visible()


def test_a_double_click_runs_once_and_a_dropped_file_is_the_rows(tab):
    tab.load(prompt="{{text}}", max_tokens=1)
    tab.switch_to("Experiments")
    tab.field("Seeds").fill("")
    tab.drop(".lp-experiments .lp-form", "rows.csv", "text\n is\n the\n and\n")
    expect(tab.page.locator(".lp-form")).to_contain_text("rows.csv")
    expect(tab.page.locator("dialog")).to_have_count(0)
    for name in ("Column of right answers", "JSON fields to score"):
        tab.field(name).fill("")
    sent = []
    tab.page.on("request", lambda request: request.url.endswith("/experiment") and sent.append(request))
    tab.button("Run experiment").dblclick()
    expect(tab.page.locator(".lp-experiments h2")).to_have_text("3 runs")
    ended(tab)
    assert len(sent) == 1
    tab.button("Clear the rows").click()


def test_a_sweep_that_ends_out_of_sight_is_drawn_whole_sorted_and_themed(new_tab):
    tab = new_tab(color_scheme="dark")
    tab.use_model("slow")
    tab.load(prompt=" the", max_tokens=4, biases=[{"text": "cat", "bias": 1}])
    conduct(tab, "", seeds="2", setting="biases.0.bias", its="0, 8, -8, +4")
    start = tab.button("Run experiment").element_handle()
    tab.switch_to("Text")
    tab.page.wait_for_function("(button) => !button.ariaBusy", arg=start)
    tab.switch_to("Experiments")
    assert tab.chart("effect-chart")["x"]["cat"] == [-8, 0, 4, 8]
    width, box, paper = tab.page.locator(".lp-effect-chart").evaluate(
        "(chart) => [chart.layout.width, chart.clientWidth, chart.layout.paper_bgcolor]"
    )
    assert width == box > 300
    assert int(paper[1:3], 16) < 128

import csv
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import playground
from playground.engine.partial_rows import approximations

PRESET = playground.Preset(
    prompt=" the sky is", seed=3, max_tokens=5, bans=["red"], biases=[{"text": "blue", "bias": 2}]
)
SEEN = [0.99876, None, 0.999999, 1.0, 0.57]


@pytest.fixture
def served(tab, words):
    """A run as an inference server would have left it, open in the tab."""
    result = playground.generate(words, PRESET)
    steps = [replace(step, seen=seen) for step, seen in zip(result.steps, SEEN, strict=True)]
    run = replace(result, steps=steps, warnings=[*approximations(steps, counted=True), "another warning"]).to_dict()
    run["environment"] |= {"backend": "llama-server", "logits": "log-probabilities"}
    last = run["steps"][-1]
    last["stages"] = [last["stages"][0], last["stages"][0] | {"name": "unseen", "kind": "unseen", "removed": 0.43}]
    tab.open_run(run)
    expect(tab.page.locator(".lp-pane-bar")).to_contain_text("approximate")
    tab.inspect(0)
    return run


def test_estimates_are_marked_and_the_models_own_odds_are_not(tab, served):
    expect(tab.reason).to_contain_text("after your rules it had about")
    expect(tab.reason).not_to_contain_text("gave it about")
    assert ["≈" in note for note in tab.page.locator("[data-stage]").all_text_contents()] == [False, True, True]
    expect(tab.page.locator(".lp-inspector .lp-approximate")).to_contain_text("reported 99.87% of the probability")

    tab.inspect(1)
    expect(tab.page.locator(".lp-inspector")).not_to_contain_text("≈")
    expect(tab.page.locator(".lp-inspector .lp-approximate")).to_be_hidden()


def test_the_unseen_stage_is_explained_and_is_no_rule(tab, served):
    tab.inspect(4)
    expect(tab.page.locator(".lp-inspector .lp-approximate")).to_contain_text("unseen rules out")
    expect(tab.page.locator(".lp-inspector")).not_to_contain_text("your rules")


def test_the_summary_and_the_files_say_what_was_seen(tab, served, new_tab, tmp_path):
    summary = "Approximate at 4 of 5 steps. The server reported least at step 4: 57%"
    tab.switch_to("Whole run")
    expect(tab.page.locator(".lp-summary")).to_contain_text(summary)
    expect(tab.page.locator(".lp-notes .lp-warning")).to_have_text(["another warning"])
    expect(tab.page.locator(".lp-by-step b")).to_have_text(["≈Entropy", "≈KL from your rules"])
    with tab.save("Numbers (CSV)").open(encoding="utf-8-sig", newline="") as file:
        seen = {(int(row["step"]), float(row["seen"]) if row["seen"] else None) for row in csv.DictReader(file)}
    assert seen == set(enumerate(SEEN))
    saved = new_tab(shutil.copy(tab.save("(HTML)"), tmp_path / "run.html").as_uri(), offline=True)
    saved.switch_to("Whole run")
    expect(saved.page.locator(".lp-summary")).to_contain_text(summary)


def test_a_servers_numbers_are_not_called_logits_and_a_local_run_is_unmarked(tab, served, words):
    title = tab.page.locator(".lp-picture th").first
    tab.field("Logits").check()
    expect(title).to_have_text("log-probability")
    tab.open_run(playground.generate(words, PRESET).to_dict())
    tab.field("Logits").check()
    expect(title).to_have_text("logit")
    for mark in ("≈", "pproximate"):
        expect(tab.page.locator(".lp-viewer")).not_to_contain_text(mark)

"""The live step, the bias to win, "Why not…?" and the tree."""

from itertools import count
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_bars_hold, visible

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 10, "ignore_eos": True, "bans": ["red"]}


@pytest.fixture
def result(tab, words):
    tab.load(**PRESET)
    tab.run()
    tab.switch_to("Candidates")
    tab.inspect(2)
    return playground.generate(words, **PRESET)


def banner(tab):
    return tab.page.locator(".lp-banner")


def test_a_slider_redraws_the_step_while_it_is_held_and_marks_the_first_change_after(tab, result, words):
    expect(tab.page.locator(".lp-picture thead")).to_contain_text("Bias to win")
    slider = tab.field("Top-p slider").bounding_box()
    tab.page.mouse.move(slider["x"] + slider["width"] - 6, slider["y"] + slider["height"] / 2)
    tab.page.mouse.down()
    tab.page.mouse.move(slider["x"] + slider["width"] / 4, slider["y"] + slider["height"] / 2, steps=8)
    top_p = float(tab.field("Top-p").input_value())
    step = playground.what_if(words, result, 2, sampling={"top_p": top_p})
    expect(tab.reason).to_contain_text(f"op-p {top_p} keeps {step.stages[-1].survivors} token")
    assert_bars_hold(tab, step.to_dict(), [stage.name for stage in step.stages])
    expect(tab.reason).to_contain_text(f'pick "{step.token.text.strip()}"')
    assert tab.text() == result.text

    tab.page.mouse.up()
    change = playground.first_change(words, result, sampling={"top_p": top_p})
    expect(tab.page.locator(".lp-token.lp-changed")).to_have_attribute("data-step", str(change))
    tab.button("Show what was written").click()
    expect(tab.reason).to_have_text(result.explain(2))
    expect(tab.page.locator(".lp-changed")).to_have_count(0)


def test_from_a_blank_seed_run_writes_the_previewed_token_and_the_one_with_its_bias_to_win(tab, monkeypatch):
    seeds = count(3)
    monkeypatch.setattr("playground.engine.run.secrets", SimpleNamespace(randbits=lambda bits: next(seeds)))
    tab.load(**PRESET | {"seed": None, "bans": ["red", "New York", "cat is"]})
    tab.run()
    seed = tab.trace()["guided"]["seed"]
    tab.field("Temperature").fill("3")
    tab.saved()
    tab.reload()
    tab.inspect(0)
    expect(banner(tab)).to_contain_text("Run would")
    previewed = int(tab.page.locator(".lp-picture [data-picked]").get_attribute("data-id"))
    tab.run()
    tab.shows(0)
    expect(banner(tab)).to_be_hidden()
    assert tab.trace()["guided"]["token_ids"][0] == previewed

    can_win = tab.page.locator(".lp-picture tbody tr", has=tab.page.locator(".lp-extra", has_text="+"))
    token = tab.candidate(can_win.first.locator("code").text_content())
    tab.page.get_by_role("button", name="Add a bias of").click()
    expect(banner(tab)).to_contain_text("Run would first change the text here.")
    tab.run()
    written = tab.trace()["guided"]
    assert (written["token_ids"][0], written["seed"], written["preset"]["biases"][0]["ids"]) == (token, seed, [token])


def test_where_run_would_not_get_to_a_token_the_preview_says_so_and_rewrites_from_there(tab, result, words):
    tab.field("Length").fill("2")
    expect(banner(tab)).to_contain_text("Run would end before this token.")
    tab.field("Length").fill("10")
    tab.field("Seed").fill("4")
    assert playground.generate(words, **PRESET | {"seed": 4}).token_ids[:2] != result.token_ids[:2]
    expect(banner(tab)).to_contain_text("Run would first change the text earlier")
    previewed = int(tab.page.locator(".lp-picture [data-picked]").get_attribute("data-id"))
    tab.run("Rewrite from here")
    written = tab.trace()["guided"]["token_ids"]
    assert (written[:3], len(written)) == ([*result.token_ids[:2], previewed], 10)


def test_a_preview_follows_to_other_steps_and_to_the_unguided_side(tab, result, words):
    tab.field("Negative prompt 1").fill(" cat")
    tab.field("Min-p").fill("0.3")
    keys = {"negative_prompts": [" cat"], "sampling": {"min_p": 0.3}}
    unguided = playground.compare(words, **PRESET).unguided
    for side, step in [
        ("guided", playground.what_if(words, result, 5, **keys)),
        ("unguided", playground.what_if(words, unguided, 5, sampling=keys["sampling"])),
    ]:
        tab.inspect(5, side)
        expect(tab.reason).to_contain_text("These settings")
        expect(tab.reason).to_contain_text("in-p 0.3")
        assert_bars_hold(tab, step.to_dict(), [stage.name for stage in step.stages])


def test_settings_with_a_fault_give_no_preview_and_say_so(tab, result):
    tab.field("Temperature").fill("-1")
    expect(banner(tab)).to_contain_text("shown as it was written")
    expect(tab.reason).to_have_text(result.explain(2))
    tab.field("Temperature").fill("0")
    expect(tab.reason).to_contain_text("These settings")


def test_why_not_answers_at_any_token_and_the_phrase_can_be_written(tab, result, words):
    tab.switch_to("Why not…?")
    tab.field("Phrase").fill("New York <b>")
    tab.field("Phrase").press("Enter")
    for at in (2, 4):
        tab.inspect(at)
        answer = playground.why_not(words, result, "New York <b>", at, exact=False)
        expect(tab.page.locator(".lp-why-answer > p")).to_contain_text(f"{answer.reason} {answer.odds}")
    expect(tab.page.locator(".lp-why-steps code")).to_have_text([visible(step.token.text) for step in answer.steps])
    tab.run("Write it anyway")
    assert tab.text().startswith("".join(step.text for step in result.steps[:4]) + answer.text)


def test_a_phrase_is_scored_after_the_text_with_the_rules_and_without_before_any_run(tab, words):
    keys = PRESET | {"biases": [{"text": "blue", "bias": 2}]}
    tab.load(**keys)
    tab.choose("More", "at the end of the text")
    tab.page.keyboard.type("blue cat\n")
    answer = playground.why_not(words, playground.Preset(**keys), " blue cat")
    totals = tab.page.locator("dialog .lp-why-steps .lp-others td")
    expect(totals).to_have_text(["Log-prob.", f"{answer.logprob:.2f}", f"{answer.guided_logprob:.2f}", ""])


def test_the_tree_is_the_librarys_and_a_click_goes_on_down_a_branch(tab, result, words):
    tab.inspect(0)
    tab.switch_to("Tree")
    nodes, status = tab.page.locator(".lp-node code"), tab.page.locator(".lp-tree-panel [role=status]")
    expect(status).to_contain_text("Every branch")
    tree = playground.explore(words, result)
    expect(nodes).to_have_text([visible(node.text) for node in tree.walk()])
    expect(tab.button("Go on with ␣red")).to_be_disabled()

    branch = next(node for node in tree.children if not node.ruled_out_by)
    tab.button(f"Zoom in on {visible(branch.text)}").click()
    closer = playground.explore(words, playground.resume(words, result, at=0, token=branch.token_ids), at=1)
    expect(nodes).to_have_text([visible(node.text) for node in closer.walk()])
    leaf = next(node for node in closer.children if not node.ruled_out_by)
    tab.run(f"Go on with {visible(leaf.text)}")
    assert tab.trace()["guided"]["token_ids"][:2] == branch.token_ids + leaf.token_ids

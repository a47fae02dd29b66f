import pytest
from playwright.sync_api import expect

import playground
from tests.ui.conftest import written

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 10, "biases": [{"text": "blue", "bias": 2}]}


def branch(tab, index):
    tab.inspect(index)
    return tab.branch()


def test_a_branch_is_the_run_from_that_candidate_and_the_trunk_is_kept(tab, words):
    tab.load(**PRESET)
    tab.run()
    trunk, token = tab.trace(), branch(tab, 4)
    both = playground.compare(words, **PRESET)
    expected = playground.resume(words, both, playground.Preset(**PRESET), at=4, token=token).to_dict()
    guided = tab.trace()["guided"]
    assert guided["token_ids"][:5] == [*trunk["guided"]["token_ids"][:4], token]
    assert (guided["steps"], guided["text"]) == (expected["guided"]["steps"], tab.text())
    assert guided["steps"][4]["logprob"] == pytest.approx(
        words.logprobs(guided["prompt_ids"] + guided["token_ids"][:4])[token]
    )
    assert tab.text("unguided") == trunk["unguided"]["text"]
    tab.button("Previous take").click()
    assert tab.text() == trunk["guided"]["text"]


def test_a_branch_in_a_script_runs_its_later_entries(tab):
    script = [{"max_tokens": 4}, {"feed": " and", "name": "pet", "select": {"options": ["cat", "New York"]}}]
    tab.load(prompt=" the", seed=1, script=script)
    tab.run()
    token = branch(tab, 1)
    guided = tab.trace()["guided"]
    assert guided["token_ids"][1] == token
    assert [step["source"] for step in guided["steps"]][:7] == ["drawn"] * 5 + ["fed", "selected"]
    assert guided["text"].endswith(f" and {guided['captures']['pet']}")


def test_stepping_and_continuing_give_the_uninterrupted_run(tab, words):
    tab.load(**PRESET)
    for count in (1, 2, 3):
        with tab.running():
            tab.choose("More", "Write one token")
        expect(tab.tokens()).to_have_count(count)
    tab.run("Continue")
    whole = playground.compare(words, playground.Preset(**PRESET | {"max_tokens": 13})).to_dict()
    joined = tab.trace()
    for side in ("guided", "unguided"):
        for key in ("text", "steps", "effects", "prompt_ids"):
            assert joined[side][key] == whole[side][key]


def test_a_click_bans_or_biases_a_candidate_or_marked_text(tab, words):
    tab.load(**PRESET)
    tab.run()
    tab.inspect(0)
    tab.choose("Ban ␣red", 'Ban the word "red"')
    tab.candidate("␣cat")
    tab.button("Bias ␣cat up").click()
    marked = "".join(tab.tokens().all_text_contents()[1:3]).strip()
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    first, last = (tab.tokens().nth(index).bounding_box() for index in (1, 2))
    tab.page.mouse.move(first["x"] + 1, first["y"] + 8)
    tab.page.mouse.down()
    tab.page.mouse.move(last["x"] + last["width"] - 1, last["y"] + 8, steps=4)
    expect(tab.page.locator(".lp-marked button").first).to_be_visible()
    assert tab.tokens().nth(1).bounding_box() == first
    tab.page.mouse.up()
    tab.page.locator(".lp-marked button").first.click()
    preset = tab.preset()
    assert [ban.text for ban in preset.bans] == ["red", marked]
    assert (preset.biases[1].ids, preset.biases[1].bias) == ([words.id(" cat")], 3)
    tab.run()
    assert tab.text() == playground.generate(words, preset).text


def test_a_pinned_run_stays_as_it_was_and_names_its_seed_and_model(tab, words):
    tab.load(**PRESET)
    with tab.running():
        tab.choose("More", "Write one token")
    tab.run("Continue")
    pinned = tab.editor.input_value()
    tab.choose("More", "Pin this run")
    tab.field("Seed").fill("4")
    tab.use_model("slow")
    tab.run()
    assert tab.text() == written(words, **PRESET | {"seed": 4})
    for _ in range(2):
        expect(tab.field("Pinned text")).to_have_text(pinned)
        expect(tab.page.locator(".lp-pane-bar").first).to_contain_text("words · seed 3")
        tab.reload()
    tab.button("Unpin").click()
    expect(tab.field("Pinned text")).to_have_count(0)


def test_a_selected_option_can_be_branched_from(tab):
    tab.load(prompt=" the sky is", select={"options": ["red", "New York"]}, watch=["New"])
    tab.run()
    tab.inspect(0)
    tab.switch_to("Candidates")
    tab.branch("␣New")
    assert tab.text() == " New York"


def test_a_branch_that_a_rule_refuses_names_it_and_leaves_the_run(tab):
    tab.load(**PRESET, bans=["red"])
    tab.run()
    before = tab.trace()
    tab.inspect(0)
    tab.branch("␣red")
    expect(tab.notices).to_contain_text('Ban "red"')
    assert tab.trace() == before

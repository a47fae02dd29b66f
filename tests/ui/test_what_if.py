import pytest
from playwright.sync_api import expect

import playground
from playground.formats.importing import read_preset

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 10, "biases": [{"text": "blue", "bias": 2}]}


def branch(tab, index):
    """Continues from the best other candidate of a step, and returns its id."""
    tab.inspect(index)
    row = tab.page.locator(".lp-numbers tbody tr", has_text="Continue from here").first
    token = int(row.get_attribute("data-id"))
    tab.run(row.get_by_text("Continue from here").get_attribute("aria-label"))
    return token


def test_a_branch_is_the_run_from_that_candidate_and_the_trunk_is_kept(tab, words):
    tab.load(**PRESET)
    tab.run()
    trunk, first = tab.trace(), tab.page.evaluate("document.querySelector('[aria-label^=Runs]')?.value ?? '1'")
    start = [*trunk["guided"]["token_ids"][:4], branch(tab, 4)]
    rest = playground.generate(words, playground.Preset(**PRESET | {"prefill_ids": start, "max_tokens": 8}))
    guided = tab.trace()["guided"]
    assert guided["token_ids"] == start + rest.token_ids
    assert tab.text() == guided["text"] == words.vocabulary.decode(guided["token_ids"]).decode()
    assert guided["steps"][5:] == rest.to_dict()["steps"]
    assert guided["steps"][4]["logprob"] == pytest.approx(words.logprobs(guided["prompt_ids"] + start[:4])[start[4]])
    assert tab.text("unguided") == trunk["unguided"]["text"]
    tab.field("Runs and branches").select_option(first)
    assert tab.text() == trunk["guided"]["text"]


def test_a_branch_in_a_script_runs_its_later_entries(tab):
    script = [{"max_tokens": 4}, {"feed": " and", "name": "pet", "select": {"options": ["cat", "New York"]}}]
    tab.load(prompt=" the", seed=1, script=script)
    tab.run()
    token = branch(tab, 1)
    guided = tab.trace()["guided"]
    assert guided["token_ids"][1] == token
    assert [step["source"] for step in guided["steps"]][:6] == ["drawn"] * 4 + ["fed", "selected"]
    assert guided["text"].endswith(f" and {guided['captures']['pet']}")


def test_stepping_and_continuing_give_the_uninterrupted_run(tab, words):
    tab.load(**PRESET)
    for count in (1, 2, 3):
        tab.run("One token")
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
    tab.button("Ban ␣red").click()
    tab.button("Bias ␣cat up").click()
    marked = "".join(tab.tokens().all_text_contents()[1:3]).strip()
    tab.tokens().evaluate_all("(all) => getSelection().setBaseAndExtent(all[1], 0, all[3], 0)")
    tab.page.locator(".lp-marked button").first.click()
    preset = read_preset(tab.exported()).preset
    assert [ban.text for ban in preset.bans] == ["red", marked]
    assert (preset.biases[1].ids, preset.biases[1].bias) == ([words.id(" cat")], 3)
    tab.run()
    assert tab.text() == playground.generate(words, preset).text


def test_a_pinned_preset_takes_the_unguided_side_in_runs_and_scores(tab, words):
    other = PRESET | {"biases": [{"text": "cat", "bias": 5}]}
    tab.load(**PRESET)
    tab.run()
    tab.button("Pin as baseline").click()
    tab.load(**other)
    tab.run()
    expect(tab.page.locator(".lp-pane h2").first).to_have_text("Baseline")
    sides = {"unguided": PRESET, "guided": other}
    for side, keys in sides.items():
        assert tab.text(side) == playground.generate(words, playground.Preset(**keys)).text

    tab.button("Score a text").click()
    tab.field("Text to score").fill("blue cat")
    tab.run("Score")
    for title, keys in zip(("Baseline", "Current"), sides.values(), strict=True):
        (selection,) = playground.generate(
            words, playground.Preset(**keys, select={"options": ["blue cat"]})
        ).selections
        shown = tab.page.locator(".lp-selection", has_text=title)
        expect(shown).to_contain_text(f"{selection.options[0].logprob:.3f}")
    tab.button("Unpin baseline").click()


def test_a_selected_option_can_be_branched_from(tab):
    tab.load(prompt=" the sky is", select={"options": ["red", "New York"]}, watch=["New"])
    tab.run()
    tab.inspect(0)
    tab.run("Continue from ␣New")
    assert tab.text() == " New York"


def test_a_branch_that_a_rule_refuses_names_it_and_leaves_the_run(tab):
    tab.load(**PRESET, bans=["red"])
    tab.run()
    before = tab.trace()
    tab.inspect(0)
    tab.run("Continue from ␣red")
    expect(tab.page.locator("#lp-problems")).to_contain_text("bans[0]")
    assert tab.trace() == before

import math

import pytest
from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_chart_holds, visible

STEERED = {
    "prompt": " the sky is",
    "seed": 3,
    "max_tokens": 12,
    "bans": ["red", "zebra"],
    "biases": [{"text": "blue", "bias": 2}, {"text": "blue", "bias": 3}],
    "negative_prompts": [{"text": " cat and", "mode": "replace", "scale": 1.1}],
    "sampling": {"top_k": 5},
    "watch": ["q"],
}
RULES = ["model", "negative_prompts[0]", "biases[0]", "biases[1]", "bans[0]"]


@pytest.fixture
def steered(tab, words):
    tab.load(**STEERED)
    tab.run()
    tab.inspect(0)
    tab.field("Stages shown").select_option("rules")
    tab.button("probabilities").click()
    return playground.compare(words, playground.Preset(**STEERED)).to_dict()


def test_both_texts_show_with_the_divergence_and_each_rewind(tab, steered):
    for side in ("guided", "unguided"):
        assert tab.text(side) == steered[side]["text"]
        expect(tab.tokens(side).nth(steered["diverges_at"])).to_contain_class("lp-fork")
    struck = tab.page.locator(".lp-text .lp-rewound")
    assert struck.all_text_contents() == [rewind["text"] for rewind in steered["guided"]["rewinds"]] != []
    expect(struck.first).to_have_attribute("data-rule", "bans[0]")
    step = steered["guided"]["steps"][0]
    assert f"model {100 * math.exp(step['logprob']):.3g}%" in tab.tokens().first.get_attribute("title")
    tab.page.locator(".lp-prompt summary").click()
    expect(tab.page.locator(".lp-prompt pre")).to_have_text(" the sky is")


def test_the_inspector_draws_any_stage_from_the_trace(tab, steered):
    step = steered["guided"]["steps"][0]
    assert_chart_holds(tab.chart(), step, RULES)
    assert "ruled out" in tab.chart()["series"]
    tab.button("logits").click()
    assert_chart_holds(tab.chart(), step, RULES, logits=True)
    tab.field("Stages shown").select_option("all")
    assert_chart_holds(tab.chart(), step, [*RULES, "sampling.top_k"], logits=True)
    tab.field("Stages shown").select_option("biases[1]")
    assert_chart_holds(tab.chart(), step, ["biases[0]", "biases[1]"], logits=True)

    tab.button("probabilities").click()
    tab.field("Stages shown").select_option("negative_prompts[0]")
    model, guided = step["stages"][:2]
    named = [model | {"name": "prompt"}, {"name": "negative prompt", "logprobs": guided["negative_logprobs"]}]
    stages = [*named, guided | {"name": "guided"}]
    assert_chart_holds(tab.chart(), step | {"stages": stages}, ["prompt", "negative prompt", "guided"])


def test_the_table_and_the_waterfall_give_the_exact_numbers(tab, steered, words):
    step = steered["guided"]["steps"][0]
    assert words.id("q") in [token["id"] for token in step["candidates"]]
    for place, token in enumerate(step["candidates"]):
        cells = tab.page.locator(f'.lp-numbers tr[data-id="{token["id"]}"] td').all_text_contents()
        for cell, stage in zip(cells[2:-1], step["stages"], strict=True):
            logit = stage["logits"][place]
            assert cell.startswith("ruled out" if logit is None else f"{logit:.3f}")
    expect(tab.page.locator(f'.lp-numbers tr[data-id="{words.id(" red")}"]')).to_contain_text("1 → out")
    tab.button("Follow ␣blue").click()
    waterfall = tab.chart("waterfall")
    assert waterfall["labels"][:4] == RULES[:4]
    assert waterfall["series"]["waterfall"][2:4] == pytest.approx([2, 3], abs=1e-5)


def test_the_summary_counts_each_rule_and_names_an_idle_one(tab, steered):
    guided = steered["guided"]
    for effect in guided["effects"]["rules"]:
        cells = tab.page.locator(f'.lp-effects tr[data-rule="{effect["rule"]}"] td').all_text_contents()[1:]
        counts = [str(effect[key]) for key in ("steps_moved", "picks_changed", "rewinds")]
        assert cells == (["did nothing in this run"] if effect["rule"] == "bans[1]" else counts)
    expect(tab.page.locator(".lp-notes")).to_contain_text("bans[1] (zebra) did nothing")
    expect(tab.page.locator(".lp-cost")).to_contain_text(f"Guided {guided['mean_logprob']:.2f}")
    entropy, kl = tab.chart("by-step")["series"].values()
    assert (entropy, kl) == ([step["entropy"] for step in guided["steps"]], [step["kl"] for step in guided["steps"]])
    point = tab.page.locator(".lp-by-step .trace").first.locator(".point").nth(5)
    point.hover(force=True)
    point.click(force=True)
    tab.shows(5)


def test_the_keyboard_alone_runs_and_steps(tab, steered):
    with tab.page.expect_response("**/page/run"):
        tab.prompt.press("Control+Enter")
    tab.page.wait_for_selector("body:not([data-running])")
    text = tab.page.locator('.lp-text[data-side="unguided"]')
    for key, index in [("End", 11), ("ArrowLeft", 10), ("Home", 0), ("ArrowRight", 1)]:
        text.press(key)
        tab.shows(index, "unguided")
    tab.button("Next step").press("Enter")
    tab.page.keyboard.press("Enter")  # the button is drawn again, and still has the focus
    tab.shows(3, "unguided")


def test_tints_follow_the_trace_and_marks_do_not_change_the_text(tab, steered):
    def strength(index):
        colour = tab.tokens().nth(index).evaluate("(token) => getComputedStyle(token).backgroundColor")
        return float(colour.rstrip(")").split(",")[3])

    steps = steered["guided"]["steps"]
    for tint, key in [("probability", "logprob"), ("steering", "kl")]:
        tab.field("Tint").select_option(tint)
        weakest, *_, strongest = sorted(range(len(steps)), key=lambda index: steps[index][key])
        assert strength(weakest) < strength(strongest)
    tab.field("Show spaces and bytes").check()
    blank = tab.tokens().locator("[data-blank]").first
    assert blank.evaluate("(space) => getComputedStyle(space, '::before').content") == '"␣"'
    assert tab.text() == steered["guided"]["text"]
    tab.field("Show spaces and bytes").uncheck()


def test_markup_in_any_text_shows_as_typed(tab, words):
    nasty = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1> $$a$$ ${1+1} {{x}} %{x} </s> &amp;"
    biases = [{"ids": words.ids(" <b>", "</s>", " %{x}"), "bias": 9}, {"text": nasty, "bias": 0.1}]
    tab.load(name=nasty, description=nasty, prompt=nasty, biases=biases, bans=[nasty], seed=1, max_tokens=9)
    tab.run()
    tab.inspect(1)
    assert tab.text() == tab.trace()["guided"]["text"]
    assert {"␣<b>", "</s>", "␣%{x}"} <= {label.removeprefix("▸") for label in tab.chart()["labels"]}
    expect(tab.page.locator(".lp-numbers")).to_contain_text("␣<b>")
    expect(tab.page.locator(".lp-about")).to_have_text(f"{nasty}. {nasty}")
    expect(tab.page.locator(".lp-effects")).to_contain_text(nasty[:30])
    assert tab.page.locator(".lp-prompt pre").text_content() == nasty
    assert tab.page.evaluate("window.hacked") is None


def test_a_select_shows_every_option_and_each_methods_winner(tab, words):
    preset = {"prompt": " the sky is", "select": {"options": ["blue", "New York", "green", "red"]}, "bans": ["red"]}
    tab.load(**preset)
    tab.run()
    (selection,) = playground.generate(words, playground.Preset(**preset)).selections
    for option in selection.options[:3]:
        row = tab.page.locator(".lp-options tr", has_text=option.text).text_content()
        assert all(f"{visible(token.text)}{token.logprob:.2f}" in row for token in option.tokens)
        assert f"{option.score:.3f}" in row
    expect(tab.page.locator(".lp-options")).to_contain_text("banned by bans[0]")
    methods = tab.page.locator(".lp-winners th").all_text_contents()[1:]
    assert sorted(methods) == ["beam", "greedy", "likelihood", "mean", "pmi"]
    for method, winner in zip(methods, tab.page.locator(".lp-winners td").all_text_contents()[1:], strict=True):
        alone = playground.Preset(**preset | {"select": preset["select"] | {"method": method}})
        assert winner == playground.generate(words, alone).selections[0].chosen
    expect(tab.page.locator(".lp-total")).to_contain_text(f"{100 * selection.total_probability:.3g}%")


def test_fed_forced_and_labelled_tokens_are_told_apart(tab):
    colour = {"type": "object", "properties": {"colour": {"enum": ["red", "blue"]}}, "required": ["colour"]}
    call = {"feed": " the 🦜", "name": "call", "tools": {"functions": [{"name": "paint", "parameters": colour}]}}
    tab.load(prompt=" the", seed=1, max_tokens=200, script=[call])
    tab.run()
    guided = tab.trace()["guided"]
    shown = tab.tokens().evaluate_all("(all) => all.map(({dataset}) => [dataset.source, dataset.label ?? null])")
    assert shown == [[step["source"], step["label"]] for step in guided["steps"]]
    assert {"fed", "forced", "drawn"} == {source for source, _ in shown}
    assert tab.text().startswith(' the 🦜{"name": "paint"')
    expect(tab.tokens().nth(2)).to_have_attribute("data-bytes", "\\xf0")
    expect(tab.page.locator(".lp-call")).to_contain_text("paint")
    tab.inspect(6)
    expect(tab.page.locator(".lp-reason")).to_contain_text("script[0].tools refused 100%")

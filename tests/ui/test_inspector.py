import math
import threading

import pytest
from playwright.sync_api import expect

import playground
from playground.preset.gallery import gallery_names, gallery_preset
from playground.runs.sentences import explain_step
from playground.serving import models as page_models
from playground.ui.examples import recorded_run
from tests.support.launched import launched
from tests.ui.conftest import assert_bars_hold, assert_chart_holds, table_model, visible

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
RULES = {
    "model": "model",
    "negative_prompts[0]": 'negative prompt "cat and"',
    "biases[0]": 'bias "blue" +2',
    "biases[1]": 'bias "blue" +3',
    "bans[0]": 'ban "red"',
}


@pytest.fixture
def steered(tab, words):
    tab.load(**STEERED)
    tab.run()
    tab.inspect(0)
    tab.switch_to("Probabilities")
    return playground.compare(words, playground.Preset(**STEERED)).to_dict()


def test_the_first_screen_is_a_recorded_run_with_its_chart_while_the_model_loads(new_tab, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(page_models, "load_model", lambda name: loaded.wait(60) and table_model())
    with launched(page_models.Models(["words"], {}, port=None)) as address:
        try:
            tab = new_tab(address, width=1280, height=720)
            expect(tab.page.locator(".lp-recorded")).to_contain_text("A recorded run")
            guided = recorded_run("no-red")["guided"]
            assert tab.editor.input_value() == guided["preset"]["prompt"] + guided["text"]
            tab.shows(0)
            assert_bars_hold(tab, guided["steps"][0], ["model", "bans[0]"])
            for part in (tab.button("Run"), tab.button("Open run"), tab.page.locator("tr[data-picked]")):
                expect(part).to_be_in_viewport(ratio=1)
            expect(tab.page.locator(".lp-model-status")).to_have_attribute("data-state", "loading")
        finally:
            loaded.set()


def test_every_example_shows_its_point_and_opens_with_its_own_settings(tab):
    for name in gallery_names():
        preset = gallery_preset(name)
        tab.button("Gallery").click()
        expect(tab.button(preset.name)).to_contain_text(preset.description)
        tab.button(preset.name).click()
        expect(tab.page.locator(".lp-caption")).to_contain_text(preset.description)
        assert tab.text() == recorded_run(name)["guided"]["text"]
        assert tab.preset() == preset


def test_both_texts_show_with_the_divergence_and_each_rewind(tab, steered):
    for side in ("guided", "unguided"):
        assert tab.text(side) == steered[side]["text"]
        expect(tab.tokens(side).nth(steered["diverges_at"])).to_contain_class("lp-fork")
    struck = tab.page.locator(".lp-rewound").evaluate_all("(all) => all.map((each) => each.dataset.struck)")
    assert " ".join(struck) == " ".join(rewind["text"].strip() for rewind in steered["guided"]["rewinds"]) != ""
    tab.tokens().first.hover(force=True)
    tip = tab.editor.get_attribute("title")
    assert f"{100 * math.exp(steered['guided']['steps'][0]['logprob']):.3g}%" in tip
    assert 'Taken back here by ban "red"' in tip


def test_the_inspector_draws_any_stage_from_the_trace(tab, steered):
    step = steered["guided"]["steps"][0]
    assert_bars_hold(tab, step, ["model", "bans[0]", "sampling.top_k"])
    tab.switch_to("Logits")
    assert_chart_holds(tab.chart(), step, RULES)
    assert "ruled out" in tab.chart()["x"]
    tab.field("Stages shown").select_option("all")
    assert_chart_holds(tab.chart(), step, RULES | {"sampling.top_k": "top-k 5"})
    tab.field("Stages shown").select_option("biases[1]")
    assert_chart_holds(tab.chart(), step, {name: RULES[name] for name in ("biases[0]", "biases[1]")})

    tab.field("Stages shown").select_option("negative_prompts[0]")
    chart = tab.chart()
    labels = [visible(token["text"]) for token in step["candidates"]]
    alone = [step["stages"][1]["negative_logprobs"][labels.index(row.removeprefix("▸"))] for row in chart["rows"]]
    shift = step["stages"][0]["logits"][0] - step["stages"][0]["logprobs"][0]
    assert chart["x"]["the negative prompt alone"] == pytest.approx([logprob + shift for logprob in alone])
    tab.field("Stages shown").select_option("rules")


def test_the_table_and_the_waterfall_give_the_exact_numbers(tab, steered, words):
    step = steered["guided"]["steps"][0]
    tab.switch_to("Logits")
    assert words.id("q") in [token["id"] for token in step["candidates"]]
    for place, token in enumerate(step["candidates"]):
        cells = tab.page.locator(f'.lp-numbers tr[data-id="{token["id"]}"] td').all_text_contents()
        for cell, stage in zip(cells[2:-1], step["stages"], strict=True):
            logit = stage["logits"][place]
            assert cell.startswith(("ruled out", "cut") if logit is None else f"{logit:.3f}")
    expect(tab.page.locator(f'.lp-numbers tr[data-id="{words.id(" red")}"]')).to_contain_text("1 → out")
    tab.switch_to("Probabilities")
    tab.button("Follow ␣blue").click()
    waterfall = tab.chart("waterfall")
    assert waterfall["rows"][2:4] == [RULES["biases[0]"], RULES["biases[1]"]]
    assert waterfall["x"]["waterfall"][2:4] == pytest.approx([2, 3], abs=1e-5)


def test_the_waterfall_appears_only_where_a_rule_moved_the_logit(tab):
    tab.load(prompt=" the sky is", seed=3, max_tokens=2, biases=[{"text": "blue", "bias": 2}])
    tab.run()
    tab.inspect(0)
    tab.button("Follow ␣blue").click()
    expect(tab.page.locator(".lp-waterfall")).to_be_visible()
    tab.button("Follow ␣red").click()
    expect(tab.page.locator(".lp-waterfall")).to_have_count(0)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"bans": ["blue", "red"], "sampling": {"temperature": 0}}, 'Ban "red" took back'),
        ({"sampling": {"temperature": 0.5}}, "After temperature 0.5, its chance was"),
        ({"sampling": {"repetition_penalty": 3}}, "Repetition penalty 3"),
    ],
)
def test_the_sentences_are_the_engines_own(tab, words, keys, said):
    keys = {"prompt": " the sky is", "seed": 3, "max_tokens": 4} | keys
    tab.load(**keys)
    tab.run()
    result = playground.generate(words, **keys)
    for index in (3, 2, 1, 0):
        tab.inspect(index)
        expect(tab.reason).to_have_text(" ".join(explain_step(result, index)))
    expect(tab.reason).to_contain_text(said)


def test_terms_explain_themselves_and_help_leads_to_the_tour(tab, steered):
    tab.switch_to("Whole run")
    tab.page.locator(".lp-term", has_text="Entropy").hover()
    expect(tab.page.get_by_role("tooltip")).to_contain_text("How unsure the model was")
    tab.button("Help").click()
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("dialog", name="Tour")).to_contain_text("1 of 8")
    for _ in range(8):
        expect(tab.page.locator(".lp-toured")).to_be_in_viewport()
        tab.page.keyboard.press("Enter")
    expect(tab.page.locator(".lp-toured")).to_have_count(0)


def test_the_summary_counts_each_rule_and_names_an_idle_one(tab, steered):
    guided = steered["guided"]
    tab.switch_to("Whole run")
    for effect in guided["effects"]["rules"]:
        cells = tab.page.locator(f'.lp-effects tr[data-rule="{effect["rule"]}"] td').all_text_contents()[1:]
        counts = [str(effect[key]) for key in ("steps_moved", "picks_changed", "rewinds")]
        assert cells == (["did nothing in this run"] if effect["rule"] == "bans[1]" else counts)
    expect(tab.page.locator(".lp-effects")).to_contain_text('ban "zebra"')
    expect(tab.page.locator(".lp-cost")).to_contain_text(f"Guided {guided['mean_logprob']:.2f}")
    entropy, kl = tab.chart("by-step")["y"].values()
    assert (entropy, kl) == ([step["entropy"] for step in guided["steps"]], [step["kl"] for step in guided["steps"]])
    point = tab.page.locator(".lp-by-step .trace").first.locator(".point").nth(5)
    point.hover(force=True)
    point.click(force=True)
    tab.shows(5)


def test_the_keyboard_alone_steps_and_branches(tab, steered):
    text = tab.field("Unguided text")
    for key, index in [("End", 11), ("ArrowLeft", 10), ("Home", 0), ("ArrowRight", 1)]:
        text.press(key)
        tab.shows(index, "unguided")
    tab.button("Next token").press("Enter")
    tab.page.keyboard.press("Enter")
    tab.shows(3, "unguided")
    tab.type_at(len(STEERED["prompt"]) + len(steered["guided"]["steps"][0]["text"]) - 1, "")
    tab.page.keyboard.press("ArrowRight")
    tab.shows(1)
    take = tab.page.get_by_text("Take this").first
    take.focus()
    expect(take.locator("xpath=ancestor::td")).to_have_css("opacity", "1")
    with tab.running():
        tab.page.keyboard.press("Enter")
    assert tab.trace()["guided"]["steps"][1]["chosen"]


def test_tints_follow_the_trace(tab, steered):
    def strength(index):
        colour = tab.tokens().nth(index).evaluate("(token) => getComputedStyle(token).backgroundColor")
        return float(colour.rstrip(")").split("/")[1])

    steps = steered["guided"]["steps"]
    for tint, key in [("probability", lambda step: -step["logprob"]), ("steering", lambda step: step["kl"])]:
        tab.field("Tint").select_option(tint)
        weakest, *_, strongest = sorted(range(len(steps)), key=lambda index: key(steps[index]))
        assert strength(weakest) < strength(strongest)


def test_markup_in_any_text_shows_as_typed(tab, words):
    nasty = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1> $$a$$ ${1+1} {{x}} %{x} </s> &amp;"
    biases = [{"ids": words.ids(" <b>", "</s>", " %{x}"), "bias": 9}, {"text": nasty, "bias": 0.1}]
    tab.load(name=nasty, description=nasty, prompt=nasty, biases=biases, bans=[nasty], seed=1, max_tokens=9)
    tab.run()
    tab.inspect(1)
    assert tab.text() == tab.trace()["guided"]["text"]
    tab.switch_to("Logits")
    assert {"␣<b>", "</s>", "␣%{x}"} <= {label.removeprefix("▸") for label in tab.chart()["rows"]}
    expect(tab.page.locator(".lp-numbers")).to_contain_text("␣<b>")
    tab.switch_to("Whole run")
    expect(tab.page.locator(".lp-effects")).to_contain_text(nasty[:30])
    assert tab.page.locator(".lp-prompt pre").text_content() == nasty
    tab.button("History").click()
    expect(tab.page.locator(".lp-entry").first).to_contain_text(nasty[:30])
    assert tab.page.evaluate("window.hacked") is None


def test_a_select_shows_every_option_and_each_methods_winner(tab, words):
    preset = {"prompt": " the sky is", "select": {"options": ["blue", "New York", "green", "red"]}, "bans": ["red"]}
    tab.load(**preset)
    tab.run()
    tab.switch_to("Probabilities")
    (selection,) = playground.generate(words, playground.Preset(**preset)).selections
    for option in selection.options[:3]:
        row = tab.page.locator(".lp-options tr", has_text=option.text).text_content()
        assert all(f"{visible(token.text)}{token.logprob:.2f}" in row for token in option.tokens)
        assert f"{option.score:.3f}" in row
    expect(tab.page.locator(".lp-options")).to_contain_text('ruled out by ban "red"')
    for method in ["beam", "greedy", "likelihood", "mean", "pmi"]:
        alone = playground.Preset(**preset | {"select": preset["select"] | {"method": method}})
        winner = playground.generate(words, alone).selections[0].chosen
        expect(tab.page.locator(".lp-winners")).to_contain_text(f'{method} picks "{winner}"')
    expect(tab.page.locator(".lp-total")).to_contain_text(f"{100 * selection.total_probability:.3g}%")


def test_fed_forced_and_labelled_tokens_are_told_apart(tab):
    colour = {"type": "object", "properties": {"colour": {"enum": ["red", "blue"]}}, "required": ["colour"]}
    call = {"feed": " the 🦜", "name": "call", "tools": {"functions": [{"name": "paint", "parameters": colour}]}}
    tab.load(prompt=" the", seed=1, max_tokens=200, script=[call])
    tab.run()
    guided = tab.trace()["guided"]
    shown = tab.tokens().evaluate_all(
        "(all) => all.map(({dataset}) => [dataset.source ?? 'drawn', dataset.label ?? null])"
    )
    assert shown == [[step["source"], step["label"]] for step in guided["steps"]]
    assert {"fed", "forced", "drawn"} == {source for source, _ in shown}
    assert tab.text().startswith(' the 🦜{"name": "paint"')
    tab.inspect(6)
    expect(tab.reason).to_contain_text("forced by the grammar")
    tab.switch_to("Whole run")
    expect(tab.page.locator(".lp-call")).to_contain_text("paint")

import math
import re
import threading

import pytest
from playwright.sync_api import expect

import playground
from playground.preset.gallery import gallery_names, gallery_preset
from playground.serving import models as page_models
from playground.ui.examples import recorded_run
from tests.support.browser import Tab
from tests.support.launched import launched
from tests.ui.conftest import assert_bars_hold, table_model, visible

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
STAGES = ["model", "negative_prompts[0] alone", "negative_prompts[0]", "biases[0]", "biases[1]", "bans[0]"]
# The words of whatever lies outside a box that hides its overflow, or outside the window's width.
CLIPPED = """(root) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), found = [], range = new Range();
    while (walker.nextNode()) {
        const text = walker.currentNode, parent = text.parentElement;
        range.selectNode(text);
        const own = range.getBoundingClientRect();
        if (!own.width || !parent.checkVisibility({ visibilityProperty: true })) continue;
        const frames = [{ left: 0, right: innerWidth, top: -Infinity, bottom: Infinity }];
        for (let box = parent; root.contains(box); box = box.parentElement)
            if (box.matches("td, th") || getComputedStyle(box).overflow !== "visible")
                frames.push(box.getBoundingClientRect());
        const past = (frame) => Math.max(
            frame.left - own.left, own.right - frame.right, frame.top - own.top, own.bottom - frame.bottom);
        if (frames.some((frame) => past(frame) > 1.5)) found.push(text.data);
    }
    return found;
}"""


@pytest.fixture
def steered(tab, words):
    """Open as a saved run, which is quicker than writing it."""
    run = playground.compare(words, playground.Preset(**STEERED)).to_dict()
    tab.open_run(run)
    tab.inspect(0)
    return run


@pytest.fixture(scope="module")
def shared_tab(browser, address):
    tab = Tab(browser, address, width=1280, height=720)
    yield tab
    tab.context.close()


def write(tab, **keys):
    tab.load(**keys)
    tab.run()
    tab.inspect(0)
    tab.switch_to("Candidates")


def clipped(tab):
    return tab.page.locator(".lp-inspector").evaluate(CLIPPED)


def test_the_first_screen_is_a_recorded_run_with_its_picture_while_the_model_loads(new_tab, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(page_models, "load_model", lambda name: loaded.wait(60) and table_model())
    with launched(page_models.Models(["words"], {}), None) as address:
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
        tab.example(preset.name)
        expect(tab.page.locator(".lp-caption")).to_contain_text(preset.description)
        assert tab.text() == recorded_run(name)["guided"]["text"]
        assert tab.preset() == preset
        expect(tab.page.locator(".lp-inspector[data-shown]")).to_be_in_viewport(ratio=1)
        assert (name, clipped(tab)) == (name, [])


def test_both_texts_show_with_the_divergence_and_each_rewind(tab, steered):
    for side in ("guided", "unguided"):
        assert tab.text(side) == steered[side]["text"]
        expect(tab.tokens(side).nth(steered["diverges_at"])).to_contain_class("lp-fork")
    struck = tab.page.locator(".lp-rewound").evaluate_all("(all) => all.map((each) => each.dataset.struck)")
    assert " ".join(struck) == " ".join(rewind["text"].strip() for rewind in steered["guided"]["rewinds"]) != ""
    tab.tokens().first.hover()
    tip = tab.field("Guided text").get_attribute("title")
    assert f"{100 * math.exp(steered['guided']['steps'][0]['logprob']):.3g}%" in tip
    assert 'Taken back here by ban "red"' in tip


def test_with_four_rules_the_picture_is_whole_and_in_view_and_holds_the_runs_numbers(tab, words):
    write(tab, **STEERED)
    result = playground.generate(words, **STEERED)
    step = result.steps[0].to_dict()
    assert_bars_hold(tab, step, [*STAGES, "sampling.top_k"])
    expect(tab.reason).to_have_text(result.explain(0))
    expect(tab.page.locator(".lp-picture thead")).to_contain_text("keeps 5 tokens")
    rows = tab.page.locator(".lp-picture tbody tr")
    assert rows.count() >= 5
    expect(rows.filter(has_text="␣red")).to_contain_text("banned")
    expect(rows.filter(has_text="␣blue").locator(".lp-change").last).to_have_text("+3.0")
    expect(rows.filter(has_text="q")).to_be_visible()
    expect(tab.page.locator(".lp-inspector")).to_be_in_viewport(ratio=1)
    assert clipped(tab) == []

    tab.field("Logits").check()
    assert clipped(tab) == []
    tab.button("all other tokens").click()
    expect(rows).to_have_count(len(step["candidates"]))
    for at, token in enumerate(step["candidates"]):
        cells = tab.page.locator(f'.lp-picture [data-id="{token["id"]}"] [data-logit]:not([data-role="beside"])')
        logits = [stage["logits"][at] for stage in step["stages"] if stage["logits"][at] is not None]
        shown = [float(text.replace("−", "-")) for text in cells.locator(".lp-odds").all_text_contents()]
        assert shown == pytest.approx(logits, abs=0.0501)
    tab.button("all other tokens").click()
    tab.field("Logits").uncheck()


def test_a_bars_length_is_its_probability_on_one_scale_for_all_columns(tab, steered):
    bars = tab.page.locator(".lp-picture tbody td:has(.lp-level)").evaluate_all(
        """(cells) => cells.map((cell) => [
            Number(cell.dataset.share),
            [...cell.querySelectorAll('.lp-level, .lp-shift[data-way="up"]')].at(-1).getBoundingClientRect().right
                - cell.querySelector(".lp-track").getBoundingClientRect().left,
        ])"""
    )
    share, length = max(bars)
    assert length > 60
    assert [each for _, each in bars] == pytest.approx([each * length / share for each, _ in bars], abs=1.1)


def test_a_double_click_biases_one_token_and_moves_no_button(tab):
    write(tab, prompt=" the sky is", seed=3, max_tokens=2)
    token = tab.candidate()
    up = tab.page.locator(".lp-inspector").get_by_text("+3", exact=True)
    place = up.bounding_box()
    tab.page.mouse.click(place["x"] + 9, place["y"] + 9)
    expect(tab.page.locator(".lp-picture .lp-change")).to_have_text("+3.0")  # the preview has come
    assert up.bounding_box() == place
    tab.page.mouse.click(place["x"] + 9, place["y"] + 9, click_count=2)
    assert {id for bias in tab.preset().biases for id in bias.ids} == {token}


def test_on_a_phone_all_is_readable_and_a_tap_in_the_picture_only_chooses(new_tab, words):
    tab = new_tab(width=390, height=844, has_touch=True, is_mobile=True, color_scheme="dark")
    write(tab, **STEERED)
    assert_bars_hold(tab, playground.generate(words, **STEERED).steps[0].to_dict(), [*STAGES, "sampling.top_k"])
    assert clipped(tab) == []
    before = (tab.text(), tab.preset())
    row = tab.page.locator(".lp-picture tbody tr:not([data-picked])").nth(1)
    for cell in row.locator("td").all():
        cell.tap()
    expect(row.get_by_role("button")).to_have_attribute("aria-pressed", "true")
    assert (tab.text(), tab.preset()) == before
    token = int(row.get_attribute("data-id"))
    with tab.running():
        tab.page.get_by_text("Take this").tap()
    assert tab.trace()["guided"]["token_ids"][0] == token

    for example, view in [("select", "Options"), ("forced-field", "Fields"), ("no-red", "Whole run")]:
        tab.open_run(recorded_run(example))
        tab.switch_to(view)
        assert set(clipped(tab)) <= set(tab.page.locator(".lp-step-labels span").all_text_contents())


def test_soft_and_wildcard_bans_strike_text_out_in_their_own_ways(tab):
    looks = set()
    for ban in ("red", {"text": "red", "penalty": 30}, {"text": "re*", "wildcards": True}):
        tab.open_run(
            playground.generate(table_model(), prompt=" the sky is", seed=3, max_tokens=3, bans=[ban]).to_dict()
        )
        tab.switch_to("Candidates")
        struck = tab.page.locator(".lp-rewound").first
        looks.add(struck.evaluate("(word) => getComputedStyle(word, '::before').textDecorationStyle"))
    assert looks == {"solid", "dotted", "wavy"}
    expect(tab.page.locator(".lp-viewer .lp-legend")).to_contain_text("wildcard ban")
    expect(tab.page.locator(".lp-picture thead")).to_contain_text('wildcard ban "re*"')


def test_terms_explain_themselves_and_help_leads_to_the_tour(tab):
    write(tab, prompt=" the", max_tokens=2)
    tab.switch_to("Whole run")
    tab.page.locator(".lp-term", has_text="Entropy").hover()
    expect(tab.page.get_by_role("tooltip")).to_contain_text("How unsure the model was")
    tab.button("Help").click()
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("dialog", name="Tour")).to_contain_text("1 of 10")
    for _ in range(10):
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
    for strip, key in zip(tab.page.locator(".lp-strip path").all(), ("entropy", "kl"), strict=True):
        values = [step[key] for step in guided["steps"]]
        heights = [-float(each) for each in re.findall(r"v(.+?)h", strip.get_attribute("d"))]
        assert heights == pytest.approx([value / max(values) for value in values])
    strip = tab.page.locator(".lp-strip").first
    strip.click(position={"x": strip.bounding_box()["width"] * 5.5 / len(values), "y": 9})
    tab.shows(5)


def test_the_keyboard_alone_steps_and_branches(tab):
    write(tab, **STEERED)
    text = tab.field("Unguided text")
    for key, index in [("End", 11), ("ArrowLeft", 10), ("Home", 0), ("ArrowRight", 1)]:
        text.press(key)
        tab.shows(index, "unguided")
    tab.button("Next token").press("Enter")
    tab.page.keyboard.press("Enter")
    tab.shows(3, "unguided")
    tab.type_at(len(STEERED["prompt"]) + len(tab.tokens().first.text_content()) - 1, "")
    tab.page.keyboard.press("ArrowRight")
    tab.shows(1)
    rows = tab.page.locator(".lp-picture tbody tr")
    is_first = rows.first.get_attribute("data-picked") is not None
    rows.locator('[aria-pressed="true"]').press("ArrowDown" if is_first else "ArrowUp")
    expect(rows.locator('[aria-pressed="true"]')).to_be_focused()
    tab.page.get_by_text("Take this").focus()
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
    tab.switch_to("Candidates")
    assert {"␣<b>", "</s>", "␣%{x}"} <= set(tab.page.locator(".lp-candidate").all_text_contents())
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
    tab.switch_to("Options")
    (selection,) = playground.generate(words, playground.Preset(**preset)).selections
    for option in selection.options[:3]:
        row = tab.page.locator("table.lp-options tr", has_text=option.text).text_content()
        assert all(f"{visible(token.text)}{token.logprob:.2f}" in row for token in option.tokens)
        assert f"{option.score:.3f}" in row
    expect(tab.page.locator("table.lp-options")).to_contain_text('ruled out by ban "red"')
    for method in ["beam", "greedy", "likelihood", "mean", "pmi"]:
        alone = playground.Preset(**preset | {"select": preset["select"] | {"method": method}})
        winner = playground.generate(words, alone).selections[0].chosen
        expect(tab.page.locator(".lp-winners")).to_contain_text(f'{method} picks "{winner}"')
    expect(tab.page.locator(".lp-total")).to_contain_text(f"{100 * selection.total_probability:.3g}%")
    assert clipped(tab) == []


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
    tab.switch_to("Candidates")
    expect(tab.reason).to_contain_text("forced by the grammar")
    tab.switch_to("Whole run")
    expect(tab.page.locator(".lp-call")).to_contain_text("paint")

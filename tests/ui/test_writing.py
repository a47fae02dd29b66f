"""The one editable text."""

import pytest
from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_bars_hold, written

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 6}


@pytest.fixture
def first(tab, words):
    """The run that is on screen."""
    tab.load(**PRESET)
    tab.run()
    return playground.generate(words, **PRESET)


def test_one_key_takes_a_story_to_its_next_turn(tab, words):
    tab.load(seed=3, max_tokens=4)
    story = ""
    for typed in (" the sky is", " and the cat", "\n New York"):
        tab.type_at(len(story), typed)
        with tab.running():
            tab.page.keyboard.press("Control+Enter")
        story += typed + written(words, prompt=story + typed, seed=3, max_tokens=4)
        expect(tab.editor).to_have_value(story)
        expect(tab.editor).to_be_focused()
        assert tab.editor.evaluate("(area) => area.selectionStart") == len(story)


def test_continue_obeys_a_new_ban_and_leaves_the_earlier_text(tab, first, words):
    word = playground.resume(words, first, max_tokens=6).steps[6].text
    tab.field("Ban 1").fill(word.strip())
    tab.run("Continue")
    assert tab.text() == playground.resume(words, first, playground.Preset(**PRESET, bans=[word.strip()])).text
    assert tab.text().startswith(first.text)
    assert word not in tab.text().removeprefix(first.text)


def test_an_edit_leaves_the_other_tokens_and_their_trace(tab, words):
    spelled = words.ids(" ", "c", "a", "t")  # the tokenizer would make one token of these
    script = [{"max_tokens": 1, "biases": [{"ids": [token], "bias": 99}]} for token in [*spelled, words.id(" sky")]]
    tab.load(prompt=" the", seed=1, script=script)
    tab.run()
    trace = tab.trace()["guided"]
    assert (tab.text(), trace["token_ids"][:4]) == (" cat sky", spelled)
    tab.yaml().fill("prompt: ' the'\nmax_tokens: 2")
    expect(tab.field("Length").first).to_have_value("2")
    tab.type_at(len(" the cat sk"), "x")
    tab.type_at(0, " and")
    expect(tab.tokens()).to_have_count(4)
    tab.inspect(2)
    tab.button("Show what was written").click()  # the changed settings began a preview
    assert_bars_hold(tab, trace["steps"][2], ["model", "script[2].biases[0]"])
    tab.run("Continue")
    assert tab.trace()["guided"]["prompt_ids"] == [*words.ids(" and", " the"), *spelled, *words.ids(*" skxy")]


def test_another_take_and_rewrite_keep_what_they_replace(tab, first, words):
    tab.run("Another take")
    again = written(words, **PRESET | {"seed": 4})
    assert tab.text() == again != first.text
    expect(tab.field("Seed")).to_have_value("4")
    kept = "".join(tab.tokens().all_text_contents()[:2])
    tab.inspect(2)
    with tab.running():
        tab.choose("More takes", "Rewrite from here")
    assert tab.text().startswith(kept)
    assert tab.tokens().count() == 2 + PRESET["max_tokens"]
    expect(tab.page.locator(".lp-divergence")).to_have_text("After the 2 shared tokens, both sides wrote the same")
    tab.inspect(3)
    tab.button("Previous take").click()
    assert tab.text() == again
    tab.inspect(0)
    tab.button("Previous take").click()
    assert tab.text() == first.text


def test_three_takes_stand_side_by_side_and_the_picked_one_goes_on(tab, first):
    with tab.running():
        tab.choose("More takes", "Three takes")
    takes = tab.page.locator(".lp-take p")
    texts, boxes = takes.all_text_contents(), [each.bounding_box() for each in takes.all()]
    assert len(set(texts)) == 3
    assert len({box["y"] for box in boxes}) == 1
    tab.button("Use take 2").click()
    expect(tab.editor).to_have_value(f"{PRESET['prompt']}{first.text} {texts[1]}")
    expect(tab.editor).to_be_focused()
    tab.inspect(7)
    tab.button("Next take").click()
    assert tab.text() == f"{first.text} {texts[2]}"


def test_undo_and_redo_go_one_change_at_a_time(tab, words):
    tab.load(seed=3, max_tokens=6)
    tab.press("Import")
    tab.field("Text to import").fill("red")
    tab.button("Add to my settings").click()
    expect(tab.field("Ban 1")).to_have_value("red")
    tab.type_at(0, " the sky is")
    tab.run("Continue")
    story = tab.editor.input_value()
    tab.editor.focus()
    states = [(story, "red"), (" the sky is", "red"), ("", "red"), ("", "")]
    for key, expected in [("Control+z", states[1:]), ("Control+Shift+z", states[-2::-1])]:
        for text, ban in expected:
            tab.page.keyboard.press(key)
            expect(tab.editor).to_have_value(text)
            expect(tab.field("Ban 1")).to_have_value(ban)
    tab.inspect(2)


def test_pasting_and_an_input_method_work_as_in_any_editor(tab, first):
    story = tab.editor.input_value()
    tab.type_at(4, "")
    keyboard = tab.context.new_cdp_session(tab.page)
    for draft in ("n", "に", "にほ"):
        keyboard.send("Input.imeSetComposition", {"text": draft, "selectionStart": 1, "selectionEnd": 1})
    keyboard.send("Input.insertText", {"text": "日本"})
    expect(tab.editor).to_have_value(f"{story[:4]}日本{story[4:]}")
    tab.editor.evaluate("(area) => area.setSelectionRange(0, 6)")
    for key in ("Control+c", "Control+End", "Control+v"):
        tab.page.keyboard.press(key)
    expect(tab.editor).to_have_value(f"{story[:4]}日本{story[4:]} the日本")
    assert tab.text() == first.text
    for _ in range(2):
        tab.page.keyboard.press("Control+z")
    expect(tab.editor).to_have_value(story)


def test_the_marks_lie_exactly_under_a_long_text(tab):
    tab.load(prompt=" the\tsky 🦜 שלום is\n\n" * 3 + "x" * 200, seed=1, max_tokens=300, ignore_eos=True)
    tab.run()
    ends = tab.page.evaluate(
        """() => [...document.querySelectorAll(".lp-editor .lp-token")].slice(-20).map((token) => {
            token.scrollIntoView();
            const [box] = [...token.getClientRects()].slice(-1);
            const { offset } = document.caretPositionFromPoint(box.right - 1, box.top + 8);
            const before = new Range();
            before.setStart(token.closest(".lp-sheet"), 0);
            before.setEndAfter(token);
            return offset - before.toString().length;
        })"""
    )
    assert ends == [0] * 20


def test_a_hidden_unguided_side_is_not_computed(tab, offered, words):
    keys = PRESET | {"biases": [{"text": "cat", "bias": 9}]}
    tab.load(**keys)
    tab.page.get_by_label("Compare").uncheck()
    before = offered["words"].evaluated
    tab.run()
    assert offered["words"].evaluated - before == playground.generate(words, **keys).usage.evaluated_tokens
    expect(tab.field("Unguided text")).to_be_hidden()


def test_another_model_goes_on_from_the_text(tab, words):
    tab.load(**PRESET)
    tab.run()
    story = tab.editor.input_value()
    tab.use_model("slow")
    tab.run("Continue")
    guided = tab.trace()["guided"]
    assert (guided["model"], guided["prompt_text"]) == ("slow", story)


def test_typing_while_the_model_writes_stops_it_and_lands_at_the_caret(tab):
    tab.use_model("slow")
    tab.load(prompt=" the", max_tokens=50_000, ignore_eos=True)
    with tab.running():
        tab.editor.press("Control+Enter")
        tab.tokens().nth(3).wait_for()
        tab.page.keyboard.type(" TYPED")
    assert tab.editor.input_value() == f" the{tab.text()} TYPED"
    story = tab.editor.input_value()
    with tab.running():
        tab.editor.press("Control+Enter")
        tab.tokens().nth(tab.tokens().count() + 1).wait_for()
        tab.type_at(2, "")
        tab.tokens().nth(tab.tokens().count() + 1).wait_for()
        tab.page.keyboard.type("HERE")
    assert tab.editor.input_value().startswith(f"{story[:2]}HERE{story[2:]}")


def test_a_presets_text_is_offered_beside_a_story(tab, first):
    story = tab.editor.input_value()
    tab.press("Import")
    tab.field("Text to import").fill("version: 1\nprompt: ' the cat'\nbans: [blue]")
    tab.button("Replace my settings").click()
    expect(tab.field("Ban 1")).to_have_value("blue")
    expect(tab.editor).to_have_value(story)
    tab.button("Open it as a new text").click()
    expect(tab.editor).to_have_value(" the cat")


def test_continue_says_that_a_select_is_finished(tab):
    tab.load(prompt=" the sky is", select={"options": ["red", "blue"]})
    tab.run()
    story = tab.editor.input_value()
    tab.run("Continue")
    expect(tab.notices).to_contain_text("The reply is finished")
    expect(tab.editor).to_have_value(story)


def test_continue_is_the_main_button_once_run_would_cut_the_story_short(tab, first):
    main = tab.page.locator(".lp-actions [data-primary]")
    expect(main).to_have_text("Run")
    tab.run("Continue")
    expect(main).to_have_text("Continue")
    tab.type_at(len(tab.editor.input_value()), " the")
    expect(main).to_have_text("Run")


def test_a_new_text_keeps_the_rules_and_offers_to_clear_them(tab):
    tab.load(**PRESET)
    tab.field("Ban 1").fill("red")
    tab.press("New")
    expect(tab.field("Ban 1")).to_have_value("red")
    expect(tab.field("Tint")).to_be_hidden()
    tab.press("Clear the rules")
    expect(tab.field("Ban 1")).to_have_value("")
    tab.press("Undo")
    expect(tab.field("Ban 1")).to_have_value("red")

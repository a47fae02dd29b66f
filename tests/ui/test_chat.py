import pytest
from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_bars_hold

CHAT = {"prompt_format": "chat", "seed": 3, "max_tokens": 4}


def turns(tab):
    return tab.page.locator(".lp-turns textarea").evaluate_all("(all) => all.map((area) => area.value)")


def reply_to(model, *said, **keys):
    roles = ["user", "assistant"] * len(said)
    history = [{"role": role, "content": content} for role, content in zip(roles, said[:-1], strict=False)]
    return playground.generate(model, **CHAT | keys, history=history, prompt=said[-1])


@pytest.fixture
def said(tab):
    tab.load(**CHAT)
    tab.send("Hello")
    tab.send("And then?")
    return turns(tab)


def test_enter_takes_a_chat_to_its_next_turn(tab, said, words):
    first = reply_to(words, "Hello").text
    assert said == ["Hello", first, "And then?", reply_to(words, "Hello", first, "And then?").text]
    expect(tab.field("Your message")).to_have_value("")
    expect(tab.field("Your message")).to_be_focused()
    assert tab.trace()["guided"]["prompt_ids"] == list(reply_to(words, *said[:3]).prompt_ids)


def test_any_reply_opens_in_the_inspector(tab, said, words):
    tab.inspect(1)
    assert_bars_hold(tab, reply_to(words, "Hello").to_dict()["steps"][1], ["model"])
    token = tab.branch()
    assert (len(turns(tab)), tab.trace()["guided"]["token_ids"][1]) == (2, token)
    tab.button("Previous take").click()
    assert turns(tab) == said


def test_an_edited_message_is_answered_again_and_the_old_turns_are_kept(tab, said, words):
    tab.field("You, turn 1").fill("Goodbye")
    with tab.running():
        tab.field("You, turn 1").press("Control+Enter")
    assert turns(tab) == ["Goodbye", reply_to(words, "Goodbye", seed=4).text]
    tab.button("Previous take").click()
    assert turns(tab) == said
    tab.field("You, turn 1").fill("Farewell")
    tab.run("Regenerate: turn 2")
    expect(tab.button("Take 3 of 3")).to_be_visible()
    tab.button("Next take").click()
    assert turns(tab) == said


def test_the_latest_reply_is_in_view_also_after_a_reload(tab, said):
    for _ in range(4):
        tab.send("More,\nplease\nand\nthanks")
    expect(tab.field("Model, turn 12")).to_be_in_viewport()
    tab.reload()
    expect(tab.field("Model, turn 12")).to_be_in_viewport()


def test_an_edited_reply_is_what_the_model_reads(tab, said, words):
    tab.field("Model, turn 2").fill("Hi.")
    tab.page.locator(".lp-chat").get_by_label("System message").fill("Be brief.")
    tab.run("Regenerate: turn 4")
    expected = reply_to(words, "Hello", "Hi.", "And then?", system="Be brief.", seed=4)
    assert (tab.trace()["guided"]["prompt_text"], turns(tab)[3]) == (expected.prompt_text, expected.text)

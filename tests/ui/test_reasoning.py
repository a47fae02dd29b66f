"""A reasoning model in the page: its thought has a place of its own, and tools get the model's own syntax."""

import pytest
from playwright.sync_api import expect

from tests.api.served import says, served, tiny
from tests.support.table_model import CHATML

THOUGHT, SHORT = "<think>\nThe user greets me.\n</think>\n\n", "<think>\nThe\n</think>\n\n"
CHAT = {"prompt_format": "chat", "sampling": {"temperature": 0}, "max_tokens": 80}


@pytest.fixture(scope="module")
def address():
    edited = THOUGHT.replace("user", "kind user")
    with served(tiny(says(THOUGHT + "Hello!", SHORT + "Hi.", edited + "Thanks!"), CHATML), page=True) as server:
        yield server.url


def test_a_thought_is_folded_above_its_answer_and_can_be_inspected_and_edited(tab):
    tab.load(**CHAT)
    tab.send("Hi")
    thought, answer = tab.field("Thought, turn 2"), tab.field("Model, turn 2")
    expect(answer).to_have_value("Hello!")
    expect(thought).to_be_hidden()
    tab.page.get_by_text("Thought: ").click()
    expect(thought).to_have_value(THOUGHT)
    tab.inspect(9)
    expect(tab.reason).to_contain_text("likeliest token")
    thought.evaluate("(area) => { area.focus(); area.setSelectionRange(12, 12); }")
    tab.page.keyboard.type("kind ")
    answer.fill("")
    tab.run("Continue")
    expect(answer).to_have_value("Thanks!")
    tab.saved()
    tab.reload()
    expect(thought).to_have_value(THOUGHT.replace("user", "kind user"))
    expect(answer).to_have_value("Thanks!")


def test_a_thought_that_is_cut_short_stays_open_and_the_budget_closes_it(tab):
    tab.load(**CHAT | {"max_tokens": 12})
    tab.send("Hi")
    expect(tab.field("Thought, turn 2")).to_be_visible()
    tab.load(**CHAT)
    tab.section("reasoning").get_by_label("Thinking budget").fill("4")
    tab.send("Hi")
    expect(tab.field("Model, turn 2")).to_have_value("Hi.")


def test_tools_that_are_typed_in_the_page_use_the_models_own_syntax(tab):
    tab.load(**CHAT)
    section = tab.output("Tools")
    tab.section("calls")
    expect(section.get_by_label("Format")).to_have_value("auto")
    section.get_by_label("Functions").fill('[{"name": "now"}]')
    assert tab.preset().tools.format == "auto"
    section.get_by_label("Format").select_option("json")
    assert "format: json" in tab.exported()

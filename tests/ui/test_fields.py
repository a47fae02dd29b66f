"""The field report in the page."""

import pytest
from playwright.sync_api import expect

from playground.ui.examples import recorded_run
from tests.api.served import says, served, tiny
from tests.steering.test_json_schemas import holding
from tests.support.table_model import CHATML

SCHEMA = holding(**{"<b>id</b>": {"type": "integer"}, "ok": {"type": "boolean"}})


@pytest.fixture(scope="module")
def address():
    model = tiny(says('{"<b>id</b>": "none"}', '{"<b>id</b>": 7, "ok": true}'), CHATML)
    with served(model, page=True) as server:
        yield server.url


def test_a_forced_value_that_the_model_is_sure_of_has_no_mark_and_its_row_leads_to_the_step(tab):
    tab.load(prompt_format="chat", sampling={"temperature": 0}, json_schema=SCHEMA)
    tab.send("Hi")
    for _ in range(2):
        tab.inspect(0)
        expect(tab.page.locator(".lp-token[data-field]")).to_have_count(0)
        tab.switch_to("Fields")
        expect(tab.page.locator(".lp-fields tbody tr")).to_contain_text(
            ["wanted to write a string", "false under 0.01%"]
        )
        tab.button("<b>id</b>").click()
        expect(tab.page.locator(".lp-current")).to_have_text("7")
        expect(tab.page.locator(".lp-field-note")).to_contain_text("<b>id</b> is forced.")
        tab.saved()
        tab.reload()


def test_the_gallerys_made_up_number_is_its_only_marked_value(tab):
    tab.open_run(recorded_run("forced-field"))
    expect(tab.page.locator('[data-side="guided"] .lp-token[data-field="doubtful"]')).to_have_text(list(" 12345"))
    tab.button("Back to my work").click()


def test_a_run_without_fields_has_no_such_tab(tab):
    tab.load(prompt_format="chat", sampling={"temperature": 0})
    tab.send("Hi")
    tab.inspect(0)
    expect(tab.page.get_by_role("tab", name="Fields")).to_be_hidden()


def test_keys_that_the_schema_does_not_list_can_be_shut_out(tab):
    schema = {"type": "object", "properties": {"<b>id</b>": {"type": "integer"}}, "required": ["<b>id</b>"]}
    tab.load(prompt_format="chat", sampling={"temperature": 0}, json_schema=schema)
    tab.page.get_by_label("Compare").uncheck()
    tab.send("Hi")
    expect(tab.page.locator(".lp-field-note")).to_contain_text("is forced")  # with no click
    expect(tab.notices).to_contain_text('The model added "ok"')
    tab.run("Allow only its keys, and run")
    assert tab.preset().json_schema == schema | {"additionalProperties": False}
    assert "ok" not in tab.text()
    expect(tab.notices).not_to_contain_text("The model added")

import pytest
from playwright.sync_api import expect

import playground
from playground.preset.syntax import parse
from tests.support.plugins import installed


@pytest.fixture(scope="module")
def address(url, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("packages")):
        yield url


def test_a_plugin_gets_an_editor_made_from_its_settings(tab, words):
    tab.load(prompt=" the sky is", seed=3, max_tokens=8)
    section = tab.section("plugins")
    section.get_by_label("Add a plugin").select_option("no-letter")
    expect(section).to_contain_text("The letter to leave out.")
    section.get_by_label("letter", exact=True).fill("re")
    expect(section.locator(".lp-problem", has_text="at most 1 character")).to_be_visible()
    section.get_by_label("letter", exact=True).fill("r")
    section.get_by_text("reach", exact=True).click()
    section.get_by_label("after", exact=True).fill("1")
    tab.run()
    preset = playground.Preset.from_dict(parse(tab.exported()))
    assert preset.plugins[0].settings == {"letter": "r", "reach": {"after": 1}}
    assert tab.text() == playground.generate(words, preset).text != tab.text("unguided")


def test_a_plugin_that_is_not_installed_is_shown_and_can_be_removed(tab):
    tab.load(prompt=" the", plugins=[{"name": "<b>gone", "settings": {"a": 1}}])
    section = tab.section("plugins")
    expect(section).to_contain_text("no installed package offers a rule called '<b>gone'")
    tab.button("Remove plugin 1").click()
    assert "plugins" not in tab.exported()

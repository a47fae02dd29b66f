import pytest
from playwright.sync_api import expect

import playground
from tests.support.plugins import installed


@pytest.fixture(scope="module")
def address(url, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("packages")):
        yield url


def test_a_plugin_gets_an_editor_made_from_its_settings(tab, words):
    tab.load(prompt=" the sky is", seed=3, max_tokens=8)
    section = tab.section("plugins")
    section.get_by_label("Add a plugin").select_option("no-letter")
    letter = section.get_by_label("Letter", exact=True)
    expect(letter).to_have_accessible_description("The letter to leave out.")
    letter.fill("re")
    expect(section.locator(".lp-problem", has_text="over the limit of 1 character.")).to_be_visible()
    letter.fill("r")
    section.get_by_text("Reach", exact=True).click()
    section.get_by_label("After", exact=True).fill("1")
    tab.run()
    preset = tab.preset()
    assert preset.plugins[0].settings == {"letter": "r", "reach": {"after": 1}}
    assert tab.text() == playground.generate(words, preset).text != tab.text("unguided")


def test_a_plugin_that_is_not_installed_is_shown_and_can_be_removed(tab):
    tab.load(prompt=" the", plugins=[{"name": "<b>gone", "settings": {"a": 1}}])
    section = tab.section("plugins")
    expect(section).to_contain_text("no installed package offers a rule called '<b>gone'")
    tab.button("Remove plugin 1").click()
    assert "plugins" not in tab.exported()

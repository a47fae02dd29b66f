import json
import re
import secrets

import pytest
from playwright.sync_api import expect

import playground
from playground import Preset
from playground.exporting import export
from playground.formats.importing import read_preset
from playground.preset.links import link_data, to_link
from playground.preset.syntax import parse

MINE = {"name": "Mine", "prompt": " <b> 🦜\n", "bans": ["No"], "biases": [{"text": " cat", "bias": "-inf"}]}


def test_a_share_link_fills_the_controls_and_runs_nothing(tab, new_tab, offered):
    tab.load(**MINE)
    tab.button("Share").click()
    link = tab.field("Share link").input_value()
    evaluated = offered["words"].evaluated
    other = new_tab(link)
    expect(other.editor).to_have_value(MINE["prompt"])
    assert other.preset() == playground.Preset(**MINE)
    assert (other.tokens().count(), offered["words"].evaluated) == (0, evaluated)


def test_a_preset_too_large_for_a_link_is_offered_as_a_file(tab):
    bans = [secrets.token_hex(400) for _ in range(600)]
    tab.load(bans=bans)
    tab.button("Share").click()
    with tab.page.expect_download() as started:
        tab.button("Download").click()
    assert [ban.text for ban in playground.load_preset(started.value.path()).bans] == bans


def test_a_dropped_file_is_explained_added_and_undone(tab):
    tab.load(**MINE)
    theirs = json.dumps({"temp": 0.7, "top_k": 0, "top_p": 1, "rep_pen": 1, "top_a": 0.2, "banned_tokens": '"delve"'})
    tab.drop("body", "x.json", theirs)
    for note in ["SillyTavern", "Carried over", "Left out", "top_a"]:
        expect(tab.page.locator("dialog")).to_contain_text(note)
    tab.button("Add to my settings").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    added = tab.preset()
    assert ([ban.text for ban in added.bans], added.sampling.temperature, added.name) == (["No", "delve"], 0.7, "Mine")
    tab.press("Undo")
    assert tab.preset() == playground.Preset(**MINE)


def test_the_preview_shows_the_new_rules_and_asks_about_a_line_with_commas(tab):
    tab.load(bans=["Delve"])
    rules = tab.page.locator(".lp-new-rules li")
    tab.press("Import")
    tab.field("Text to import").fill("delve\nlantern, <b>lamp")
    expect(rules).to_have_text(['ban "lantern, <b>lamp"'])
    expect(tab.page.locator("dialog")).to_contain_text('You have these already: ban "delve"')
    tab.field("How to read: lantern, <b>lamp").select_option("several")
    expect(rules).to_have_text(['ban "lantern"', 'ban "<b>lamp"'])
    tab.field("Text to import").fill("[laughs]\ndelve\nlantern, <b>lamp")  # the answer outlives an edit
    tab.button("Add to my settings").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    assert [ban.text for ban in tab.preset().bans] == ["Delve", "[laughs]", "lantern", "<b>lamp"]


def test_adding_applies_a_setting_that_the_file_states_at_our_default(tab):
    tab.load(seed=3, sampling={"temperature": 0, "top_k": 1, "min_p": 0.1})
    tab.press("Import")
    tab.field("Text to import").fill('{"temp": 1, "top_k": 0, "seed": -1}')
    changes = tab.page.locator('[data-kind="settings"] li')
    expect(changes).to_have_text(["seed: 3 → none", "temperature: 0 → 1", "top-k: 1 → 0"])
    tab.button("Add to my settings").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    assert tab.preset() == Preset(sampling={"min_p": 0.1})


def test_a_file_that_is_not_unicode_offers_a_choice_of_encoding(tab):
    def choose_file(content):
        tab.field("File to import").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": content})

    tab.load()
    box, menu = tab.page.locator("dialog"), tab.field("Encoding of the file")
    tab.press("Import")
    choose_file("привет\n".encode("cp1251"))
    expect(box).to_contain_text("read as Windows-1251")
    expect(menu).to_be_visible()
    choose_file("привет\n".encode())
    expect(box).not_to_contain_text("not Unicode")
    expect(menu).to_be_hidden()
    choose_file("příliš\n".encode("cp1250"))
    expect(box).to_contain_text("not Unicode")
    menu.select_option("cp1250")
    expect(box).not_to_contain_text("not Unicode")
    tab.button("Replace my settings").click()
    expect(box).to_have_count(0)
    assert tab.preset() == playground.Preset(bans=["příliš"])


def test_an_export_uses_the_loaded_model_and_marks_each_rule(tab, words):
    tab.load(**MINE)
    tab.press("Export")
    tab.field("Format").select_option("llama-server")
    expected = export(playground.Preset(**MINE), "llama-server", words.vocabulary)
    expect(tab.field("Exported text")).to_have_value(expected.text)
    expect(tab.page.locator(".lp-report li")).to_have_count(len(expected.groups))
    tab.field("Format").select_option("python")
    expect(tab.field("Exported text")).to_have_value(re.compile(r"load_model\('words'\)"))


def test_an_export_shows_its_losses_above_the_text_however_many_rules_there_are(tab):
    bans = [*(f"word{number}" for number in range(300)), {"regex": "a+b"}]
    tab.load(prompt_format="chat", system="Be brief.", prompt="Hi", bans=bans)
    tab.press("Export")
    tab.field("Format").select_option("sillytavern")
    expect(tab.page.locator(".lp-report > :first-child")).to_contain_text("To keep everything")
    lost = tab.page.locator(".lp-report section").first
    expect(lost).to_contain_text(re.compile(r'Left out \(4\).*ban /a\+b/.*system message "Be brief."'))
    expect(lost).to_be_in_viewport(ratio=1)
    expect(tab.button("Download")).to_be_in_viewport()
    expect(tab.page.locator(".lp-report")).not_to_contain_text("word299")
    tab.button("Show all").click()
    expect(tab.page.locator(".lp-report")).to_contain_text(", ".join(f'ban "{word}"' for word in bans[:-1]))
    expect(tab.button("Download")).to_be_in_viewport()


def test_own_presets_are_saved_renamed_and_deleted_after_asking(tab, store):
    store.save("Mine", playground.Preset(prompt="old"))
    tab.load(**MINE)
    tab.press("My presets")
    tab.button("Save the current settings").click()
    expect(tab.page.locator("dialog")).to_contain_text("exists already")
    expect(tab.page.locator("dialog")).to_contain_text(f"Kept as files in {store.folder}")
    assert store.load("Mine").prompt == "old"
    tab.button("Save over it").click()
    expect(tab.page.locator("dialog")).to_contain_text("Saved")
    assert store.load("Mine") == playground.Preset(**MINE, overflow="trim")
    tab.button("Rename").click()
    tab.field("New name").fill("Ours")
    tab.button("Rename it").click()
    expect(tab.page.locator(".lp-own")).to_contain_text("Ours")
    assert store.names() == ["Ours"]
    tab.button("Delete").click()
    tab.button("Delete it").click()
    expect(tab.page.locator("dialog")).to_contain_text("Nothing is saved")
    assert store.names() == []


def test_a_line_added_after_the_preview_counts_and_enter_submits(tab):
    tab.load(prompt=" the")
    tab.press("Import")
    tab.field("Text to import").fill("lantern\n")
    expect(tab.page.locator("dialog")).to_contain_text("Read as")
    tab.field("Text to import").press_sequentially("torch")
    tab.page.keyboard.press("Control+Enter")
    expect(tab.page.locator("dialog")).to_have_count(0)
    assert [ban.text for ban in tab.preset().bans] == ["lantern", "torch"]


def test_a_name_outlives_edits_and_is_the_one_saved_under(tab, store):
    tab.load(name="Draft", prompt=" the")
    tab.editor.fill(" the sky")
    assert tab.preset().name == "Draft"
    tab.press("My presets")
    tab.page.locator("dialog").get_by_label("Name").fill("Final")
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator("dialog")).to_contain_text("Saved “Final”")
    tab.button("Replace my settings").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    assert tab.preset() == store.load("Final") == playground.Preset(name="Final", prompt=" the sky", overflow="trim")
    store.delete("Final")


def test_a_preset_with_placeholders_is_saved_and_shared(tab, store):
    keys = {"prompt": "{{text}}", "select": {"options": "{{options}}"}}
    tab.load(name="Template", **keys)
    tab.press("My presets")
    tab.button("Save the current settings").click()
    expect(tab.page.locator("dialog")).to_contain_text("Saved “Template”")
    assert keys.items() <= parse(store.text("Template")).items()
    store.delete("Template")
    tab.button("Close").click()
    tab.button("Share").click()
    assert keys.items() <= link_data(tab.field("Share link").input_value()).items()


def test_a_link_or_an_export_leaves_a_story_out_unless_asked(tab):
    story = " the secret sky" * 30
    tab.load(prompt=story, bans=["red"])
    for opener, label in [("Share", "Share link"), ("Export", "Exported text")]:
        tab.press(opener)
        assert read_preset(tab.field(label).input_value()).preset == playground.Preset(bans=["red"])
        tab.field("Include my text").check()
        assert read_preset(tab.field(label).input_value()).preset == playground.Preset(prompt=story, bans=["red"])
        tab.button("Close").click()


@pytest.mark.parametrize("button", ["Add to my settings", "Replace my settings"])
def test_a_presets_text_is_offered_and_the_users_stays(tab, button):
    tab.load(prompt=" the sky is", seed=1, max_tokens=3)
    tab.run()
    text = tab.editor.input_value()
    tab.press("Import")
    tab.field("Text to import").fill("version: 1\nbans: [red]\nprompt: theirs")
    tab.button(button).click()
    expect(tab.field("Ban 1")).to_have_value("red")
    expect(tab.editor).to_have_value(text)
    tab.button("Open it as a new text").click()
    expect(tab.editor).to_have_value("theirs")


def test_a_link_of_rules_leaves_a_chat_alone_and_can_be_turned_down(tab, url):
    chat = {"prompt_format": "chat", "system": "Be brief.", "prompt": " the sky"}
    tab.load(**chat, bans=["cat"])
    tab.page.goto(to_link(Preset(bans=["red"]), url))
    expect(tab.field("Ban 1")).to_have_value("red")
    assert tab.preset() == Preset(**chat, bans=["red"])
    tab.button("Keep mine").click()
    assert tab.preset() == Preset(**chat, bans=["cat"])


def test_saving_without_the_text_keeps_a_chats_system_message(tab, store):
    kept = {"name": "Brief", "prompt_format": "chat", "system": "Be brief."}
    tab.load(**kept, prompt=" the sky")
    tab.press("My presets")
    tab.field("Include my text").uncheck()
    tab.button("Save the current settings").click()
    expect(tab.page.locator("dialog")).to_contain_text("Saved “Brief”")
    assert store.load("Brief") == Preset(**kept, overflow="trim")
    store.delete("Brief")


def test_a_question_about_another_models_example_runs_it_on_the_model_in_use(tab):
    tab.load()
    tab.example("Why not this phrase")
    tab.switch_to("Why not…?")
    tab.field("Phrase").fill("red")
    with tab.running():
        tab.button("Ask").click()
    expect(tab.page.locator(".lp-why-answer table").first).to_be_visible()
    expect(tab.page.locator(".lp-recorded")).to_have_count(0)

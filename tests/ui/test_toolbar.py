import json
import secrets

from playwright.sync_api import expect

import playground
from playground.formats.exporting import export
from playground.formats.importing import read_preset

MINE = {"name": "Mine", "prompt": " <b> 🦜\n", "bans": ["No"], "biases": [{"text": " cat", "bias": "-inf"}]}


def settings_of(tab):
    return read_preset(tab.exported()).preset


def test_a_share_link_fills_the_controls_and_runs_nothing(tab, new_tab, offered):
    tab.load(**MINE)
    tab.button("Share").click()
    link = tab.field("Share link").input_value()
    evaluated = offered["words"].evaluated
    other = new_tab(link)
    expect(other.prompt).to_have_value(MINE["prompt"])
    assert settings_of(other) == playground.Preset(**MINE)
    assert (other.tokens().count(), offered["words"].evaluated) == (0, evaluated)


def test_a_preset_too_large_for_a_link_is_offered_as_a_file(tab):
    bans = [secrets.token_hex(400) for _ in range(600)]
    tab.button("Import").click()
    file = {"name": "big.json", "mimeType": "text/plain", "buffer": json.dumps({"version": 1, "bans": bans}).encode()}
    tab.field("File to import").set_input_files(file)
    tab.button("Replace my settings").click()
    tab.button("Share").click()
    with tab.page.expect_download() as started:
        tab.button("Download").click()
    assert [ban.text for ban in playground.load_preset(started.value.path()).bans] == bans


def test_a_dropped_file_is_explained_added_and_undone(tab):
    tab.load(**MINE)
    theirs = json.dumps({"temp": 0.7, "top_k": 0, "top_p": 1, "rep_pen": 1, "top_a": 0.2, "banned_tokens": '"delve"'})
    files = tab.page.evaluate_handle(
        "(text) => { const files = new DataTransfer(); files.items.add(new File([text], 'x.json')); return files; }",
        theirs,
    )
    tab.page.dispatch_event("body", "drop", {"dataTransfer": files})
    for note in ["SillyTavern", "Carried over", "Left out", "top_a"]:
        expect(tab.page.locator("dialog")).to_contain_text(note)
    tab.button("Add to them").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    added = settings_of(tab)
    assert ([ban.text for ban in added.bans], added.sampling.temperature, added.name) == (["No", "delve"], 0.7, "Mine")
    tab.button("Undo").click()
    assert settings_of(tab) == playground.Preset(**MINE)


def test_a_file_that_is_not_unicode_offers_a_choice_of_encoding(tab):
    def choose_file(content):
        tab.field("File to import").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": content})

    box, menu = tab.page.locator("dialog"), tab.field("Encoding of the file")
    tab.button("Import").click()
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
    assert settings_of(tab) == playground.Preset(bans=["příliš"])


def test_an_export_uses_the_loaded_model_and_marks_each_rule(tab, words):
    tab.load(**MINE)
    tab.button("Export").click()
    tab.field("Format").select_option("llama-server")
    expected = export(playground.Preset(**MINE), "llama-server", words.vocabulary)
    expect(tab.field("Exported text")).to_have_value(expected.text)
    expect(tab.page.locator(".lp-marks tbody tr")).to_have_count(len(expected.marks))


def test_own_presets_are_saved_renamed_and_deleted_after_asking(tab, store):
    store.save("Mine", playground.Preset(prompt="old"))
    tab.load(**MINE)
    tab.button("My presets").click()
    tab.button("Save the current settings").click()
    expect(tab.page.locator("dialog")).to_contain_text("exists already")
    expect(tab.page.locator("dialog")).to_contain_text(f"Kept as files in {store.folder}")
    assert store.load("Mine").prompt == "old"
    tab.button("Save over it").click()
    expect(tab.page.locator("dialog")).to_contain_text("Saved")
    assert store.load("Mine") == playground.Preset(**MINE)
    tab.button("Rename").click()
    tab.field("New name").fill("Ours")
    tab.button("Rename it").click()
    expect(tab.page.locator(".lp-own")).to_contain_text("Ours")
    assert store.names() == ["Ours"]
    tab.button("Delete").click()
    tab.button("Delete it").click()
    expect(tab.page.locator("dialog")).to_contain_text("Nothing is saved")
    assert store.names() == []

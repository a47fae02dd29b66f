import re
import threading

import pytest
from playwright.sync_api import expect

import playground
from playground.serving.models import Models
from tests.experiments.pet_phrases.planted import PLAIN, PLANTED, PROMPTS, planted_model
from tests.support.launched import launched

OPEN = "Find this model's pet phrases"
LENGTH = 24  # tokens in a text, for speed


class Gate:
    """Lets the model take some steps, and then holds it until it is opened."""

    def __init__(self):
        self.left, self.opened = 0, threading.Event()
        self.opened.set()

    def __call__(self):
        self.left -= 1
        assert self.left > 0 or self.opened.wait(30)


GATE = Gate()


@pytest.fixture(scope="module")
def address():
    models = Models(["planted"], {}, only_these=True)
    models.add("planted", planted_model(on_step=GATE))
    with pytest.MonkeyPatch.context() as patch, launched(models, None) as served:
        patch.setattr("playground.experiments.pet_phrases.sampling.MAX_TOKENS", LENGTH)
        yield served


def listed(tab):
    return tab.page.locator(".lp-pet-list td:first-child")


def test_one_click_starts_a_search_and_stop_keeps_what_was_found_over_a_reload(tab):
    GATE.left = 16 * LENGTH + 20
    GATE.opened.clear()
    tab.button(OPEN).click()
    expect(tab.page.locator(".lp-pets [role=status]")).to_contain_text("16 of 64")
    tab.field("velvet hush of dusk").check()
    with tab.page.expect_response("**/gradio_api/cancel"):
        tab.page.locator("dialog").get_by_role("button", name="Stop").click()
    GATE.opened.set()
    expect(tab.page.locator(".lp-pets-button")).to_have_text(OPEN)
    expect(tab.page.locator(".lp-pet-summary")).to_contain_text("32 texts of the 64 planned")
    expect(tab.field("velvet hush of dusk")).to_be_checked()
    before = listed(tab).all_text_contents()
    tab.saved()
    tab.reload()
    tab.button(OPEN).click()
    expect(listed(tab)).to_have_text(before)


def test_my_prompts_give_phrases_that_become_bans_with_a_before_and_after(tab):
    tab.load(prompt="Mine", bans=["Gossamer"], sampling={"temperature": 1})
    tab.button(OPEN).click()
    tab.field("Look in").select_option("prompts")
    tab.field("My prompts").fill("\n".join(PROMPTS[:12]))
    tab.page.get_by_label("Use my samplers and rules").check()
    tab.button("Find").click()
    expect(tab.page.locator(".lp-pet-summary")).to_contain_text("in 9 texts,")
    preset = PLAIN.replace(max_tokens=LENGTH, bans=["Gossamer"])
    phrases = listed(tab).all_text_contents()
    assert sorted(phrases) == sorted(set(PLANTED) - {"gossamer"})
    tab.button("Before and after").click()
    expect(tab.page.get_by_role("alert")).to_have_text("Tick some phrases first.")
    tab.field("Tick all").check()
    tab.button("Ban the ticked ones").click()
    tab.field("Kind of ban").select_option("3")
    tab.button("Ban the ticked ones").click()
    tab.button("Before and after").click()
    for sentence in playground.try_bans(planted_model(), phrases, preset, penalty=3, prompts=PROMPTS[3:12:4]).sentences:
        expect(tab.page.locator(".lp-pets")).to_contain_text(sentence)
    tab.button("Done").click()
    assert tab.preset().bans == playground.with_bans(preset, phrases, 3).bans


def test_files_and_the_history_are_searched_and_their_text_stays_text(tab):
    for prompt in PROMPTS[:3]:
        tab.load(prompt=prompt, seed=int(prompt[0]), max_tokens=30, biases=[{"text": "gossamer", "bias": 3}])
        tab.page.get_by_label("Compare").uncheck()
        tab.run()
    tab.saved()
    tab.button(OPEN).click()
    tab.field("Look in").select_option("history")
    tab.button("Find").click()
    expect(tab.page.locator(".lp-pet-summary")).to_contain_text("in 3 texts,")
    expect(listed(tab).first).to_contain_text("gossamer")

    def file(text):
        return {"name": "a.txt", "mimeType": "text/plain", "buffer": text.encode("utf-16")}

    starts = ["It was the end", "We are all here", "They had no time"]
    tab.field("Look in").select_option("files")
    tab.field("Files to search").set_input_files(file("\n\n".join(f"{s}. <i>Filigree</i>, gossamer." for s in starts)))
    tab.field("Compare with").select_option("own")
    tab.field("Files of my writing").set_input_files(file("I like gossamer."))
    tab.button("Find").click()
    expect(listed(tab)).to_have_text(["Filigree"])
    expect(tab.page.locator(".lp-pet-list summary")).to_have_text(re.compile("<i>Filigree</i>"))

"""A story or a chat that outgrows the model's context, and its memory."""

import pytest
from playwright.sync_api import expect

import playground
from tests.engine.test_trimming import exchanges

STORY = "".join(f"{n} 😀 the sky is red and the cat is blue.\n\n" for n in range(12)) + " the sky is"


@pytest.fixture(autouse=True)
def small(offered, words, monkeypatch):
    for model in (offered["words"], words):
        monkeypatch.setattr(model, "context_size", 120)


def veils(tab):
    return tab.page.locator('.lp-pane[data-side="guided"] .lp-veil')


def test_a_story_goes_on_past_the_context_and_keeps_its_memory(tab, words):
    tab.load(prompt=STORY, seed=3, max_tokens=40)
    expect(tab.page.get_by_role("meter", name="Context")).to_be_visible()
    tab.button("Add memory").click()
    tab.page.keyboard.type("Mara")
    tab.run()
    tab.run("Continue")
    whole = playground.generate(words, prompt=STORY, memory="Mara", overflow="trim", seed=3, max_tokens=81)
    assert tab.text() == "".join(step.text for step in whole.steps[:80])
    visible = whole.visible_ids(80)
    expect(tab.page.locator(".lp-context")).to_have_text(f"Context{len(visible)} of 120")
    tail = words.vocabulary.decode(visible).decode().removeprefix("Mara\n\n")
    assert "" != veils(tab).text_content() == tab.editor.input_value().removesuffix(tail)
    tab.saved()
    tab.reload()
    expect(tab.field("Memory")).to_have_value("Mara")
    tab.yaml().fill("overflow: refuse")
    expect(veils(tab)).to_have_text("")
    expect(tab.field("Memory")).to_have_value("Mara")


def test_a_chat_greys_out_the_exchanges_that_the_model_no_longer_sees(tab, words):
    keys = {"prompt_format": "chat", "history": exchanges(6), "prompt": "Q6?", "max_tokens": 1, "seed": 1}
    tab.load(**keys)
    seen = words.vocabulary.decode(playground.generate(words, **keys, overflow="trim").visible_ids(0)).decode()
    texts = [*(turn["content"] for turn in keys["history"]), "Q6?"]
    assert texts[0] not in seen
    expect(veils(tab)).to_have_text(["" if text in seen else text for text in texts])
    tab.run()
    assert tab.trace()["guided"]["steps"][0]["dropped"]

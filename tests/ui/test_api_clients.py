"""The page beside the API's clients, on a server of its own: their runs, and the queue that they share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

import playground
from playground.errors import PlaygroundError
from playground.serving.models import Models
from tests.support.launched import launched
from tests.ui.conftest import assert_bars_hold, table_model, wordy

PRESET = {"prompt": " the sky is", "seed": 2**60 + 1, "max_tokens": 5, "bans": ["red"]}


class Moody:
    """A model's table that a test can hold up, or make fail once the text is `dies_at` tokens long."""

    def __init__(self):
        self.busy, self.free = threading.Event(), threading.Event()
        self.free.set()
        self.dies_at = None

    def __call__(self, model, tokens):
        self.busy.set()
        self.free.wait()
        if self.dies_at and len(tokens) >= self.dies_at:
            raise PlaygroundError("model: the server has stopped answering. Start it again.")
        return wordy(model, tokens)


@pytest.fixture(scope="module")
def moody():
    return Moody()


@pytest.fixture(scope="module")
def address(moody, store):
    models = Models(["words"], {}, queue=1)
    models.add("words", table_model(moody))
    with launched(models, store) as served:
        yield served


@pytest.fixture
def post(address):
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        yield lambda path, body: client.post(path, json=body).raise_for_status().json()


def open_api_run(tab, number):
    tab.button(f"Open API run {number}").click()
    expect(tab.page.locator("dialog")).to_have_count(0)  # until then the last run is on screen


def test_api_runs_are_listed_newest_first_and_open_with_their_whole_trace(tab, post, words):
    tab.choose("More", "API runs")
    expect(tab.page.locator("dialog")).to_contain_text("No API runs")
    alone = post("api/v1/generate", PRESET)
    both = post("api/v1/compare", PRESET | {"seed": 3})
    request = {"model": "words", "messages": [{"role": "user", "content": " is"}], "max_tokens": 2}
    chat = post("v1/chat/completions", request | {"logit_bias": {words.id(" <b>"): 100}})
    tab.button("Refresh").click()
    rows = tab.page.locator(".lp-api-runs tbody tr")
    expect(rows).to_contain_text(["/v1/chat/completions", "/api/v1/compare", "/api/v1/generate"])
    expect(rows.first).to_contain_text("<b> <b>")

    open_api_run(tab, 1)
    expect(tab.tokens()).to_have_count(2)
    assert tab.text().strip() == chat["choices"][0]["message"]["content"].strip()
    tab.choose("More", "API runs")
    open_api_run(tab, 2)
    expect(tab.tokens("unguided")).to_have_count(5)
    assert (tab.text(), tab.text("unguided")) == (both["guided"]["text"], both["unguided"]["text"])
    tab.choose("More", "API runs")
    open_api_run(tab, 3)
    expect(tab.page.locator(".lp-legend")).to_contain_text(f"seed {PRESET['seed']}")
    tab.inspect(1)
    tab.inspect(0)
    assert_bars_hold(tab, alone["steps"][0], ["model", "bans[0]"])
    tab.button("Edit and continue it").click()
    tab.run("Continue")
    assert tab.tokens().count() > 5
    assert tab.text().startswith(alone["text"])


def test_a_run_that_named_a_preset_as_its_model_can_be_branched_from(tab, post, store):
    store.save("redless", playground.Preset(bans=["red"]))
    post("v1/completions", {"model": "redless", "prompt": " the sky is", "seed": 1, "max_tokens": 4})
    store.delete("redless")
    tab.choose("More", "API runs")
    open_api_run(tab, 1)
    tab.inspect(1)
    token = tab.branch()
    guided = tab.trace()["guided"]
    assert (guided["token_ids"][1], guided["preset"]["bans"]) == (token, ["red"])


def test_the_place_in_the_queue_and_a_full_queue_are_shown(tab, new_tab, address, moody, post):
    late = new_tab(address)
    tab.load(**PRESET)
    moody.busy.clear()
    moody.free.clear()
    with ThreadPoolExecutor(1) as client:
        try:
            running = client.submit(post, "api/v1/generate", PRESET | {"prompt": " New York is"})
            assert moody.busy.wait(30)
            tab.button("Run").click()
            expect(tab.page.get_by_text("number 1 in line")).to_be_in_viewport()
            late.run()
            expect(late.notices.get_by_text("queue is full")).to_be_in_viewport()
            late.button("Dismiss").click()
            late.switch_to("Experiments")
            late.button("Run experiment").click()
            expect(late.page.locator(".lp-experiments").get_by_text("queue is full")).to_be_in_viewport()
            tab.button("Stop").click()
            tab.page.wait_for_selector("body:not([data-running])")
            late.field("Seeds").fill("2")
            late.button("Run experiment").click()
            expect(late.page.locator(".lp-experiments").get_by_text("number 1 in line")).to_be_in_viewport()
            expect(late.page.locator(".lp-experiments")).not_to_contain_text("queue is full")
        finally:
            moody.free.set()
        running.result()
    expect(late.page.locator(".lp-experiments h2")).to_have_text("2 runs")


def test_a_model_that_dies_leaves_its_text_to_be_continued(tab, moody):
    tab.load(prompt=" the cat and", seed=5, max_tokens=12, ignore_eos=True)
    moody.dies_at = 8
    try:
        tab.run()
    finally:
        moody.dies_at = None
    expect(tab.notices).to_contain_text("stopped answering")
    kept = tab.text()
    assert 0 < tab.tokens().count() < 12
    tab.inspect(1)
    tab.run("Continue")
    assert tab.text().startswith(kept)
    assert tab.tokens().count() > 12

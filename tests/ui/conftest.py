"""One server and one browser for all the page's tests. Most of them use tiny exact models."""

import math
import time

import pytest

import playground
from playground.preset.store import PresetStore
from playground.serving import models as page_models
from playground.ui.server import create_app
from tests.support.browser import Tab, chromium, serving
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, TableModel, noise

WORDS = [
    " red",
    " blue",
    " green",
    " sky",
    " is",
    " the",
    " and",
    " cat",
    " New",
    " York",
    ".",
    " <b>",
    "</s>",
    " %{x}",
]


def wordy(model, tokens):
    """Random words; after " is", mostly " red"."""
    logits = noise(seed=1, spread=1.0, memory=3)(model, tokens)
    logits[len(WORDS) :] -= 12
    logits[model.id(" red")] += 6 * (tokens[-1] == model.id(" is"))
    return logits


def slow(model, tokens):
    time.sleep(0.02)
    return wordy(model, tokens)


def table_model(table=wordy, name="/models/words"):  # not the name typed, as with ~ in a path
    model = TableModel([*WORDS, *BYTES], table, chat_template=CHATML, specials=CHATML_TOKENS, context_size=100_000)
    model.name = name
    return model


@pytest.fixture
def words():
    """The page's default model, for a test to work out what the page should show."""
    return table_model()


@pytest.fixture(scope="session")
def offered():
    return {"words": table_model(), "slow": table_model(slow, "slow")}


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return PresetStore(tmp_path_factory.mktemp("presets"))


@pytest.fixture(scope="session")
def url(offered, store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page_models, "load_model", lambda name: offered.get(name) or playground.load_model(name))
        with serving(create_app(page_models.Models(list(offered), {}), store)) as address:
            yield address


@pytest.fixture(scope="session")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def new_tab(browser, url):
    tabs = []

    def open_tab(address=url, **options):
        tabs.append(Tab(browser, address, **options))
        return tabs[-1]

    yield open_tab
    for each in tabs:
        each.context.close()
    assert [error for each in tabs for error in each.errors] == []


@pytest.fixture(scope="module")
def address(url):
    """Of the server that `tab` shows. A file with a server of its own overrides this."""
    return url


@pytest.fixture(scope="module")
def shared_tab(browser, address):
    tab = Tab(browser, address)
    yield tab
    tab.context.close()


@pytest.fixture
def tab(shared_tab):
    """Loading the page takes seconds, so a file's tests take turns in one tab."""
    shared_tab.errors.clear()
    yield shared_tab
    shared_tab.page.keyboard.press("Escape")
    assert shared_tab.errors == []


def visible(text):
    return text.replace(" ", "␣").replace("\n", "↵")


def assert_chart_holds(chart, step, names, *, logits=False):
    """Each named stage is drawn with the trace's own numbers, over the right labels."""
    stages = {stage["name"]: stage for stage in step["stages"]}
    places = {visible(token["text"]): place for place, token in enumerate(step["candidates"])}
    shown = [places[label.removeprefix("▸")] for label in chart["labels"]]
    assert len(shown) == min(len(step["candidates"]), 24)
    assert f"▸{visible(step['token']['text'])}" in chart["labels"]
    assert [name for name in chart["series"] if name != "ruled out"] == names
    for name in names:
        values = [stages[name]["logits" if logits else "logprobs"][place] for place in shown]
        expected = [value if value is None or logits else math.exp(value) for value in values]
        assert chart["series"][name] == [
            None if value is None else pytest.approx(value, rel=1e-9) for value in expected
        ]

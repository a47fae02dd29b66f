"""One server and one browser for all the page's tests. Most of them use tiny exact models."""

import math
import time

import pytest
from playwright.sync_api import expect

import playground
from playground.preset.store import PresetStore
from playground.serving import models as page_models
from tests.support.browser import Tab, chromium
from tests.support.launched import launched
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


@pytest.fixture(scope="package")
def offered():
    return {"words": table_model(), "slow": table_model(slow, "slow")}


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return PresetStore(tmp_path_factory.mktemp("presets"))


@pytest.fixture(scope="package")
def models(offered):
    return page_models.Models(list(offered), {})


@pytest.fixture(autouse=True)
def same_default_model(models):
    """A tab opens on the model that was chosen last, in any test."""
    yield
    models.default = "words"


@pytest.fixture(autouse=True, scope="module")
def same_models_on_offer(models, offered):
    """A model that one file's tests have loaded would be offered to the next file's."""
    own = set(offered)
    yield
    for name in set(models.offered()) - own:
        models.switch(name, "words")
        offered.pop(name, None)


@pytest.fixture(scope="package")
def url(offered, models, store):
    with pytest.MonkeyPatch.context() as patch:

        def load(name, **options):
            return offered.get(name) or playground.load_model(name, **options)

        patch.setattr(page_models, "load_model", load)
        with launched(models, store) as address:
            yield address


@pytest.fixture(scope="package")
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
    """Loading the page is slow, so a file's tests take turns in one tab. Each gets it with its first size and model."""
    page, chosen = shared_tab.page, "sessionStorage.model"
    size, model = page.viewport_size, page.evaluate(chosen)
    shared_tab.errors.clear()
    yield shared_tab
    page.keyboard.press("Escape")
    if page.viewport_size != size:
        page.set_viewport_size(size)
    if page.evaluate(chosen) != model:
        shared_tab.use_model(model)
        expect(page.locator(".lp-model-status")).to_have_attribute("data-state", "ready")
    assert shared_tab.errors == []


def written(model, **keys):
    """What the library writes, for the page's text to be compared with."""
    return playground.generate(model, **keys).text


def visible(text):
    return text.replace(" ", "␣").replace("\n", "↵")


def _share(logprob):
    return 0 if logprob is None else math.exp(logprob)


def assert_bars_hold(tab, step, stages):
    """The picture has a column for each of these stages, and every number in it is the trace's own."""
    picture = tab.page.locator(".lp-numbers-box > .lp-picture-box")
    keys, rows, rests = picture.evaluate(
        """(box) => {
            const shares = (row) => [...row.querySelectorAll("[data-share]")].map((cell) => Number(cell.dataset.share));
            return [
                [...box.querySelectorAll("[data-stage]")].map((heading) => heading.dataset.stage),
                [...box.querySelectorAll("tbody tr")].map((row) => [Number(row.dataset.id), shares(row)]),
                shares(box.querySelector("tfoot tr")),
            ];
        }"""
    )
    logprobs = {stage["name"]: stage["logprobs"] for stage in step["stages"]}
    logprobs |= {f"{stage['name']} alone": stage.get("negative_logprobs") for stage in step["stages"]}
    logprobs |= {"other model": step.get("other_model", {}).get("logprobs")}
    ids = [token["id"] for token in step["candidates"]]
    assert set(stages) <= set(keys)
    assert step["token"]["id"] in dict(rows)
    for token, shares in rows:
        assert shares == pytest.approx([_share(logprobs[key][ids.index(token)]) for key in keys], rel=1e-9)
    assert [sum(column) for column in zip(rests, *dict(rows).values(), strict=True)] == pytest.approx(
        [1] * len(keys), abs=1e-5
    )

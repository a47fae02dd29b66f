"""The models on disk, the last one used, and GGUF support arriving while the page is open."""

import queue
import socket
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from backends.installing import gguf
from playground import PlaygroundError, load_model
from playground.cli import main
from playground.serving import models as page_models
from playground.serving.gguf_support import GgufSupport
from playground.serving.models import DEFAULT_MODEL
from tests.support.launched import client_for, commanded
from tests.support.model_stores import empty_home, header_only, ollama_model
from tests.ui.conftest import table_model


class Installer:
    """Stands in for pip. It reports the shares that it is sent, and ends at None or an error."""

    def __init__(self):
        self.steps, self.starts, self.done = queue.Queue(), 0, False

    def __call__(self, report):
        self.starts += 1
        while (step := self.steps.get()) is not None:
            if isinstance(step, Exception):
                raise step
            report(gguf.Progress("compiling", step))
        self.done = True
        return []


@pytest.fixture
def home(tmp_path, monkeypatch):
    return empty_home(tmp_path, monkeypatch)


@pytest.fixture
def installer(monkeypatch):
    installer = Installer()
    monkeypatch.setattr(gguf, "install", installer)
    monkeypatch.setattr(gguf, "is_missing", lambda: not installer.done)
    yield installer
    installer.steps.put(None)


@pytest.fixture(autouse=True)
def loaded(monkeypatch):
    """The names that were loaded, each as a table model."""
    names = []

    def load(name):
        if name.endswith(".gguf") and gguf.is_missing():
            raise PlaygroundError("model: GGUF support is not installed.")
        if name == "gone":
            raise PlaygroundError("model: it is gone.")
        names.append(name)
        model = table_model(name=name)
        model.warnings = ["model: mind the gap."] if name.startswith("ollama:") else []
        return model

    monkeypatch.setattr(page_models, "load_model", load)
    monkeypatch.setattr(gguf, "is_missing", lambda: False)
    return names


@pytest.fixture
def start(home, monkeypatch):
    """Serves as the command does with these flags, and gives the address."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(commanded(*flags)).local_url


def is_ready(tab, name):
    expect(tab.field("Model")).to_have_value(str(name))
    expect(tab.page.locator(".lp-model-status")).to_have_attribute("data-state", "ready")


def test_the_picker_lists_what_is_on_disk_and_loads_only_what_is_picked(new_tab, start, home, loaded):
    file = header_only(home / "mine/<b>tiny-Q4_0.gguf")
    ollama_model(home, "smol/1b", {"file_type": "Q8_0"}, model=file)
    ollama_model(home, "bad/1b", model=file).write_text("{")
    address = start("--models-dir", home / "mine")
    tab = new_tab(address)
    picker = tab.field("Model")
    expect(picker.locator("[label='Your folders'] option")).to_have_text("<b>tiny-Q4_0.gguf · 1 MB")
    expect(picker.locator("[label=Ollama] option")).to_have_text("smol:1b · Q8_0 · 1 MB")
    is_ready(tab, DEFAULT_MODEL)
    picker.select_option("ollama:smol:1b")
    is_ready(tab, "ollama:smol:1b")
    expect(tab.notices).to_contain_text("mind the gap")
    expect(picker.locator(":checked")).to_have_text("smol:1b · Q8_0 · 1 MB · Ollama")
    assert loaded == [DEFAULT_MODEL, "ollama:smol:1b"]

    picker.select_option(label="1 on disk cannot be used…")
    expect(tab.page.locator("dialog")).to_contain_text("ollama:bad:1b: its manifest is damaged")
    header_only(home / "mine/new.gguf")
    tab.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(picker).to_contain_text("new.gguf")


def test_the_next_start_opens_the_model_last_chosen_unless_it_is_named_or_gone(start, home, monkeypatch):
    file = header_only(home / "tiny.gguf")
    monkeypatch.chdir(home)
    first = client_for(start())
    for name in ("other", "tiny.gguf", "gone", "http://ann:secret@localhost"):
        first.post("/page/model", json={"name": name, "instead_of": DEFAULT_MODEL})

    def names(*flags):
        return client_for(start(*flags)).get("/page/models").json()["names"]

    assert names()[:3] == [str(file), "other", DEFAULT_MODEL]
    assert names("--model", "named") == ["named", str(file), "other"]
    assert names("--no-history")[0] == DEFAULT_MODEL
    file.unlink()
    assert names()[0] == "other"
    (home / "data/recent-models.json").write_text("{")
    assert names()[0] == DEFAULT_MODEL


def test_a_reopened_model_that_fails_gives_way_to_the_default(new_tab, start, home):
    (home / "data").mkdir()
    (home / "data/recent-models.json").write_text('["gone"]')
    address = start()
    tab = new_tab(address)
    is_ready(tab, DEFAULT_MODEL)
    expect(tab.notices).to_contain_text("it is gone")
    assert tab.context.request.post(f"{address}api/v1/tokenize", data={"text": "a"}).json()["model"] == DEFAULT_MODEL


def test_the_page_works_during_the_installation_and_a_reload_keeps_the_choice(
    new_tab, start, home, installer, loaded, monkeypatch
):
    monkeypatch.setenv("LOGIT_PLAYGROUND_AUTO_INSTALL", "1")
    dropped, kept = (header_only(home / f".lmstudio/models/a/b/{name}.gguf") for name in ("dropped", "kept"))
    address = start()
    tab = new_tab(address)
    installer.steps.put(0.25)
    expect(tab.page.locator(".lp-installation")).to_contain_text("25%")
    tab.field("Model").select_option(str(dropped))
    expect(tab.page.locator(".lp-model-status")).to_contain_text("Waiting for GGUF support")
    with tab.running():
        tab.button("Run").click()
        expect(tab.page.locator(".lp-status")).to_contain_text("Waiting for the model")
        tab.button("Stop").click()
    tab.use_model("other")
    is_ready(tab, "other")

    tab.field("Model").select_option(str(kept))
    expect(tab.page.locator(".lp-model-status")).to_contain_text("Waiting for GGUF support")
    tab.reload()
    installer.steps.put(0.5)
    expect(tab.field("Installing GGUF support")).to_have_js_property("value", 0.5)
    installer.steps.put(None)
    is_ready(tab, kept)
    expect(tab.page.locator(".lp-installation")).to_be_hidden()
    assert (installer.starts, loaded) == (1, [DEFAULT_MODEL, "other", str(kept)])
    assert client_for(start()).get("/page/models").json()["names"][0] == str(kept)


def test_without_leave_the_page_asks_first_and_can_try_again(new_tab, start, home, installer):
    file = header_only(home / ".lmstudio/models/a/b/tiny.gguf")
    address = start()
    tab = new_tab(address)
    tab.field("Model").select_option(str(file))
    expect(tab.button("Install GGUF support")).to_be_visible()
    assert installer.starts == 0
    tab.button("Install GGUF support").click()
    expect(tab.page.locator(".lp-installation")).to_be_visible()
    installer.steps.put(PlaygroundError("There is no C++ compiler."))
    expect(tab.page.locator(".lp-installation")).to_be_hidden()
    is_ready(tab, DEFAULT_MODEL)
    expect(tab.notices.get_by_role("alert")).to_have_count(1)
    expect(tab.notices).to_contain_text("no C++ compiler")
    installer.steps.put(None)
    tab.button("Install GGUF support").click()
    is_ready(tab, file)
    expect(tab.notices).to_be_empty()


def test_it_is_installed_only_when_a_gguf_model_is_at_hand(start, home, installer, monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_AUTO_INSTALL", "1")
    http = client_for(start())
    http.post("/page/model", json={"name": "mistyped.gguf"})
    assert http.get("/page/gguf-support").json()["progress"] is None
    installer.steps.put(None)
    assert "Ready" in http.post("/page/model", json={"name": str(header_only(home / "tiny.gguf"))}).text
    assert installer.starts == 1


def test_a_failure_is_not_repeated_unasked(home, installer, monkeypatch, start):
    file = str(header_only(home / ".lmstudio/models/a/b/tiny.gguf"))
    models = page_models.Models(["other"], {}, gguf=GgufSupport(on_demand=True))
    installer.steps.put(PlaygroundError("No compiler."))
    for _ in range(2):
        with pytest.raises(PlaygroundError, match="No compiler"):
            models.get(file)
    monkeypatch.setenv("LOGIT_PLAYGROUND_AUTO_INSTALL", "1")
    monkeypatch.setattr(gguf, "failed_before", lambda: True)
    assert client_for(start()).get("/page/gguf-support").json()["progress"] is None
    assert installer.starts == 1


@pytest.mark.parametrize("automatic", [0, 1])
def test_a_visitor_sees_no_other_model_and_starts_no_installation(start, home, installer, monkeypatch, automatic):
    monkeypatch.setenv("LOGIT_PLAYGROUND_AUTO_INSTALL", str(automatic))
    own, other = (str(header_only(home / f".lmstudio/models/a/b/{name}.gguf")) for name in ("own", "other"))
    (home / "data").mkdir()
    (home / "data/recent-models.json").write_text('["private"]')
    installer.steps.put(PlaygroundError("The log is /home/operator/log."))
    http = client_for(start("--allow-host", "play.example", "--model", "first", "--model", own))
    for name in (own, own, other):
        reply = http.post("/page/model", json={"name": name, "install": True}).text
        assert ('"error"' in reply, '"canInstall":true' in reply.replace(" ", ""), "/home/operator" in reply) == (
            True,
            False,
            False,
        )
    assert installer.starts == automatic  # by the operator's own --model
    assert http.get("/page/gguf-support").json() == {"progress": None}
    assert http.get("/page/models").json()["names"] == ["first", own]
    assert http.get("/page/models-on-disk").json() == {"models": [], "skipped": []}
    assert main(["--allow-host", "play.example", "--models-dir", str(home)]) == 2


def test_an_address_that_never_answers_can_be_cancelled_and_holds_up_no_other_choice(new_tab, start, monkeypatch):
    by_name = page_models.load_model
    monkeypatch.setattr(
        page_models, "load_model", lambda name, **keys: load_model(name, **keys) if keys else by_name(name)
    )
    address = start("--model", "first")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        tab = new_tab(address)
        is_ready(tab, "first")
        expect(tab.button("Cancel loading")).to_be_hidden()
        tab.use_model(f"http://127.0.0.1:{silent.getsockname()[1]}")
        with silent.accept()[0]:
            tab.button("Cancel loading").click()
            is_ready(tab, "first")
            tab.use_model(f"http://127.0.0.1:{silent.getsockname()[1]}")
            with silent.accept()[0]:
                tab.use_model("second")
                is_ready(tab, "second")
                expect(tab.notices).to_be_empty()
                assert tab.context.request.get(f"{address}page/models").json()["names"] == ["second", "first"]

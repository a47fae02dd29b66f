"""The page in Chromium, served on loopback, for the tests and the benchmarks."""

import json
import os
import re
import shutil
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from playground import Preset
from playground.preset.syntax import to_yaml

TIMEOUT = 45_000  # ms; only a failure waits this long
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Loopback counts as a secure context. Under this name the same server is plain http, as a shared address is.
SHARED_HOST = "playground.test"
ROUTING = [f"--host-resolver-rules=MAP {SHARED_HOST} 127.0.0.1", "--no-proxy-server"]
MENUS = dict.fromkeys(["Gallery", "My presets", "Import", "Export"], "Presets") | {"Undo": "More", "Redo": "More"}
_WORK = "(await import('./page/static/main.js')).page.work"
_PRESET = f"async () => JSON.stringify(await {_WORK}.settledPreset())"
_LOAD = f"""async (body) => {{
    const work = {_WORK};
    const reply = await (await fetch("page/import", {{ method: "POST", body }})).json();
    if (!reply.preset) throw new Error(JSON.stringify(reply));
    work.startAfresh("clear", reply.preset.prompt_format === "chat" ? "chat" : "text");
    work.announce("begin");
    work.openPreset(reply.preset);
    work.setView({{ compare: true, pinned: undefined }});
}}"""
# Found, scrolled to and measured in one step, so that no redrawing comes between. A dialog may yet replace the pane.
_TOKEN_IN_VIEW = """([selector, index]) => {
    const token = [...document.querySelectorAll(selector)].at(index);
    if (document.querySelector(":modal") || !token?.checkVisibility()) return false;
    token.scrollIntoViewIfNeeded();
    const [box] = [...token.getClientRects()].sort((a, b) => b.width - a.width);
    return [token.dataset.step, box.x + box.width / 2, box.y + box.height / 2];
}"""
_SHOWS = "(step) => document.querySelector('.lp-inspector')?.dataset.shown === step"
_TOKENS = '.lp-pane[data-side="{}"] .lp-token'
expect.set_options(timeout=TIMEOUT / 3)


@contextmanager
def serving(app, port=0):
    """Yields the app's address."""
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as the real server does
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.02)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
    finally:
        server.should_exit = True
        thread.join(5)


@contextmanager
def chromium():
    names = [os.environ.get("CHROMIUM", "chromium-headless-shell"), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium was not found. Install it (`apt install chromium`), or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, *ROUTING])


class Tab:
    """What a user does in the page. `errors` gathers script errors and requests that leave the server.

    A tab is a browser of its own, unless it is opened `beside` another, whose storage it then shares.
    """

    def __init__(self, browser, url, width=1440, height=900, beside=None, **options):
        self.url = url
        self.errors = []
        size = {"width": width, "height": height}
        self.context = beside.context if beside else browser.new_context(viewport=size, **options)
        self.page = page = self.context.new_page()
        page.set_default_timeout(TIMEOUT)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        own = (url.partition("#")[0], "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(own) or self.errors.append(request.url))
        page.goto(url)
        self.ready()

    def ready(self):
        self.page.wait_for_selector(".lp-texts" if self.url.startswith("file:") else "body[data-ready]")

    def reload(self):
        self.page.reload()
        self.ready()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    def switch_to(self, name):
        """Clicks a tab, of the work area or of the inspector."""
        tab = self.page.get_by_role("tab", name=name, exact=True)
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")

    def choose(self, menu, item):
        self.button(menu).click()
        self.page.get_by_role("menuitem", name=item).click()

    def press(self, name):
        """Clicks a command, whether it is a button or an item of a menu."""
        if name in MENUS:
            self.choose(MENUS[name], name)
        else:
            self.button(name).click()

    def output(self, kind):
        """Chooses the kind of output, and gives its section."""
        self.page.get_by_role("radio", name=kind, exact=True).check()
        return self.section("output")

    def section(self, key):
        """A section of the controls, unfolded."""
        section = self.page.locator(f'[data-section="{key}"]')
        for part in self.page.locator('[data-section="advanced"]', has=section), section:
            if (opener := part.locator('> .lp-opener[aria-expanded="false"]')).count():
                opener.click()
        return section

    def yaml(self):
        """The YAML box, once it shows the current settings. What is typed there counts as a change to what it shows."""
        area = self.section("yaml").get_by_label("Preset as YAML")
        expect(area).to_have_attribute("aria-busy", "false")
        return area

    @property
    def editor(self):
        return self.field("Your text")

    @property
    def notices(self):
        return self.page.locator(".lp-notices")

    @property
    def reason(self):
        return self.page.locator(".lp-reason")

    def load(self, **preset):
        """Begins afresh with these settings, and with the unguided side shown. It skips the dialogs, to save time."""
        self.page.evaluate(_LOAD, to_yaml({"version": 1, "prompt_format": "raw", **preset}))

    def example(self, title):
        self.press("Gallery")
        self.button(title).click()
        expect(self.page.locator("dialog")).to_have_count(0)
        if (offer := self.page.get_by_role("button", name="Open it as a new")).count():
            offer.click()

    def open_run(self, run):
        """Opens a result's or a comparison's `to_dict()`, as a file."""
        file = {"name": "run.json", "mimeType": "application/json", "buffer": json.dumps(run).encode()}
        with self.page.expect_response("**/page/notes"):
            self.field("Saved run").set_input_files(file)
        expect(self.button("Back to my work")).to_be_focused()

    def drop(self, selector, name, text):
        """Drops a file on a part of the page."""
        make = "([name, text]) => { const to = new DataTransfer(); to.items.add(new File([text], name)); return to; }"
        self.page.dispatch_event(selector, "drop", {"dataTransfer": self.page.evaluate_handle(make, [name, text])})

    def exported(self):
        """The settings, as YAML."""
        self.press("Export")
        self.page.get_by_label("Include my text").check()
        text = self.field("Exported text").input_value()
        self.button("Close").click()
        return text

    def preset(self):
        """The text and the rules, as Run would take them."""
        return Preset.from_dict(json.loads(self.page.evaluate(_PRESET)))

    def use_model(self, name):
        if name in self.field("Model").locator("option").all_text_contents():
            self.field("Model").select_option(name)
        else:
            self.field("Model").select_option(label="Another model…")
            self.field("Model name").fill(name)
            self.field("Model name").press("Enter")

    @contextmanager
    def running(self):
        """For an action that starts a run. It waits until the page is idle again."""
        with self.page.expect_response("**/call/run"):
            yield
        self.page.wait_for_selector("body:not([data-running])")

    def type_at(self, offset, text):
        """Puts the caret into the editor, and types."""
        self.editor.focus()
        self.editor.evaluate("(area, at) => area.setSelectionRange(at, at)", offset)
        self.page.keyboard.type(text)

    def run(self, button="Run"):
        with self.running():
            self.button(button).click()

    def send(self, message):
        """Takes a chat to its next turn."""
        self.field("Your message").fill(message)
        with self.running():
            self.field("Your message").press("Enter")

    def saved(self):
        expect(self.page.locator(".lp-saved-status")).to_have_text(re.compile("^Saved"))

    def tokens(self, side="guided"):
        return self.page.locator(_TOKENS.format(side))

    def text(self, side="guided"):
        """What the model wrote."""
        return "".join(self.tokens(side).all_text_contents())

    def inspect(self, index, side="guided"):
        """Clicks the token with this place in the pane. In the editor, the text area takes the click."""
        step, x, y = self.page.wait_for_function(_TOKEN_IN_VIEW, arg=[_TOKENS.format(side), index]).json_value()
        self.page.mouse.click(x, y)
        self.shows(step, side)

    def candidate(self, name=None):
        """Chooses a row of the inspector's picture, by default the best that was not written, and returns its id."""
        rows = self.page.locator(".lp-numbers-box > .lp-picture-box tbody tr")
        row = rows.filter(has=self.button(f"Candidate {name}")) if name else rows.locator(":scope:not([data-picked])")
        expect(rows.first).to_be_visible()
        if not row.count():
            self.button("all other tokens").click()
        row.first.click()
        return int(row.first.get_attribute("data-id"))

    def branch(self, name=None):
        """Goes on from a candidate of the step in the inspector, and returns its id."""
        token = self.candidate(name)
        with self.running():
            self.page.get_by_text("Take this").click()
        return token

    def shows(self, step, side="guided"):
        """`expect` would describe the whole page at each look that fails, which slows the page that it waits for."""
        self.page.wait_for_function(_SHOWS, arg=f"{side} {step}")

    def chart(self, name):
        """What Plotly has drawn: each series' values by name, and the labels as they stand on the axes."""
        self.page.wait_for_selector(f".lp-{name} .main-svg")
        return self.page.locator(f".lp-{name}").evaluate(
            """(node) => ({
                x: Object.fromEntries(node.data.map((trace) => [trace.name ?? trace.type, trace.x])),
                y: Object.fromEntries(node.data.map((trace) => [trace.name ?? trace.type, trace.y])),
                rows: [...node.querySelectorAll(".ytick text")].map((label) => label.textContent),
                columns: [...node.querySelectorAll(".xtick text")].map((label) => label.textContent),
            })"""
        )

    def save(self, kind):
        """The file that a choice under Save run gives."""
        with self.page.expect_download() as started:
            if self.url.startswith("file:"):
                self.choose("Save run", kind)
            else:
                self.choose("More", "Save run")
                self.page.locator(".lp-files").get_by_role("button", name=kind).click()
        return Path(started.value.path())

    def trace(self):
        return json.loads(self.save("Run (JSON)").read_text(encoding="utf-8"))

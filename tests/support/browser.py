"""The page in Chromium, served on loopback, for the tests and the benchmarks."""

import json
import os
import shutil
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from playwright.sync_api import expect, sync_playwright

from playground.preset.syntax import to_yaml

TIMEOUT = 45_000  # ms; only a failure waits this long
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Loopback counts as a secure context. Under this name the same server is plain http, as a shared address is.
SHARED_HOST = "playground.test"
ROUTING = [f"--host-resolver-rules=MAP {SHARED_HOST} 127.0.0.1", "--no-proxy-server"]
expect.set_options(timeout=TIMEOUT / 3)


@contextmanager
def serving(app, port=0):
    """Yields the app's address."""
    listener = socket.create_server(("127.0.0.1", port))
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
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise RuntimeError("The page's tests need Chromium: put it on PATH, or name it in the variable CHROMIUM.")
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
        self.page.wait_for_selector(".lp-texts")
        if not self.url.startswith("file:"):
            self.page.wait_for_selector("body[data-ready]")

    def reload(self):
        self.page.reload()
        self.ready()

    def open_run(self, run):
        """Opens a result's or a comparison's `to_dict()`, as a file."""
        file = {"name": "run.json", "mimeType": "application/json", "buffer": json.dumps(run).encode()}
        self.field("Saved run").set_input_files(file)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    def section(self, key):
        """Opens one of the accordions."""
        section = self.page.locator(f"#lp-section-{key}")
        header = section.locator(".label-wrap").first
        if "open" not in header.get_attribute("class").split():
            header.click()
        return section

    def load(self, **preset):
        self.button("Import").click()
        self.field("Text to import").fill(to_yaml({"version": 1, **preset}))
        self.button("Read it").click()
        self.button("Replace my settings").click()
        expect(self.page.locator("dialog")).to_have_count(0)
        expect(self.prompt).to_have_value(preset.get("prompt", ""))

    @property
    def prompt(self):
        return self.page.locator("#lp-controls textarea").first

    def exported(self):
        """The settings, as YAML."""
        self.button("Export").click()
        text = self.field("Exported text").input_value()
        self.button("Close").click()
        return text

    def use_model(self, name):
        box = self.page.locator("#lp-model input")
        box.fill(name)
        box.press("Enter")

    def run(self, button="Run"):
        with self.page.expect_response("**/page/run"):
            self.button(button).click()
        self.page.wait_for_selector("body:not([data-running])")

    def tokens(self, side="guided"):
        return self.page.locator(f'.lp-text[data-side="{side}"] .lp-token')

    def text(self, side="guided"):
        return "".join(self.tokens(side).all_text_contents())

    def inspect(self, index, side="guided"):
        self.tokens(side).nth(index).click()
        self.shows(index, side)

    def shows(self, index, side="guided"):
        expect(self.page.locator(".lp-inspector")).to_have_attribute("data-shown", f"{side} {index}")

    def chart(self, name="candidates"):
        """What Plotly has drawn: each series' values by name, and the labels as they stand on the axis."""
        return self.page.locator(f".lp-{name}").evaluate(
            """(node) => ({
                series: Object.fromEntries(node.data.map((trace) => [trace.name ?? trace.type, trace.y])),
                labels: [...node.querySelectorAll(".xtick text")].map((label) => label.textContent),
            })"""
        )

    def save(self, kind):
        """The file that an item of the Save run menu gives."""
        with self.page.expect_download() as started:
            self.field("Save run").select_option(kind)
        return Path(started.value.path())

    def trace(self):
        return json.loads(self.save("Run (JSON)").read_text(encoding="utf-8"))

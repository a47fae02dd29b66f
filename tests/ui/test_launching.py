"""Starting and stopping, and what makes a server shared. Gradio's tunnel and Spaces are stood in for."""

import http.server
import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import gradio
import httpx
import pytest
from playwright.sync_api import expect

import playground
from playground import PlaygroundError, Preset
from playground.cli import main
from playground.preset.store import PresetStore
from playground.serving import models as pool
from playground.ui import launching
from playground.ui.site import Offer
from tests.support.launched import client_for, commanded, free_port, launched
from tests.ui.conftest import table_model

PUBLIC = "abc.tunnel.test"
FRAMED = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "iframe"}


@pytest.fixture(autouse=True)
def owners_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_DATA", str(tmp_path))
    monkeypatch.setattr(pool, "load_model", lambda name, **options: table_model(name=name))
    PresetStore().save("diary", Preset(prompt="Dear diary"))


@contextmanager
def site(handle):
    """Another origin. `handle` gets the request, and gives the status, the headers and the body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = handle(self)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


@pytest.fixture
def tunnel(monkeypatch):
    """A proxy on loopback. It passes on the public name, or with `?bare` hides all signs of itself."""
    ports = []

    def forward(request):
        headers = {name: request.headers[name] for name in ["Authorization"] if name in request.headers}
        headers |= {} if "bare" in request.path else {"Host": PUBLIC, "X-Forwarded-For": "192.0.2.7"}
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        with client_for(f"http://127.0.0.1:{ports[-1]}") as inner:
            reply = inner.request(request.command, request.path, headers=headers, content=body)
        return reply.status_code, {}, reply.content

    def open_tunnel(local_port, **_):
        ports.append(local_port)
        return f"https://{PUBLIC}"

    monkeypatch.setattr(gradio.networking, "setup_tunnel", open_tunnel)
    with site(forward) as address:
        yield address


def has_nothing_of_the_owner(http, query=""):
    assert http.post(f"/api/v1/generate{query}", json={"prompt": "a", "max_tokens": 2}).json()["steps"]
    for path in ["/v1/models", "/page/presets", "/page/history", "/page/models"]:
        assert "diary" not in http.get(path + query).text
    assert http.get(f"/page/api-runs{query}").json() == []
    assert "offers only" in http.post(f"/page/model{query}", json={"name": "another"}).text
    assert http.get(f"/gradio_api/file={__file__}{query}").status_code == 404


def test_importing_the_demo_loads_no_model_and_opens_no_port():
    program = """
import socket, sys, playground
assert "gradio" not in sys.modules
socket.socket.bind = None
import app, gradio
assert isinstance(app.demo, gradio.Blocks) and not app.demo.is_running and not {"torch", "llama_cpp"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


def test_a_loaded_model_is_served_and_stays_its_owners():
    model, port = table_model(name="mine"), free_port()
    model.close = lambda: pytest.fail("The owner's model was closed")
    for _ in range(2):
        running = playground.launch(model, port=port, block=False)
        with client_for(running.url) as http:
            for name in ("other", "third"):
                assert "Ready" in http.post("/page/model", json={"name": name, "instead_of": "mine"}).text
            answer = http.post("/api/v1/generate?model=mine", json={"prompt": "a", "seed": 1}).json()
            assert answer["text"] == playground.generate(model, prompt="a", seed=1).text
            assert "diary" in http.get("/v1/models").text
            running.close()
            with pytest.raises(httpx.TransportError):
                http.get("/")


def test_gradios_variables_give_the_address(monkeypatch, capsys):
    monkeypatch.setenv("GRADIO_SERVER_NAME", "localhost")
    monkeypatch.setenv("GRADIO_SERVER_PORT", str(port := free_port()))
    monkeypatch.setattr(launching.PlaygroundBlocks, "block_thread", launching.PlaygroundBlocks.close)
    assert main([]) == 0
    assert capsys.readouterr().out == f"Logit Playground is at http://localhost:{port}\n"
    with socket.create_server(("localhost", port)):
        assert (main([]), "Choose another --port" in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize("cause", ["asked", "colab", "variable"])
def test_a_tunnel_has_a_password_and_nothing_of_the_owner(tunnel, monkeypatch, capsys, cause):
    monkeypatch.setattr(gradio.utils, "colab_check", lambda: cause == "colab")
    monkeypatch.setenv("GRADIO_SHARE", str(cause == "variable"))
    with commanded("--model", "words", *["--share"] * (cause == "asked")) as blocks:
        password = re.search(r"sign in as guest with the password (\w{12})\n", capsys.readouterr().out)[1]
        assert blocks.url == f"https://{PUBLIC}"
        with client_for(tunnel) as stranger, client_for(tunnel, auth=("guest", password)) as visitor:
            for query in ("", "?bare"):
                assert stranger.get(f"/v1/models{query}").status_code == 401
                has_nothing_of_the_owner(visitor, query)
            link = visitor.post("/page/link", json={"preset": {}, "base": blocks.local_url}).json()
            assert link.startswith(f"https://{PUBLIC}/#preset=")


@pytest.mark.parametrize("cause", ["asked", "variable"])
def test_a_tunnel_lets_visitors_in_while_gradios_debug_mode_waits(tunnel, monkeypatch, cause):
    monkeypatch.setenv("GRADIO_DEBUG", str(int(cause == "variable")))
    blocks, ready = launching.PlaygroundBlocks(Offer(["words"])), threading.Event()
    monkeypatch.setattr(launching, "_show_inline", lambda url, height: ready.set())
    options = {"share": True, "auth": "a:b", "server_port": 0, "inline": True, "debug": cause == "asked"}
    (waiting := threading.Thread(target=blocks.launch, kwargs=options, daemon=True)).start()
    try:
        with client_for(tunnel, auth=("a", "b")) as visitor:
            assert ready.wait(30) and visitor.get("/v1/models").status_code == 200
        assert waiting.is_alive()
    finally:
        blocks.close()


@pytest.mark.parametrize("options", [{"auth_dependency": lambda request: None}, {"app_kwargs": {"middleware": []}}])
def test_a_guard_that_would_cover_only_gradios_routes_is_refused(options):
    with pytest.raises(PlaygroundError, match=f"{next(iter(options))}: .* the API"):
        launching.PlaygroundBlocks().launch(**options, server_port=0, prevent_thread_lock=True)


def test_a_space_is_shared_under_its_name_and_in_the_hubs_frame(monkeypatch):
    for name, value in {"SYSTEM": "spaces", "SPACE_ID": "a/b", "SPACE_HOST": "ab.test"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(gradio.http_server, "watchfn_spaces", lambda reloader: None)
    with (
        commanded("--model", "words") as blocks,
        client_for(blocks.local_url, headers={"host": "ab.test"}) as at,
    ):
        assert blocks.url == "https://ab.test"
        has_nothing_of_the_owner(at)
        framing = ["https://huggingface.co/", "https://elsewhere.test/"]
        assert [at.get("/", headers=FRAMED | {"referer": each}).status_code for each in framing] == [200, 403]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], ""),
        (["--allow-host", "play.example"], "warning: there is no --auth"),
        (["--allow-origin", "HTTPS://School.example:443/"], "warning: there is no --auth"),
        (["--allow-host", "play.example", "--auth", "a:b"], ""),
    ],
)
def test_the_command_says_when_anyone_can_use_it(capsys, flags, said):
    with commanded(*flags) as blocks:
        assert capsys.readouterr().err[: len(said) or None] == said
        assert blocks.site.access.origins == ["https://school.example"] * ("--allow-origin" in flags)
        assert (blocks.site.store is None) == bool(flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "http://ann:secret@localhost", "--allow-host", "play.example"],
        ["--queue", "0"],
        ["--rules", "absent.py"],
        ["--auth", "sesame"],
        ["--allow-host", "https://play.example"],
        *(
            ["--allow-origin", each]
            for each in ["null", "*", "a.example", "https://a.example/b", "https://a.example; b"]
        ),
    ],
)
def test_what_is_unsafe_or_mistyped_is_refused(capsys, flags):
    assert main(["--port", "0", *flags]) == 2
    assert capsys.readouterr().err.startswith(f"error: {flags[0]}")


def test_several_passwords_are_refused():
    with pytest.raises(PlaygroundError, match="one password"):
        playground.launch("words", auth=[("a", "b"), ("c", "d")])


def test_null_needs_the_password_as_a_key():
    models = pool.Models(["words"], {})  # its own, as closing a server ends their work
    with launched(models, local=False, origins=["null"], auth="ann:sesame") as url, client_for(url) as http:
        cookie = http.post("/login", data={"username": "ann", "password": "sesame"}).headers["set-cookie"].split(";")[0]
        ways = [{"cookie": cookie}, {"authorization": "Basic YW5uOnNlc2FtZQ=="}, {"authorization": "Bearer sesame"}]
        assert [http.get("/v1/models", headers=way).status_code for way in ways] == [200, 200, 200]
        assert [http.get("/v1/models", headers=way | {"origin": "null"}).status_code for way in ways] == [401, 401, 200]


def framing(request):
    """A page that frames the address after the `?`."""
    return 200, {"Content-Type": "text/html"}, frame_of(request.path.partition("?")[2]).encode()


def frame_of(url):
    return f'<iframe src="{url}" width="1200" height="700"></iframe>'


CALL = """async ([url, key]) => {
  const options = { method: "POST", headers: { "Content-Type": "application/json", Authorization: `Bearer ${key}` } };
  const reply = await fetch(`${url}/api/v1/tokenize`, { ...options, body: '{"text": " red"}' }).catch(() => null);
  return reply && (await reply.json()).ids;
}"""


def test_an_allowed_site_frames_and_calls_it_and_another_gets_a_sentence(browser):
    with (
        site(framing) as allowed,
        site(framing) as other,
        commanded("--model", "words", "--allow-origin", allowed) as blocks,
        browser.new_page() as page,
    ):
        page.goto(f"{allowed}/?{blocks.url}/")
        expect(page.frame_locator("iframe").get_by_role("textbox", name="Your text")).to_be_visible()
        assert page.evaluate(CALL, [blocks.url, ""]) == [0]
        page.goto(f"{other}/?{blocks.url}/")
        expect(page.frame_locator("iframe").locator("body")).to_have_text(re.compile(r"^Logit Playground may not be"))
        assert page.evaluate(CALL, [blocks.url, ""]) is None
        with page.expect_event("console", lambda message: "frame-ancestors" in message.text):
            page.set_content(frame_of(blocks.url).replace("<iframe", '<iframe referrerpolicy="no-referrer"'))


def test_a_local_file_frames_and_calls_it_with_the_password(browser, tmp_path):
    with (
        commanded("--model", "words", "--allow-origin", "null", "--auth", "ann:sesame") as blocks,
        browser.new_page() as page,
    ):
        (file := tmp_path / "slides.html").write_text(frame_of(blocks.url))
        page.goto(file.as_uri())
        for label, text in {"User": "ann", "Password": "sesame"}.items():
            page.frame_locator("iframe").get_by_label(label).fill(text)
        page.frame_locator("iframe").get_by_role("button", name="Sign in").click()
        expect(page.frame_locator("iframe").get_by_role("textbox", name="Your text")).to_be_visible()
        assert page.evaluate(CALL, [blocks.url, "sesame"]) == [0]


def test_a_notebook_shows_the_page_signed_in_and_goes_on(browser, monkeypatch):
    shown = []
    monkeypatch.setattr(launching, "_in_notebook", lambda: True)
    monkeypatch.setattr("IPython.display.display_html", lambda text, raw: shown.append(text))
    running = playground.launch(table_model(), auth=("ann", "sesame"), port=0)
    notebook = site(lambda request: (200, {"Content-Type": "text/html"}, shown[0].encode()))
    with notebook as origin, browser.new_page() as page, client_for(running.url) as http:
        page.goto(origin)
        expect(page.frame_locator("iframe").get_by_role("textbox", name="Your text")).to_be_visible()
        page.frame_locator("iframe").locator("body[data-ready]").wait_for()
        assert page.evaluate("document.activeElement.tagName") == "BODY"  # the notebook keeps the keyboard
        assert json.loads(http.get("/?key=wrong", headers=FRAMED).text)["error"]["code"] == "foreign_origin"
    running.close()

"""The playground as a Gradio app, and how it starts and stops: in a terminal, a notebook, a tunnel or a Space."""

from __future__ import annotations

import html
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import gradio as gr
from fastapi import FastAPI
from gradio import utils
from gradio.tunneling import CURRENT_TUNNELS
from starlette.types import Receive, Scope, Send

from backends import Backend, load_model
from playground.api.access_control import Access, is_loopback
from playground.errors import PlaygroundError
from playground.steering.offered_rules import by_name
from playground.steering.python_rules import Rule
from playground.ui.calls import add_endpoints
from playground.ui.gradio_gate import GradioGate
from playground.ui.page import THEME, lay_out
from playground.ui.server import create_app
from playground.ui.site import Offer, Site

Password = str | tuple[str, str]
_HEAD_START = 3  # seconds for a page to load, which importing a runtime would slow; a request need not wait for it
_LAST_WRITES = 1  # seconds for the clients to read their errors
_LAST_STEPS = 5  # seconds for the runs to reach their next token
_OPEN_CALLS = 1000  # that Gradio streams at once. They take no thread, and only our queue makes one wait
_FRAME_HEIGHT = 720
_SPACES = "https://huggingface.co"
_OPEN_TO_ALL = "warning: there is no --auth, so anyone who can reach this address can use the models."
# Each of these would let a request get round the access control.
_FIXED: dict[str, Any] = {"ssr_mode": False, "mcp_server": False, "num_workers": 0, "run_history": False}
_REFUSED = {  # our routes stand before Gradio's app, so these would seem to guard what they do not
    "auth_dependency": 'it would not guard the API or the runs. Give auth=("USER", "PASSWORD").',
    "app_kwargs": "they would not reach the API or the runs. Leave them out.",
}


class PlaygroundBlocks(gr.Blocks):
    """The page and the API. Making it loads no model and opens no port."""

    def __init__(self, offer: Offer | None = None) -> None:
        super().__init__(title="Logit Playground", analytics_enabled=False, fill_width=True, fill_height=True)
        self.offer = offer or Offer()
        self.site: Site | None = None
        self._preloading: threading.Timer | None = None
        self._is_starting = False
        with self:
            lay_out()
            self._kinds = add_endpoints()

    def get_config_file(self) -> Any:
        """Under the later protocol, `gradio_client` would download any object with a `path`, such as a JSON field."""
        return {**super().get_config_file(), "protocol": "sse_v2.1"}

    def launch(  # type: ignore[override]
        self,
        *,
        share: bool | None = None,
        auth: Password | None = None,
        server_name: str | None = None,
        server_port: int | None = None,
        inline: bool | None = None,
        prevent_thread_lock: bool = False,
        debug: bool = False,
        height: int = _FRAME_HEIGHT,
        **others: Any,
    ) -> tuple[Any, str, str | None]:
        """Gradio's, with the same arguments. The server is shared if anyone else can reach it."""
        if self.is_running:
            raise PlaygroundError(f"This playground is already at {self.url}. Call close() before you launch it again.")
        for key, reason in _REFUSED.items():
            if others.pop(key, None):
                raise PlaygroundError(f"{key}: {reason}")
        host = (server_name or os.environ.get("GRADIO_SERVER_NAME") or "127.0.0.1").strip("[]")
        tunnel = (_tunnels_unasked() if share is None else share) and not utils.get_space()
        made = f"guest:{secrets.token_hex(6)}" if tunnel and auth is None else None
        access = _access(host, made or auth, self.offer, tunnel=tunnel)
        port = _checked_port(host, server_port)
        self.start(site := self.offer.site(access), host, port, share=tunnel, **others)
        if not access.local and not access.auth:
            print(_OPEN_TO_ALL, file=sys.stderr, flush=True)
        print(f"Logit Playground is at {self.url}", flush=True)
        if made:
            print("Visitors sign in as {} with the password {}".format(*made.split(":")), flush=True)
        # If it fails, the first request tries again, and gives the reason.
        self._preloading = threading.Timer(_HEAD_START, site.models.memory.start, [site.models.default])
        self._preloading.daemon = True
        self._preloading.start()
        if _in_notebook() if inline is None else inline:
            _show_inline(f"{self.url}/?key={access.key}", height)
        if debug or not (prevent_thread_lock or hasattr(sys, "ps1")):
            self.block_thread()
        return utils.TupleNoPrint((self.server_app, self.local_url, self.share_url))

    def start(self, site: Site, host: str, port: int | None, **others: Any) -> None:
        """Serves `site` in the background."""

        @asynccontextmanager
        async def behind_our_routes(app: FastAPI) -> AsyncIterator[None]:
            # Gradio puts its CORS rules and its compression outside any middleware that it is given.
            gradio = app.middleware_stack

            async def to_gradio(scope: Scope, receive: Receive, send: Send) -> None:
                assert gradio
                await gradio({**scope, "app": app}, receive, send)

            self._gate = GradioGate(self, self._kinds, to_gradio, site.models, site.recent)
            app.middleware_stack = create_app(site, self._gate)
            yield

        self.site = site
        usual: dict[str, Any] = {"theme": THEME, "footer_links": [], "quiet": True, "share": False}
        usual["max_threads"] = _OPEN_CALLS
        self._is_starting = True
        try:
            super().launch(
                **usual | others | _FIXED,
                server_name=f"[{host}]" if ":" in host else host,
                server_port=port,
                app_kwargs={"lifespan": behind_our_routes},
                inline=False,
                prevent_thread_lock=True,
            )
        finally:
            self._is_starting = False
        site.access.public_url = self.share_url or site.access.public_url

    @property
    def url(self) -> str:
        """The public address if there is one."""
        return ((self.site and self.site.access.public_url) or self.local_url or "").removesuffix("/")

    def block_thread(self) -> None:
        """Until Ctrl-C or SIGTERM, or until another thread closes it."""
        if self._is_starting:  # under GRADIO_DEBUG Gradio would wait here, before the link and its password are known
            return
        is_main = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
        try:
            while self.is_running:
                self.server.thread.join(0.2)  # on Windows, Ctrl-C does not end a wait
        except KeyboardInterrupt:
            self.close()
        finally:
            if is_main:
                signal.signal(signal.SIGTERM, previous)

    def close(self, verbose: bool = False) -> None:
        """Ends each open request with the error `shutting_down`, and frees the port and the tunnel."""
        if not (self.is_running and self.site):
            return
        if self._preloading:
            self._preloading.cancel()
        for tunnel in (each for each in CURRENT_TUNNELS if each.share_token == self.share_token):
            tunnel.kill()  # type: ignore[no-untyped-call]  # it would lead to whatever takes this port next
        self.site.models.shutdown.begin()
        self._gate.wait_for_readers(_LAST_WRITES)
        self.server.config.timeout_graceful_shutdown = _LAST_WRITES
        super().close(verbose)
        self.share_url = None
        self.site.models.shutdown.wait(_LAST_STEPS)


@dataclass(frozen=True, repr=False)
class Launched:
    """A playground that is running."""

    url: str
    _blocks: PlaygroundBlocks

    def close(self) -> None:
        """Stops it. A model that was given to it stays loaded."""
        self._blocks.close()

    def __repr__(self) -> str:
        return f"<Logit Playground at {self.url}>"


def launch(
    model: str | os.PathLike[str] | Backend,
    *,
    rules: Iterable[Rule] | Mapping[str, Rule] = (),
    share: bool | None = None,
    auth: Password | None = None,
    port: int | None = None,
    block: bool | None = None,
) -> Launched:
    """Starts the page and the API on a model's name, or on a model that is loaded. `rules` get a checkbox each.

    `share` opens a tunnel, as it does by itself in Colab. `auth` is `"USER:PASSWORD"`, or those two as a pair.
    A script waits here until Ctrl-C, unless `block` is false. A notebook shows the page, and goes on.
    """
    if isinstance(model, str | os.PathLike):
        model = os.fspath(model)
    elif not hasattr(model, "vocabulary"):
        model = load_model(model)
    blocks = PlaygroundBlocks(Offer([model], rules=by_name(rules)))
    blocks.launch(share=share, auth=auth, server_port=port, prevent_thread_lock=True)
    if not (_in_notebook() or hasattr(sys, "ps1")) if block is None else block:
        blocks.block_thread()
    return Launched(blocks.url, blocks)


def _access(host: str, auth: Password | None, offer: Offer, *, tunnel: bool) -> Access:
    if not isinstance(auth, str | None):
        if not (isinstance(auth, tuple | list) and list(map(type, auth)) == [str, str]):
            raise PlaygroundError('auth: there is one password for everyone. Give it as ("USER", "PASSWORD").')
        auth = ":".join(auth)
    hosts, origins, public = list(offer.hosts), list(offer.origins), ""
    if utils.get_space():
        hosts += (own := os.environ.get("SPACE_HOST", "").split(","))
        origins.append(_SPACES)
        public = own[0] and f"https://{own[0]}"
    # A tunnel's and a proxy's visitors come from loopback too.
    local = is_loopback(host) and not (hosts or origins or tunnel)
    return Access(local, auth, [host, *hosts], origins, public)


def _tunnels_unasked() -> bool:
    """Where Gradio would open one by itself."""
    return utils.colab_check() or utils.is_hosted_notebook() or os.environ.get("GRADIO_SHARE", "").lower() == "true"


def _checked_port(host: str, port: int | None) -> int | None:
    """For 0, a free one. None leaves it to Gradio, which takes the first that is free from its usual one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port or 0), family=family) as bound:
            return None if port is None else int(bound.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise PlaygroundError(f"port: cannot listen on {host}:{port}: {error}. Choose another --port.") from error


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and utils.ipython_check()


def _show_inline(url: str, height: int) -> None:
    from IPython.display import display_html

    size = f'width="100%" height="{height}" style="border: 0"'
    display_html(f'<iframe src="{html.escape(url)}" {size} allow="clipboard-write"></iframe>', raw=True)  # type: ignore[no-untyped-call]

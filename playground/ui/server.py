"""The web server: the API, the Gradio page at /, and under /page the routes that only the page's scripts call."""

from __future__ import annotations

import mimetypes
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import gradio as gr
from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles
from starlette.routing import Mount

from backends.installing import gguf
from backends.loading import needs_llama_cpp
from backends.on_disk import find_models
from playground.api.access_control import is_loopback
from playground.api.app import HttpServer, create_api
from playground.errors import PlaygroundError
from playground.preset.store import PresetStore
from playground.runs.html import STATIC
from playground.runs.saved import MAX_RUN_FILE
from playground.serving.gguf_support import GgufSupport
from playground.serving.history import History
from playground.serving.models import Models
from playground.serving.recent_models import RecentModels, holds_secret
from playground.serving.recent_runs import RecentRuns
from playground.serving.threads import on_own_thread
from playground.ui.editor_routes import editor_routes
from playground.ui.experiment_results import chart_routes
from playground.ui.gradio_allowlist import GradioAllowlist
from playground.ui.history_routes import history_routes
from playground.ui.model_routes import model_routes
from playground.ui.page import THEME, build_page
from playground.ui.preset_routes import preset_routes
from playground.ui.run_routes import MAX_BODY, run_routes
from playground.ui.runner import Runner

_HEAD_START = 3  # seconds for a page to load, which importing a runtime would slow; a request need not wait for it
_OPEN_TO_ALL = "warning: there is no --auth, so anyone who can reach this address can use the models."


class _Scripts(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """A browser must ask each time, or after an upgrade it would mix old modules with new ones."""
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_app(
    models: Models,
    store: PresetStore | None,
    *,
    local: bool = True,
    auth: str | None = None,
    hosts: Sequence[str] = (),
    history: History | Literal["browser", "off"] = "browser",
    folders: Sequence[Path] | None = None,
) -> FastAPI:
    """The API with the page added, from the same arguments. Only a `local` server keeps recent API runs.

    `history` is where the page keeps its work. With `folders`, the picker lists the models on disk, in those too.
    """
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers refuse for a module
    recent = RecentRuns(keep=local)
    app = create_api(models, store, recent, local=local, auth=auth, hosts=hosts)
    routers = [model_routes(models, folders), editor_routes(models), preset_routes(models, store), chart_routes]
    for_whole_runs = [history_routes(history), run_routes(Runner(models), recent)]
    for group, limit in [(routers, MAX_BODY), (for_whole_runs, MAX_RUN_FILE if local else MAX_BODY)]:
        for routes in group:
            app.include_router(routes, prefix="/page", include_in_schema=False, max_body_size=limit)
    app.mount("/page/static", _Scripts(directory=STATIC))
    gr.mount_gradio_app(app, build_page(), "/", theme=THEME, footer_links=[], run_history=False, ssr_mode=False)
    page = app.routes[-1]
    assert isinstance(page, Mount)
    page.app = GradioAllowlist(page.app)
    return app


def serve(
    names: Sequence[str],
    options: dict[str, Any],
    host: str,
    port: int,
    *,
    auth: str | None,
    hosts: Sequence[str],
    queue: int,
    batch: int = 1,
    share_cache: bool = False,
    keeps_history: bool = True,
    folders: Sequence[Path] = (),
    reopen: bool = False,
    roles: Mapping[str, str] | None = None,
) -> None:
    """Prints the address and serves until interrupted, while the first of `names` loads in the background.

    With `reopen`, the model last chosen in the page takes its place.
    `hosts` are further names for the server. A proxy that brings visitors makes even loopback a shared address.
    """
    local = is_loopback(host) and not hosts
    names = [*names, *(roles or {}).values()]
    if not local and any(map(holds_secret, names)):
        raise PlaygroundError("--model: visitors see each name, and a URL holds a password or a query. Take that out.")
    if not local and folders:
        raise PlaygroundError(
            "--models-dir: a shared server offers only the models that you name. Use --model for each."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise PlaygroundError(f"port: cannot listen on {host}:{port}: {error}. Choose another --port.") from error
    # Connections inherit this. Without it, each reply on a kept-alive one waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    support = GgufSupport(on_demand=local and gguf.is_automatic())
    recent = RecentModels() if local and keeps_history else None
    models = Models(
        names,
        options,
        only_these=not local,
        queue=queue,
        gguf=support,
        recent=recent,
        roles=roles,
        batch=batch,
        share_cache=share_cache,
    )
    if reopen:
        models.default = [*models.recent(), *names][0]
    if gguf.is_automatic() and gguf.is_missing() and _expects_gguf(names, folders if local else None):
        support.start()
    store = PresetStore() if local else None
    history: History | Literal["browser", "off"] = "off" if not keeps_history else History() if local else "browser"
    app = create_app(models, store, local=local, auth=auth, hosts=[host, *hosts], history=history, folders=folders)
    if not local and not auth:
        print(_OPEN_TO_ALL, file=sys.stderr, flush=True)
    address = f"[{host}]" if ":" in host else host
    print(f"Logit Playground is at http://{address}:{listener.getsockname()[1]}", flush=True)
    on_own_thread(lambda: _preload(models))
    HttpServer(app, models.shutdown).run([listener])


def _expects_gguf(names: Sequence[str], folders: Sequence[Path] | None) -> bool:
    """Whether a GGUF model is named, or there to be picked. For the second, a failed installation is not repeated."""
    if any(map(needs_llama_cpp, names)):
        return True
    if folders is None or gguf.failed_before():
        return False
    return any(model["format"] == "gguf" for model in find_models(folders).models)


def _preload(models: Models) -> None:
    time.sleep(_HEAD_START)
    models.memory.start(models.default)  # if it fails, the first request tries again, and gives the reason

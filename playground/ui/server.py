"""The web server: the Gradio page at /, and under /page the routes that only its own scripts call."""

from __future__ import annotations

import contextlib
import mimetypes
import socket
import threading
from collections.abc import Sequence
from typing import Any

import gradio as gr
import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from playground.errors import PlaygroundError
from playground.preset.store import PresetStore
from playground.ui.editor_routes import Data, Text, editor_routes
from playground.ui.guard import Guard, is_loopback
from playground.ui.models import Models
from playground.ui.page import THEME, build_page
from playground.ui.preset_routes import preset_routes
from playground.ui.runner import ExperimentOrder, Runner, RunOrder
from playground.ui.saved_run import PLOTLY, STATIC, run_as_html
from playground.ui.wire import problems


def create_app(models: Models, store: PresetStore | None, *, local: bool = True, auth: str | None = None) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers refuse for a module
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, local=local, auth=auth)
    for routes in (editor_routes(models), preset_routes(models, store), _run_routes(Runner(models))):
        app.include_router(routes, prefix="/page")
    app.mount("/page/static", StaticFiles(directory=STATIC))

    @app.exception_handler(PlaygroundError)
    def explain(request: Request, error: PlaygroundError) -> JSONResponse:
        return JSONResponse({"problems": problems(error)}, 400)

    styles = [STATIC / "viewer.css", STATIC / "page.css"]
    gr.mount_gradio_app(
        app, build_page(models), "/", theme=THEME, css_paths=styles, footer_links=[], run_history=False, ssr_mode=False
    )
    return app


def serve(names: Sequence[str], options: dict[str, Any], host: str, port: int, auth: str | None) -> None:
    local = is_loopback(host)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise PlaygroundError(f"port: cannot listen on {host}:{port}: {error}. Choose another --port.") from error
    models = Models(names, options, only_these=not local)
    threading.Thread(target=_preload, args=(models,), daemon=True).start()
    app = create_app(models, PresetStore() if local else None, local=local, auth=auth)
    address = f"[{host}]" if ":" in host else host
    print(f"Logit Playground is at http://{address}:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])


def _preload(models: Models) -> None:
    with contextlib.suppress(PlaygroundError):  # the page tries again, and shows the reason
        models.get(models.names[0])


def _run_routes(runner: Runner) -> APIRouter:
    routes = APIRouter()

    @routes.post("/run")
    def run(order: RunOrder) -> StreamingResponse:
        return StreamingResponse(runner.lines(order), media_type="application/x-ndjson")

    @routes.post("/experiment")
    def experiment(order: ExperimentOrder) -> StreamingResponse:
        return StreamingResponse(runner.lines(order), media_type="application/x-ndjson")

    @routes.post("/stop")
    async def stop(id: Text) -> None:
        runner.stop(id)

    @routes.post("/saved-run")
    def saved_run(run: Data) -> str:
        return run_as_html(run)

    @routes.get("/plotly.js")
    def plotly() -> FileResponse:
        return FileResponse(PLOTLY)

    return routes

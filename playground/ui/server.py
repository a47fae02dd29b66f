"""The web application: the API, Gradio at /, and under /page the routes that only the page's scripts call."""

from __future__ import annotations

import hashlib
import mimetypes
from collections.abc import Mapping
from functools import cache
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from playground.api.app import create_api
from playground.api.request_bodies import MAX_RUN_BODY as MAX_BODY
from playground.runs.bundling import STATIC, as_one_module
from playground.runs.saved import MAX_RUN_FILE
from playground.steering.python_rules import OFFERED, Rule
from playground.ui.editor_routes import editor_routes
from playground.ui.experiment_results import chart_routes
from playground.ui.gradio_gate import GradioGate
from playground.ui.history_routes import history_routes
from playground.ui.model_routes import model_routes
from playground.ui.preset_routes import preset_routes
from playground.ui.run_routes import run_routes
from playground.ui.site import Site


class _Scripts(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """A browser must ask each time, or after an upgrade it would mix old modules with new ones."""
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


@cache
def _joined_scripts() -> tuple[bytes, str]:
    """With their ETag."""
    code = as_one_module("main.js").encode()
    return code, f'"{hashlib.sha256(code).hexdigest()[:32]}"'


def _all_scripts(request: Request) -> Response:
    """One request in place of over a hundred, many of which would wait for another."""
    code, tag = _joined_scripts()
    headers = {"Cache-Control": "no-cache", "ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(code, headers=headers, media_type="text/javascript")


def _offering(app: ASGIApp, rules: Mapping[str, Rule]) -> ASGIApp:
    """Middleware. Two servers in one process, as in a notebook, each have their own rules."""

    async def with_rules(scope: Scope, receive: Receive, send: Send) -> None:
        OFFERED.set(rules)
        await app(scope, receive, send)

    return with_rules


def create_app(site: Site, gate: GradioGate) -> FastAPI:
    """Every request passes the API's access control."""
    models, store, history, local = site.models, site.store, site.history, site.access.local
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers refuse for a module
    app = create_api(models, store, site.recent, site.access)
    app.add_middleware(_offering, site.rules)
    presets = preset_routes(models, store, site.access)
    routers = [model_routes(models, site.folders), editor_routes(models), presets, chart_routes]
    for_whole_runs = [history_routes(history), run_routes(site.recent)]
    for group, limit in [(routers, MAX_BODY), (for_whole_runs, MAX_RUN_FILE if local else MAX_BODY)]:
        for routes in group:
            app.include_router(routes, prefix="/page", include_in_schema=False, max_body_size=limit)
    app.add_route("/page/static/main.js", _all_scripts, include_in_schema=False)
    app.mount("/page/static", _Scripts(directory=STATIC))
    app.include_router(gate.router)
    app.mount("/", gate)
    return app

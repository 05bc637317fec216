"""The web server. It listens on the loopback interface, and accepts only same-origin requests."""

import json
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ...errors import WeakError
from ...runs.project import Project
from ..pages import render_page
from .api import CorpusApi, RulesApi
from .gold_api import GoldApi
from .repair_api import RepairApi
from .setup_api import InstallModel, SetupApi
from .training_api import TrainingApi
from .watcher import OpenSession, ProjectWatcher

HOST = "127.0.0.1"
_MAX_BODY_BYTES = 50_000_000
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class SameOriginMiddleware:
    """Rejects another Host (DNS rebinding), and another Origin or a form's content type (CSRF)."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app = app
        self.hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["type"] == "http" and self._is_allowed(
            Headers(scope=scope), scope["method"]
        )
        forbidden = PlainTextResponse("The workbench answers only its own page.", 403, _HEADERS)
        await (self.app if allowed else forbidden)(scope, receive, send)

    def _is_allowed(self, headers: Headers, method: str) -> bool:
        if (host := headers.get("host")) not in self.hosts:
            return False
        return method in ("GET", "HEAD") or (
            headers.get("origin", f"http://{host}") == f"http://{host}"
            and headers.get("sec-fetch-site", "same-origin") == "same-origin"
            and headers.get("content-type", "").partition(";")[0] == "application/json"
        )


def make_app(
    watcher: ProjectWatcher, training: TrainingApi, install_model: InstallModel, port: int
) -> Starlette:
    """Serve the page at /, and each public method of the API classes at POST /api/NAME."""
    html = render_page("Workbench")
    routes = [Route("/", lambda request: HTMLResponse(html, headers=_HEADERS))]
    for api in (
        CorpusApi(watcher),
        RulesApi(watcher),
        RepairApi(watcher),
        GoldApi(watcher),
        SetupApi(watcher, install_model),
        training,
    ):
        for name in (name for name in vars(type(api)) if not name.startswith("_")):
            routes.append(
                Route(f"/api/{name}", _make_endpoint(getattr(api, name)), methods=["POST"])
            )
    return Starlette(routes=routes, middleware=[Middleware(SameOriginMiddleware, port)])


def _make_endpoint(method: Callable[..., Any]) -> Callable[..., Any]:
    validated_method = validate_call(method)

    def call_method(body: bytes) -> tuple[Any, int]:
        try:
            parameters = json.loads(body)
        except ValueError, RecursionError:
            parameters = None
        if not isinstance(parameters, dict):
            return {"error": "The request body must be a JSON object."}, 400
        try:
            return validated_method(**parameters), 200
        except (WeakError, OSError, UnicodeError, ValidationError) as error:
            return {"error": str(error)}, 400

    async def handle_request(request: Request) -> Response:
        size = request.headers.get("content-length", "")
        if size.isdigit() and int(size) <= _MAX_BODY_BYTES:
            content, status = await run_in_threadpool(call_method, await request.body())
        else:
            content, status = (
                {"error": f"Content-Length must be at most {_MAX_BODY_BYTES:,}; got {size!r}."},
                413,
            )
        return Response(json.dumps(content), status, _HEADERS, "application/json")

    return handle_request


class WorkbenchServer:
    """Listens before the project is loaded, so that the page can show the progress."""

    def __init__(
        self,
        read_project: Callable[[], Project],
        open_session: OpenSession,
        install_model: InstallModel,
        port: int,
    ) -> None:
        try:
            self.socket = socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            raise WeakError(f"Can't use port {port}: {error}. Give another as --port.") from None
        port = self.socket.getsockname()[1]
        self.url = f"http://{HOST}:{port}/"
        self.watcher = ProjectWatcher(read_project, open_session)
        self._training = TrainingApi(self.watcher)
        config = uvicorn.Config(
            make_app(self.watcher, self._training, install_model, port),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        self.watcher.start()
        try:
            with self._training:
                self._server.run([self.socket])
        finally:
            self.watcher.stop()

    def stop(self) -> None:
        self._server.should_exit = True

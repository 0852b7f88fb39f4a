"""Putting the routers together, and running them."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from hearank.core import (
    BusyError,
    ConflictError,
    HearankError,
    SettingsError,
    StoreError,
    Subject,
    UnknownNameError,
    warn,
)
from hearank.core.wording import Argument, reword
from hearank.settings import Settings
from hearank.settings.schedulers import ServeSettings
from hearank.web import (
    access,
    acting,
    actions,
    alerts,
    answers,
    extenders,
    history,
    overview,
    pages,
    probes,
    scores,
    sign_in,
)
from hearank.web.gate import Gate, Refusal, reader
from hearank.web.schema import UNREADABLE, problems
from hearank.web.sessions import uncached
from hearank.web.subprocesses import Subprocesses
from hearank.web.watcher import Watcher

log = logging.getLogger(__name__)
_STATUSES = {StoreError: 503, UnknownNameError: 404, ConflictError: 409}


def create_app(
    store_path: Path, settings: Settings, token: str | None = None, write_token: str | None = None
) -> FastAPI:
    watcher = Watcher(store_path, settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with watcher.watching(), app.state.actions.following(settings.serve.reload_every.total_seconds()):
            yield

    app = FastAPI(
        title="hearank",
        version=version("hearank"),
        description=overview.DESCRIPTION,
        openapi_tags=overview.TAGS,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses=UNREADABLE,
    )
    app.state.watcher, app.state.subprocesses = watcher, Subprocesses()
    app.state.gate = Gate(settings.serve, token, write_token)
    app.state.actions = actions.ActionMetrics(app)
    app.add_middleware(uncached)
    app.add_exception_handler(HearankError, _error_reply)
    app.add_exception_handler(RequestValidationError, _error_reply)
    app.add_exception_handler(Refusal, sign_in.refusal_reply)
    # Schedulers cannot send a token, so a client certificate is enough for their routes.
    extender_token = None if settings.serve.client_ca_file else token
    guarded = [(module.router, token) for module in (scores, history, alerts, probes, pages, answers)]
    for router, needed in (
        (extenders.router, extender_token),
        (probes.public, None),
        (pages.public, None),
        (sign_in.router, None),
        *guarded,
    ):
        if needed:
            app.include_router(router, dependencies=[Depends(reader)], responses=problems(401, 403, 429))
        else:
            app.include_router(router)
    app.include_router(acting.router)
    return app


def serve(store_path: Path, settings: Settings) -> None:
    """Answer requests until interrupted."""
    options = settings.serve
    token, write_token = access.read_token(options), access.read_write_token(options)
    access.check_exposure(options, token)
    if (token or write_token) and not options.tls_cert_file and not access.is_loopback(options.host):
        warn(
            "settings.token-unencrypted",
            Subject("settings", "serve"),
            "The token crosses the network unencrypted.",
            "Set serve.tls_cert_file and serve.tls_key_file.",
        )
    run_app(create_app(store_path, settings, token, write_token), options)


def run_app(app: FastAPI, options: ServeSettings) -> None:
    tls = access.tls_options(options)
    # The gate reads a proxy's headers itself, since it must also know who sent them.
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=5, proxy_headers=False, **tls
    )
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except (OSError, UnicodeError) as error:
        raise SettingsError(
            f"Cannot listen on {options.host}, port {options.port}: {error}. Choose another --host or --port."
        ) from error
    with listener:
        # Connections inherit this. Without it, the body of a small reply waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = f"[{options.host}]" if ":" in options.host else options.host
        log.info("Listening on %s://%s:%d", "https" if tls else "http", host, options.port)
        uvicorn.Server(config).run([listener])


async def _error_reply(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
        return JSONResponse({"detail": detail}, 422)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
    detail = reword(str(error), _parameters(request), [one for one in request.query_params.values() if "--" in one])
    return JSONResponse({"detail": detail}, status, {"Retry-After": "10"} if isinstance(error, BusyError) else None)


def _parameters(request: Request) -> dict[str, Argument]:
    """The route's own, by the flags that they stand for. Any other flag is advice for the command line."""
    route = request.scope.get("route")
    names = [one.alias for one in get_flat_params(route.dependant)] if isinstance(route, APIRoute) else []
    return {f"--{name.replace('_', '-')}": Argument(name) for name in names}

"""Alertmanager's webhook. An alert is no evidence: it only prompts a refresh, which asks the sources."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct, json

from hearank.store.prompts import prompt
from hearank.web.access import TOKEN_VARIABLE
from hearank.web.bodies import documented, read_body
from hearank.web.context import watcher_of
from hearank.web.schema import problems

router = APIRouter(prefix="/v1", tags=["refresh"], responses=problems(403, 413, 422, 503))
MAX_NOTIFICATION_MIB = 4


class Notification(Struct):
    status: Annotated[Literal["firing", "resolved"], Meta(description="Nothing else of a notification is read.")]


class Receipt(Struct):
    prompted: Annotated[bool, Meta(description="Whether a refresh was asked for.")]


@router.post("/alerts", openapi_extra=documented(Notification, Receipt, {"status": "firing"}))
async def alerts(request: Request) -> Response:
    """Ask `hearank schedule` to refresh now, if an alert is firing. The server must have a token."""
    if not request.app.state.gate.has_token:
        raise HTTPException(403, f"This route needs a token. Set serve.token_file or {TOKEN_VARIABLE}.")
    watcher = watcher_of(request)
    firing = (await read_body(request, Notification, MAX_NOTIFICATION_MIB)).status == "firing"
    if firing:
        await run_in_threadpool(prompt, watcher.store, watcher.settings.refresh)
    return Response(json.encode(Receipt(firing)), media_type="application/json")

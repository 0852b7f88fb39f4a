"""Probes and metrics."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response

from hearank.core import now
from hearank.domain.tasks import TaskStatus
from hearank.publish.metrics import page_metrics, server_metrics, source_metrics, task_metrics
from hearank.web.actions import page_address
from hearank.web.context import Served, answer, watcher_of
from hearank.web.schema import gives

public = APIRouter(tags=["health"])
router = APIRouter(tags=["health"])


@dataclass(frozen=True)
class Health:
    status: Annotated[str, "Always `ok`."] = "ok"


@dataclass(frozen=True)
class Readiness:
    as_of: Annotated[datetime, "The list uses only what happened before this time."]
    stale: Annotated[bool, "Whether the list has expired."]


class MetricsResponse(Response):
    media_type = "text/plain; version=0.0.4"


@public.get("/healthz", responses=gives(Health))
async def healthz() -> Response:
    """The process is alive."""
    return answer(Health())


@public.get("/readyz", responses=gives(Readiness, 503))
async def readyz(request: Request) -> Response:
    """A list is in service. A stale one counts, so that callers can still learn that it is stale."""
    if not (served := Served.to(request)):
        # Anyone may ask this, and the cause may name files or hosts.
        raise HTTPException(503, "No list is in service. The page and /v1/top say why.", {"Retry-After": "60"})
    return answer(Readiness(served.snapshot.risks.as_of, served.stale))


@router.get("/metrics", response_class=MetricsResponse)
async def metrics(request: Request) -> Response:
    """Risk for each host, the open actions, the list's age, the last successes and the model's quality."""
    watcher, actions = watcher_of(request), request.app.state.actions
    snapshot = watcher.snapshot
    changing = server_metrics(snapshot.risks if snapshot else None, now(), load_failing=watcher.load_failing)
    changing += task_metrics(watcher.statuses | {"actions": TaskStatus(None, bool(actions.problem))}) + actions.text
    changing += source_metrics(watcher.down) + page_metrics(page_address(watcher.settings))
    return MetricsResponse(changing + (snapshot.metrics if snapshot else b""))

"""Probes and metrics."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from hearank.core import now
from hearank.domain.tasks import TaskStatus
from hearank.publish.metrics import server_metrics, source_metrics, task_metrics
from hearank.web.context import ServedList, watcher_of
from hearank.web.replies import about, problems
from hearank.web.replies.lists import Readiness

public = APIRouter(tags=["health"])
router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str = about("Always `ok`.")


class MetricsResponse(Response):
    media_type = "text/plain; version=0.0.4"


@public.get("/healthz")
async def healthz() -> Health:
    """The process is alive."""
    return Health(status="ok")


@public.get("/readyz", responses=problems(503))
async def readyz(served: ServedList) -> Readiness:
    """A list is in service. A stale one counts, so that callers can still learn that it is stale."""
    return Readiness(as_of=served.snapshot.risks.as_of, stale=served.stale)


@router.get("/metrics", response_class=MetricsResponse)
async def metrics(request: Request) -> Response:
    """Risk for each host, the open actions, the list's age, the last successes and the model's quality."""
    watcher, actions = watcher_of(request), request.app.state.actions
    snapshot = watcher.snapshot
    changing = server_metrics(snapshot.risks if snapshot else None, now(), load_failing=watcher.load_failing)
    changing += task_metrics(watcher.statuses | {"actions": TaskStatus(None, bool(actions.problem))}) + actions.text
    return MetricsResponse(changing + source_metrics(watcher.down) + (snapshot.metrics if snapshot else b""))

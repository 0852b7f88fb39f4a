"""The work list that the nightly job last made."""

from datetime import datetime

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import json
from pydantic import BaseModel, Field

from hearank.domain.actions import Kind
from hearank.web.context import problems, watcher_of

router = APIRouter(prefix="/v1", tags=["actions"])


class Action(BaseModel):
    id: str = Field(description="The same from day to day. `hearank actions done` takes it.")
    action: Kind
    host: str | None = Field(description="Null for a rack or another group, which `slot` then names.")
    gpu: str | None
    slot: str | None
    serial: str | None
    why: str
    rule: str
    source: str
    evidence_at: datetime
    chance: float | None = Field(description="Of evidence this strong, were nothing wrong.")
    hours: int | None = Field(description="Of a burn-in.")
    failures_avoided: float | None


class WorkList(BaseModel):
    as_of: datetime
    simulated: bool
    notes: list[str]
    actions: list[Action]


@router.get("/actions", response_model=WorkList, responses=problems(503))
def actions(request: Request) -> Response:
    """What to return, replace, inspect, reset and burn in, the gravest first. hearank does none of it."""
    if (work := watcher_of(request).work) is None:
        raise HTTPException(503, "There is no work list yet. `hearank run` makes one.", {"Retry-After": "60"})
    return Response(json.encode(work.document()), media_type="application/json")

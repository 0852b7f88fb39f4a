"""The work list that the nightly job last made."""

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import json

from hearank.web.context import watcher_of
from hearank.web.replies import problems
from hearank.web.replies.fleet import WorkList

router = APIRouter(prefix="/v1", tags=["actions"])


@router.get("/actions", response_model=WorkList, responses=problems(503))
def actions(request: Request) -> Response:
    """What to return, replace, inspect, reset and burn in, the gravest first. hearank does none of it."""
    if (work := watcher_of(request).work) is None:
        raise HTTPException(503, "There is no work list yet. `hearank run` makes one.", {"Retry-After": "60"})
    return Response(json.encode(work.document()), media_type="application/json")

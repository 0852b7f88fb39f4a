"""What the page asks for when its reader does: the results of `/v1/job` and `/v1/compare`, as its sheet shows them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hearank.core import now, parse_time
from hearank.domain.hostlist import expand_hostlist
from hearank.queries.answers import comparison_answer, job_answer
from hearank.queries.compare import compare
from hearank.queries.job import Question, ask_job
from hearank.web.context import watcher_of
from hearank.web.history import ask
from hearank.web.pages import HEADERS
from hearank.web.parameters import MAX_HOSTLIST

router = APIRouter(prefix="/answers", include_in_schema=False)
_Text = Annotated[str, Query(max_length=255)]


@router.get("/job")
def job(
    request: Request, job: _Text = "", hosts: Annotated[str, Query(max_length=MAX_HOSTLIST)] = "", at: _Text = ""
) -> Response:
    question = Question(job or None, expand_hostlist(hosts), parse_time(at) if at else None)
    profile = watcher_of(request).settings.impact.job()
    found = ask(request, ask_job, profile, question, version=f"{request.url.query} {now()}")
    return Response(job_answer(found), headers=HEADERS, media_type="text/html")


@router.get("/compare")
def comparison(
    request: Request,
    field: Annotated[str, Query(alias="compare", max_length=255)],
    start: Annotated[str, Query(alias="from", max_length=255)] = "",
) -> Response:
    found = ask(request, compare, field, parse_time(start) if start else None)
    return Response(comparison_answer(found), headers=HEADERS, media_type="text/html")

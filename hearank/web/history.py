"""The routes that read the store's history. The first request after a change takes as long as the command would."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.responses import JSONResponse

from hearank.advice.comparing.result import Comparison
from hearank.advice.measured import MeasuredImpact
from hearank.core import NotEnoughDataError, now, parse_time
from hearank.core.results import as_records
from hearank.domain.actions import WorkList
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.slowdowns import Slowdown
from hearank.evaluation.kept_lists import Kind
from hearank.evaluation.scorecard import Scorecard
from hearank.history.observation.feeds import Sources
from hearank.queries.actions import list_actions
from hearank.queries.card import CardExplanation
from hearank.queries.compare import compare
from hearank.queries.explain import Explanation, Explanations, explain
from hearank.queries.gpus import CardList, list_cards
from hearank.queries.incidents import Incidents, list_incidents
from hearank.queries.job import Job, Question, ask_job
from hearank.queries.measuring import measure_store
from hearank.queries.scorecard import scorecard
from hearank.queries.slow import list_slowdowns
from hearank.queries.sources import sources_at
from hearank.queries.week import Week, review_week
from hearank.web.context import answer, read_in_subprocess, watcher_of
from hearank.web.parameters import MAX_HOSTLIST, Horizon, Limit, Offset, horizon_of
from hearank.web.schema import gives, problems

router = APIRouter(prefix="/v1", tags=["history"], responses=problems(404, 422, 503))
Host = Annotated[str | None, Query(description="Only those of this host or host list.", max_length=MAX_HOSTLIST)]
_Result = TypeVar("_Result")


@router.get("/gpus", responses=gives(CardList))
def gpus(request: Request, host: Host = None, offset: Offset = 0, limit: Limit = 1000) -> Response:
    """Every card that is known by UUID or serial, riskiest first, as `hearank gpus` gives them."""
    return answer(ask(request, list_cards).page(host, offset, limit))


@router.get("/incidents", responses=gives(Incidents))
def incidents(
    request: Request,
    host: Host = None,
    start: Annotated[datetime | None, Query(alias="from", description="Only those that began then or later.")] = None,
    end: Annotated[datetime | None, Query(alias="to", description="Only those that began before then.")] = None,
    offset: Offset = 0,
    limit: Limit = 1000,
) -> Response:
    """The failures that count, merged into incidents, newest first."""
    span = start and parse_time(start), end and parse_time(end)
    return answer(ask(request, list_incidents).page(host, *span, offset, limit))


@router.get("/slow", responses=gives(list[Slowdown]))
def slow(
    request: Request,
    host: Host = None,
    start: Annotated[datetime | None, Query(alias="from", description="Those that lasted then or later.")] = None,
    end: Annotated[datetime | None, Query(alias="to", description="Those that had been found by then.")] = None,
) -> Response:
    """The cards and links that are degraded now, or were in a range, as `hearank slow` gives them.

    The header `X-Hearank-Unjudged` is `true` if some of that time or some hosts could not be judged.
    """
    found = ask(request, list_slowdowns, start and parse_time(start), end and parse_time(end), host)
    return JSONResponse(as_records(found.spells), headers={"X-Hearank-Unjudged": str(bool(found.diagnostics)).lower()})


@router.get("/compare", name="compare", responses=gives(Comparison))
def comparison(
    request: Request,
    by: Annotated[
        str, Query(description="A field of the hosts, such as `lot` or `driver`.", max_length=255, examples=["lot"])
    ],
    start: Annotated[datetime | None, Query(alias="from", description="Only the time from then on.")] = None,
    end: Annotated[datetime | None, Query(alias="to", description="Only the time before then.")] = None,
    lead_time: Annotated[
        str | None, Query(description="Also advise the spares to stock for this time, such as `6w`.", max_length=100)
    ] = None,
    service_level: Annotated[
        float | None, Query(description="The chance that they last. By default 0.95.", ge=0.5, lt=1)
    ] = None,
) -> Response:
    """Each group's failure rate against the others', as `hearank compare` gives it. 404 if nothing is on record."""
    between = start and parse_time(start), end and parse_time(end)
    return answer(ask(request, compare, by, *between, horizon_of(lead_time), service_level))


@router.get("/explain/{name:path}", name="explain", responses=gives(Explanation | Explanations | CardExplanation))
def explanation(
    request: Request,
    name: Annotated[
        str,
        Path(
            description="A host, a host list, or a card's UUID or serial.", max_length=MAX_HOSTLIST, examples=["gpu-07"]
        ),
    ],
    horizon: Horizon = None,
) -> Response:
    """Why a host ranks where it does, or where a card has been, as `hearank explain` gives it."""
    return answer(ask(request, explain, name, None, horizon_of(horizon)))


@router.get("/job", responses=gives(Job))
def job(
    request: Request,
    name: Annotated[
        str | None, Query(alias="id", description="The job's id.", max_length=255, examples=["4211"])
    ] = None,
    hosts: Annotated[str | None, Query(description="Or else its host list.", max_length=MAX_HOSTLIST)] = None,
    at: Annotated[datetime | None, Query(description="When the job on those hosts died, or which attempt.")] = None,
    candidates: Annotated[str | None, Query(description="A host list of spares.", max_length=MAX_HOSTLIST)] = None,
    horizon: Annotated[str | None, Query(description="How much longer it will run, such as `6h`.")] = None,
    profile: Annotated[str | None, Query(description="The job under `[impact.jobs]`, if not the first.")] = None,
) -> Response:
    """Which host killed a job, or which to swap out of one that runs, as `hearank job` gives it.

    No answer is kept, and with `[sacct]` set up the server asks Slurm.
    """
    theirs, offered = (None if text is None else expand_hostlist(text) for text in (hosts, candidates))
    question = Question(name, theirs, at and parse_time(at), None, horizon_of(horizon), offered)
    # The scheduler's answer changes though the store does not, so no reply is kept.
    asked = watcher_of(request).settings.impact.job(profile), question
    return answer(ask(request, ask_job, *asked, version=f"{request.url.query} {now()}"))


@router.get("/actions", responses=gives(WorkList))
def actions(request: Request) -> Response:
    """What to RMA, replace, inspect, reboot, reset and burn in, as `hearank actions` says. hearank does none of it."""
    return answer(ask(request, list_actions))


@router.get("/sources", responses=gives(Sources))
def sources(request: Request) -> Response:
    """How far each source was read, and whether it still has anything to give. No source is asked."""
    return answer(ask(request, sources_at))


@router.get("/scorecard", name="scorecard", responses=gives(Scorecard))
def judged_lists(
    request: Request,
    days: Annotated[int | None, Query(ge=1, le=36_500, description="Judge this many days of lists.")] = None,
    lists: Annotated[Kind, Query(description="`auto` is the published ones, if there are any.")] = "auto",
) -> Response:
    """How past lists did against the baselines, as `hearank scorecard` gives it. 404 until one can be judged."""
    return answer(ask(request, scorecard, None, days, lists))


@router.get("/impact/jobs", responses=gives(MeasuredImpact))
def measured_impact(
    request: Request,
    start: Annotated[
        datetime | None, Query(alias="from", description="Only attempts that began then or later.")
    ] = None,
    end: Annotated[datetime | None, Query(alias="to", description="Only those that ended before then.")] = None,
) -> Response:
    """What failures cost the site's own jobs, as `hearank impact jobs` gives it. 404 if there are none."""
    job = watcher_of(request).settings.impact.job()
    return answer(ask(request, measure_store, job, start and parse_time(start), end and parse_time(end)))


@router.get("/week", responses=gives(Week))
def week(
    request: Request,
    end: Annotated[datetime | None, Query(alias="to", description="When the week ends, if not now.")] = None,
) -> Response:
    """The week in review, as `hearank report --week` gives it. Its `text` is the Markdown."""
    return answer(ask(request, review_week, end and parse_time(end)))


def ask(request: Request, query: Callable[..., _Result], *options: Any, version: str | None = None) -> _Result:
    try:
        return read_in_subprocess(request, query, *options, version=version)
    except NotEnoughDataError as error:
        raise HTTPException(404, str(error)) from None

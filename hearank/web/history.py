"""The routes that read the store's history. The first request after a change takes as long as the command would."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import json

from hearank.core import NotEnoughDataError, parse_time
from hearank.evaluation.kept_lists import Kind
from hearank.history.names.matching import match_listed
from hearank.web import gathering
from hearank.web.context import Limit, Offset, read_in_subprocess, watcher_of
from hearank.web.replies import fleet, problems, record

router = APIRouter(prefix="/v1", tags=["history"], responses=problems(404, 422, 503))
Host = Annotated[str | None, Query(description="Only this host's, by its name or an alias.", max_length=255)]


@router.get("/gpus", response_model=fleet.Cards)
def gpus(request: Request, host: Host = None, offset: Offset = 0, limit: Limit = 1000) -> Response:
    """Every card that is known by UUID or serial, riskiest first, as `hearank gpus` gives them."""
    return _reply(_part_of(request, _read(request, gathering.cards), "gpus", host, offset, limit))


@router.get("/incidents", response_model=fleet.Incidents)
def incidents(request: Request, host: Host = None, offset: Offset = 0, limit: Limit = 1000) -> Response:
    """The failures that count, merged into incidents, newest first."""
    return _reply(_part_of(request, _read(request, gathering.incidents), "incidents", host, offset, limit))


@router.get("/sources", response_model=fleet.Sources)
def sources(request: Request) -> Response:
    """How far each source was read, and whether it still has anything to give. No source is asked."""
    return _reply(_read(request, gathering.sources))


@router.get("/scorecard", response_model=record.Scorecard)
def scorecard(
    request: Request,
    days: Annotated[int | None, Query(ge=1, le=36_500, description="Judge this many days of lists.")] = None,
    lists: Annotated[Kind, Query(description="`auto` is the published ones, if there are any.")] = "auto",
) -> Response:
    """How past lists did against the baselines, as `hearank scorecard` gives it. 404 until one can be judged."""
    return _reply(_read(request, gathering.scorecard, days, lists))


@router.get("/impact/jobs", response_model=record.MeasuredImpact)
def measured_impact(
    request: Request,
    start: Annotated[
        datetime | None, Query(alias="from", description="Only attempts that began then or later.")
    ] = None,
    end: Annotated[datetime | None, Query(alias="to", description="Only those that ended before then.")] = None,
) -> Response:
    """What failures cost the site's own jobs, as `hearank impact jobs` gives it. 404 if there are none."""
    start, end = start and parse_time(start), end and parse_time(end)
    if start and end and start >= end:
        raise HTTPException(422, "`from` must be before `to`.")
    return _reply(_read(request, gathering.measured, start, end))


def _read(request: Request, work: Callable[..., dict[str, Any]], *options: Any) -> dict[str, Any]:
    try:
        return read_in_subprocess(request, work, *options)
    except NotEnoughDataError as error:
        raise HTTPException(404, str(error)) from None


def _part_of(
    request: Request, document: dict[str, Any], key: str, host: str | None, offset: int, limit: int | None
) -> dict[str, Any]:
    """The document with some rows of its frame."""
    rows: pl.DataFrame = document[key]
    if host is not None:
        watcher = watcher_of(request)
        listed = [watcher.snapshot.risks.hosts] if watcher.snapshot else []
        known = pl.concat([*listed, rows.select("host").drop_nulls().unique()], how="diagonal")
        if (name := match_listed([host], known, watcher.settings.fleet.aliases).get(host)) is None:
            raise HTTPException(404, f"No host is called {host!r}.")
        rows = rows.filter(host=name)
    return document | {"total": rows.height, key: rows.slice(offset, limit).to_dicts()}


def _reply(document: dict[str, Any]) -> Response:
    return Response(json.encode(document, enc_hook=float), media_type="application/json")

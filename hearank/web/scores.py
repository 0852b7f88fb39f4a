"""The versioned API: the list, one host, and placement."""

from datetime import datetime
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct, json
from pydantic import BaseModel, Field

from hearank.advice.documents import as_document
from hearank.advice.placement import place_job
from hearank.core import parse_duration
from hearank.domain.pools import select_pool
from hearank.domain.risk_list import Check, RiskList, host_records, share_of
from hearank.history.names import match_listed
from hearank.web.bodies import documented, read_body
from hearank.web.context import Served, ServedList, problems, watcher_of

router = APIRouter(prefix="/v1", tags=["scores"], responses=problems(422, 503))
MAX_PLACEMENT_MIB = 8
_UNCHANGED: dict[int | str, dict[str, Any]] = {304: {"description": "The caller's ETag is still current."}}
Pool = Annotated[str | None, Query(description="Only the hosts of this pool from `fleet.pools`.", max_length=255)]
Horizon = Annotated[
    str | None, Query(description="Go by the chance of a failure within this time, such as `6h`.", max_length=100)
]


class Host(BaseModel):
    host: str
    rank: int | None = Field(description="1 is the riskiest in the fleet. Null for a host that is down.")
    probability: float | None = Field(description="Of a failure within the horizon. Null for a host that is down.")
    reason: str | None
    gpus: int | None
    incidents: int | None
    last_failure: datetime | None
    down_since: datetime | None
    unobserved_since: datetime | None
    unobserved_source: str | None = Field(description="The source that last observed a host that is unobserved.")
    probation_until: datetime | None = Field(
        description="Set for a host that is back from a failure, and not yet safe."
    )
    metadata: dict[str, str]


class ListHeader(BaseModel):
    as_of: datetime
    expires: datetime
    stale: bool
    model: str
    horizon_days: float
    simulated: bool
    notes: list[str]
    check: Check = Field(description="`held` if the list is doubtful, and schedulers should not act on it.")
    warning: str | None
    quality: dict[str, float | None]


class Hosts(ListHeader):
    total: int = Field(description="How many hosts there are to choose from.")
    hosts: list[Host]


class Override(BaseModel):
    tier: str | None = Field(description="Null for an exemption.")
    reason: str
    author: str
    expires: datetime


class OneHost(ListHeader, Host):
    override: Override | None


class PlacementRequest(Struct, forbid_unknown_fields=True):
    gpus: Annotated[int, Meta(ge=1, le=100_000_000)]
    candidates: list[Annotated[str, Meta(max_length=255)]] | None = None
    pool: Annotated[str, Meta(max_length=255)] | None = None
    max_racks: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    horizon: Annotated[str, Meta(max_length=100)] | None = None


class Placement(Struct):
    """The reply also has the job's outlook beside that of a random placement, as `hearank place` gives them."""

    as_of: datetime
    stale: bool
    hosts: list[str]
    notes: list[str]


@router.get("/top", response_model=Hosts, responses=_UNCHANGED)
def top(
    served: ServedList, percent: Annotated[float, Query(gt=0, le=100)] = 5, pool: Pool = None, horizon: Horizon = None
) -> Response:
    """The riskiest hosts, riskiest first. Their number is rounded up."""
    risks = _over(served, horizon)
    ranked = _pool(served, risks.ranked, pool)
    return _hosts_reply(served, risks, ranked.head(share_of(ranked.height, percent)), ranked.height)


@router.get("/scores", response_model=Hosts, responses=_UNCHANGED)
def scores(
    served: ServedList,
    pool: Pool = None,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    horizon: Horizon = None,
) -> Response:
    """Every host in service, riskiest first, with those that are down last."""
    risks = _over(served, horizon)
    hosts = _pool(served, risks.hosts, pool)
    return _hosts_reply(served, risks, hosts.slice(offset, limit), hosts.height)


@router.get("/hosts/{host:path}", response_model=OneHost, responses=_UNCHANGED | problems(404))
def one_host(served: ServedList, host: str, horizon: Horizon = None) -> Response:
    """One host, by its name or an alias."""
    risks, aliases = _over(served, horizon), watcher_of(served.request).settings.fleet.aliases
    name = match_listed([host], risks.hosts, aliases).get(host)
    if name is None:
        raise HTTPException(404, f"The list has no host {host[:255]!r}, so its risk is unknown.", served.headers())
    (record,) = host_records(risks.hosts.filter(pl.col("host") == name))
    return served.reply(lambda: _document(served, risks, record | {"override": served.snapshot.overrides.get(name)}))


@router.post("/placement", responses=problems(413), openapi_extra=documented(PlacementRequest, Placement))
async def placement(served: ServedList, request: Request) -> Response:
    """The safest available hosts for a job, and what choosing them saves. Nothing is reserved."""
    job = await read_body(request, PlacementRequest, MAX_PLACEMENT_MIB)
    risks, settings = await run_in_threadpool(_over, served, job.horizon), watcher_of(request).settings
    placed = await run_in_threadpool(
        place_job, risks, settings, job.gpus, candidates=job.candidates, pool=job.pool, max_racks=job.max_racks
    )
    return served.reply(lambda: json.encode(as_document(placed) | {"stale": served.stale}))


def _over(served: Served, horizon: str | None) -> RiskList:
    return served.snapshot.risks.over(None if horizon is None else parse_duration(horizon))


def _pool(served: Served, hosts: pl.DataFrame, pool: str | None) -> pl.DataFrame:
    return hosts if pool is None else select_pool(hosts, watcher_of(served.request).settings.fleet.pools, pool)


def _hosts_reply(served: Served, risks: RiskList, hosts: pl.DataFrame, total: int) -> Response:
    return served.reply(lambda: _document(served, risks, {"total": total, "hosts": host_records(hosts)}))


def _document(served: Served, risks: RiskList, fields: dict[str, Any]) -> bytes:
    return json.encode(risks.header() | {"stale": served.stale} | fields)

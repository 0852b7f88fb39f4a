"""The versioned API: the list, one host, and placement."""

from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct, json, structs

from hearank.advice.documents import as_document
from hearank.advice.domains import rank_domains
from hearank.advice.placement import place_job
from hearank.core import parse_duration
from hearank.domain.pools import select_pool
from hearank.domain.risk_list import RiskList, host_records, share_of
from hearank.domain.topology import domains_at
from hearank.history.names.matching import match_listed
from hearank.web.bodies import documented, read_body
from hearank.web.context import Limit, Offset, Served, ServedList, watcher_of
from hearank.web.replies import UNCHANGED, problems
from hearank.web.replies.lists import Domains, Hosts, OneHost
from hearank.web.replies.placement import Placement

router = APIRouter(prefix="/v1", tags=["scores"], responses=problems(422, 503))
MAX_PLACEMENT_MIB = 8
_Name = Annotated[str, Meta(max_length=255)]
_Duration = Annotated[str, Meta(max_length=100)]
_Count = Annotated[int, Meta(ge=1, le=1_000_000)]
_Groups = Annotated[int, Meta(ge=3, le=5000)]
Pool = Annotated[str | None, Query(description="Only the hosts of this pool from `fleet.pools`.", max_length=255)]
Horizon = Annotated[
    str | None, Query(description="Go by the chance of a failure within this time, such as `6h`.", max_length=100)
]


class PlacementRequest(Struct, forbid_unknown_fields=True):
    gpus: Annotated[int, Meta(ge=1, le=100_000_000, description="The job's size. It gets whole hosts.")]
    candidates: Annotated[list[_Name] | None, Meta(description="Choose among these hosts.")] = None
    pool: Annotated[_Name | None, Meta(description="Choose within this pool from `fleet.pools`.")] = None
    max_racks: Annotated[_Count | None, Meta(description="Keep within this many racks, wherever they are.")] = None
    horizon: Annotated[_Duration | None, Meta(description="Go by the risk over this time, such as `6h`.")] = None
    anywhere: Annotated[bool, Meta(description="Ignore the topology.")] = False
    extra_domains: Annotated[int, Meta(ge=0, le=1_000_000, description="Allow this many over the fewest.")] = 0
    groups: Annotated[_Groups | None, Meta(description="Also deal the hosts into this many groups for SPARe.")] = None
    redundancy: Annotated[int, Meta(ge=2, le=64, description="How many of those groups hold each shard.")] = 2


@router.get("/top", response_model=Hosts, responses=UNCHANGED)
def top(
    served: ServedList,
    percent: Annotated[float, Query(gt=0, le=100, description="The share of the hosts.")] = 5,
    pool: Pool = None,
    horizon: Horizon = None,
) -> Response:
    """The riskiest hosts, riskiest first. Their number is rounded up."""
    risks = _over(served, horizon)
    ranked = _pool(served, risks.ranked, pool)
    return _hosts_reply(served, risks, ranked.head(share_of(ranked.height, percent)), ranked.height)


@router.get("/scores", response_model=Hosts, responses=UNCHANGED)
def scores(
    served: ServedList,
    pool: Pool = None,
    offset: Offset = 0,
    limit: Limit = None,
    horizon: Horizon = None,
) -> Response:
    """Every host in service, riskiest first, with those that are down last."""
    risks = _over(served, horizon)
    hosts = _pool(served, risks.hosts, pool)
    return _hosts_reply(served, risks, hosts.slice(offset, limit), hosts.height)


@router.get("/hosts/{host:path}", response_model=OneHost, responses=UNCHANGED | problems(404))
def one_host(
    served: ServedList, host: Annotated[str, Path(description="In any letter case.")], horizon: Horizon = None
) -> Response:
    """One host, by its name or an alias."""
    risks, aliases = _over(served, horizon), watcher_of(served.request).settings.fleet.aliases
    name = match_listed([host], risks.hosts, aliases).get(host)
    if name is None:
        raise HTTPException(404, f"The list has no host {host[:255]!r}, so its risk is unknown.", served.headers())
    (record,) = host_records(risks.hosts.filter(pl.col("host") == name))
    return served.reply(lambda: _document(served, risks, record | {"override": served.snapshot.overrides.get(name)}))


@router.get("/domains", response_model=Domains, responses=UNCHANGED)
def domains(
    served: ServedList,
    by: Annotated[str, Query(description="A level of the topology, or any metadata field.", max_length=255)],
    horizon: Horizon = None,
) -> Response:
    """Racks, switches or NVLink domains, by the chance that a job filling one is stopped."""
    risks = _over(served, horizon)
    names = domains_at(risks.hosts, risks.topology, by)
    ranked = rank_domains(risks.hosts.with_columns(domain=names))
    fields = {"level": names.name, "total": ranked.height, "domains": ranked.to_dicts()}
    return served.reply(lambda: _document(served, risks, fields))


@router.post(
    "/placement", response_model=Placement, responses=problems(413), openapi_extra=documented(PlacementRequest)
)
async def placement(served: ServedList, request: Request) -> Response:
    """The safest available hosts for a job, within the fewest domains, and what they save. Nothing is reserved."""
    job = await read_body(request, PlacementRequest, MAX_PLACEMENT_MIB)
    risks, settings = await run_in_threadpool(_over, served, job.horizon), watcher_of(request).settings
    wishes = {name: value for name, value in structs.asdict(job).items() if name != "horizon"}
    placed = await run_in_threadpool(place_job, risks, settings, overrides=served.snapshot.overrides, **wishes)
    return served.reply(lambda: json.encode(as_document(placed) | {"stale": served.stale}))


def _over(served: Served, horizon: str | None) -> RiskList:
    return served.snapshot.risks.over(None if horizon is None else parse_duration(horizon))


def _pool(served: Served, hosts: pl.DataFrame, pool: str | None) -> pl.DataFrame:
    return hosts if pool is None else select_pool(hosts, watcher_of(served.request).settings.fleet.pools, pool)


def _hosts_reply(served: Served, risks: RiskList, hosts: pl.DataFrame, total: int) -> Response:
    return served.reply(lambda: _document(served, risks, {"total": total, "hosts": host_records(hosts)}))


def _document(served: Served, risks: RiskList, fields: dict[str, Any]) -> bytes:
    return json.encode(risks.header() | {"stale": served.stale} | fields)

"""The versioned API: the list, one host, and placement."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct, structs

from hearank.core import parse_time
from hearank.domain.changes import Selection
from hearank.domain.hostlist import expand_hostlist, is_hostlist
from hearank.domain.pools import parse_selector
from hearank.domain.risk_list import RiskList
from hearank.queries.changes import TopChanges, top_changes
from hearank.queries.domains import Domains, riskiest_domains
from hearank.queries.host import OneHost, one_host
from hearank.queries.impact import mean_repair
from hearank.queries.lists import list_at
from hearank.queries.placing import Placed, place_on
from hearank.queries.top import Hosts, Top, all_hosts, riskiest_hosts, select
from hearank.web.bodies import documented, read_body
from hearank.web.context import Served, ServedList, answer, read_in_subprocess, watcher_of
from hearank.web.parameters import Count, Horizon, Limit, Offset, Percent, Pool, Where, horizon_of
from hearank.web.schema import UNCHANGED, gives, problems

router = APIRouter(prefix="/v1", tags=["scores"], responses=problems(422, 503))
MAX_PLACEMENT_MIB = 8
_Name = Annotated[str, Meta(max_length=255)]
_Where = Annotated[dict[_Name, _Name | list[_Name]], Meta(max_length=64)]
_Duration = Annotated[str, Meta(max_length=100)]
_Count = Annotated[int, Meta(ge=1, le=1_000_000)]
_Groups = Annotated[int, Meta(ge=3, le=5000)]


class PlacementRequest(Struct, forbid_unknown_fields=True):
    gpus: Annotated[int, Meta(ge=1, le=100_000_000, description="The job's size. It gets whole hosts.")]
    candidates: Annotated[list[_Name] | str | None, Meta(description="Choose among these, or a host list.")] = None
    pool: Annotated[_Name | None, Meta(description="Choose within this pool from `fleet.pools`.")] = None
    where: Annotated[_Where | None, Meta(description="Only hosts whose fields have these values.")] = None
    mixed: Annotated[bool, Meta(description="Allow hosts of several GPU models or sizes.")] = False
    profile: Annotated[_Name | None, Meta(description="The job under `[impact.jobs]`, if not the first.")] = None
    max_racks: Annotated[_Count | None, Meta(description="Keep within this many racks, wherever they are.")] = None
    horizon: Annotated[_Duration | None, Meta(description="Go by the risk over this time, such as `6h`.")] = None
    anywhere: Annotated[bool, Meta(description="Ignore the topology.")] = False
    extra_domains: Annotated[int, Meta(ge=0, le=1_000_000, description="Allow this many over the fewest.")] = 0
    groups: Annotated[_Groups | None, Meta(description="Also deal the hosts into this many groups for SPARe.")] = None
    redundancy: Annotated[int, Meta(ge=2, le=64, description="How many of those groups hold each shard.")] = 2


@router.get("/top", responses=gives(Top) | UNCHANGED)
def top(
    served: ServedList,
    percent: Percent = 5,
    count: Count = None,
    where: Where = (),
    pool: Pool = None,
    horizon: Horizon = None,
) -> Response:
    """The riskiest hosts, riskiest first, as `hearank top` gives them."""
    risks = _over(served, horizon)
    return served.answer(riskiest_hosts(risks, _select(served, risks, percent, count, where, pool), served.at))


@router.get("/scores", responses=gives(Hosts) | UNCHANGED)
def scores(
    served: ServedList,
    where: Where = (),
    pool: Pool = None,
    offset: Offset = 0,
    limit: Limit = None,
    horizon: Horizon = None,
) -> Response:
    """Every host in service, riskiest first, with those that are down last. Their probability is null."""
    risks = _over(served, horizon)
    return served.answer(all_hosts(risks, _select(served, risks, 100, None, where, pool), served.at, offset, limit))


@router.get("/hosts/{host:path}", responses=gives(OneHost | Hosts, 404) | UNCHANGED)
def host(
    served: ServedList,
    host: Annotated[str, Path(description="In any letter case.", examples=["gpu-07"])],
    horizon: Horizon = None,
) -> Response:
    """One host, by its name or an alias. A host list is answered as by `/v1/scores`.

    404 means that its risk is unknown.
    """
    risks, aliases = _over(served, horizon), watcher_of(served.request).settings.fleet.aliases
    if found := one_host(risks, host, aliases, served.snapshot.overrides, served.at):
        return served.answer(found)
    if is_hostlist(host):
        return served.answer(all_hosts(risks, _select(served, risks, 100, None, [f"host={host}"], None), served.at))
    raise HTTPException(404, f"The list has no host {host[:255]!r}, so its risk is unknown.", served.headers())


@router.get("/domains", responses=gives(Domains) | UNCHANGED)
def domains(
    served: ServedList,
    by: Annotated[
        str, Query(description="A level of the topology, or any metadata field.", max_length=255, examples=["rack"])
    ],
    where: Where = (),
    pool: Pool = None,
    horizon: Horizon = None,
) -> Response:
    """Racks, switches or NVLink domains, by the chance that a job filling one is stopped. Lots and the like, by their
    hosts' mean."""
    risks, rack_field = _over(served, horizon), watcher_of(served.request).settings.impact.rack_field
    selection = _select(served, risks, 100, None, where, pool)
    return served.answer(riskiest_domains(risks, by, selection, rack_field, served.at))


@router.get("/changes", responses=gives(TopChanges, 404))
def changes(
    served: ServedList,
    since: Annotated[datetime | None, Query(description="Since the list of this time, and not the last day's.")] = None,
    percent: Percent = 5,
    count: Count = None,
    where: Where = (),
    pool: Pool = None,
    horizon: Horizon = None,
) -> Response:
    """The top of the newest daily list, and who has entered and left it, as `hearank top --changes` gives them."""
    watcher, over = watcher_of(served.request), horizon_of(horizon)
    risks = list_at(watcher.store, watcher.settings, horizon=over, daily=True)
    selection = _select(served, risks, percent, count, where, pool)
    in_service, since = _over(served, horizon), since and parse_time(since)
    return answer(top_changes(watcher.store, risks, in_service, selection, served.at, since, over))


@router.post(
    "/placement", responses=gives(Placed, 413), openapi_extra=documented(PlacementRequest, example={"gpus": 16})
)
async def placement(served: ServedList, request: Request) -> Response:
    """The safest available hosts for a job, within the fewest domains, and what they save. Nothing is reserved."""
    asked = await read_body(request, PlacementRequest, MAX_PLACEMENT_MIB)
    return served.answer(await run_in_threadpool(_place, served, **structs.asdict(asked)))


def _place(served: Served, horizon: str | None, profile: str | None, pool: str | None, **wishes: Any) -> Placed:
    settings, overrides = watcher_of(served.request).settings, served.snapshot.overrides
    job = settings.impact.job(profile)
    job = job if pool is None else job.with_values(pool=pool)
    repair = read_in_subprocess(served.request, mean_repair) if job.wait_for_repair else 0
    if isinstance(wishes["candidates"], str):
        wishes["candidates"] = expand_hostlist(wishes["candidates"])
    risks = _over(served, horizon)
    return place_on(risks, settings, job, overrides=overrides, repair_seconds=repair, at=served.at, **wishes)


def _over(served: Served, horizon: str | None) -> RiskList:
    return served.snapshot.risks.over(horizon_of(horizon))


def _select(
    served: Served, risks: RiskList, percent: float, count: int | None, where: Sequence[str], pool: str | None
) -> Selection:
    return select(risks, percent, count, parse_selector(where), pool, watcher_of(served.request).settings)

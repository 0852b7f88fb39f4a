"""What placing a job by the list saves: on the safest hosts, or anywhere but at the top."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from hearank.advice.documents import INLINE
from hearank.advice.outlook import Outlook, job_size, outlook, recovery_in, recovery_of
from hearank.advice.reliability import IS_AVAILABLE, named_hosts, rated_hosts
from hearank.core import InputError, NotEnoughDataError, count_of, format_time, some_of
from hearank.domain.pools import field_column
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.impact import Recovery, random_rate, safest_hosts, safest_hosts_in_racks
from hearank.settings import Settings

CAVEAT = (
    "The risky hosts still run someone's work: placement moves failures to the jobs that they cost least, "
    "and prevents none. A job that fills the fleet saves nothing."
)
_ON_PROBATION = pl.col("probation_until").is_not_null()
_LEFT_OUT = {
    "unknown": "not in the list or the pool",
    "down": "down",
    "unobserved": "not reporting",
    "no_rack": "with no rack",
}


@dataclass(frozen=True)
class Placement:
    as_of: str
    model: str
    simulated: bool
    gpus: int
    hosts: list[str]
    racks: list[str] | None  # None unless their number is limited
    available_hosts: int
    left_out: dict[str, list[str]]  # by the reasons of `_LEFT_OUT`
    safest: Outlook = field(metadata=INLINE)
    random: Outlook
    monthly_saving: float
    currency: str
    notes: list[str]
    horizon_days: float
    # Of a failure of one of the job's hosts within the horizon.
    chance_of_stop: float
    random_chance_of_stop: float


@dataclass(frozen=True)
class ProfileImpact:
    """A random placement against one that avoids the top of the list. If there are no figures, `note` says why."""

    profile: str
    gpus: int | None
    avoid_percent: float
    currency: str
    avoided_hosts: int | None = None
    anywhere: Outlook | None = None
    avoiding_top: Outlook | None = None
    monthly_saving: float | None = None
    note: str | None = None


def place_job(
    risks: RiskList,
    settings: Settings,
    gpus: int,
    *,
    candidates: Sequence[str] | None = None,
    pool: str | None = None,
    max_racks: int | None = None,
    recovery: Recovery | None = None,
) -> Placement:
    """Choose whole hosts for `gpus` GPUs. `recovery` defaults to that of the first job profile."""
    offered, unknown = rated_hosts(risks, settings, pool), list[str]()
    if candidates is not None:
        offered, unknown = named_hosts(offered, candidates, settings)
    hosts = offered.filter(IS_AVAILABLE)
    rack = pl.col(field_column(hosts, settings.impact.rack_field)) if max_racks is not None else None
    left_out = {
        "unknown": unknown,
        "down": _names(offered, pl.col("probability").is_null()),
        "unobserved": _names(offered, pl.col("probability").is_not_null() & pl.col("unobserved_since").is_not_null()),
        "no_rack": [] if rack is None else _names(hosts, rack.is_null()),
    }
    reasons = ", ".join(f"{len(names):,} {_LEFT_OUT[reason]}" for reason, names in left_out.items() if names)
    notes = [f"Hosts left out: {reasons}."] if reasons else []
    try:
        chosen = _choose(hosts, gpus, rack, max_racks)
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from None
    if chosen.height == hosts.height:
        notes.append(f"The job takes all {count_of(hosts.height, 'available host')}, so there was no choice to make.")
    if untrusted := _names(chosen, _ON_PROBATION):
        notes.append(f"There were too few others, so the job has hosts on probation: {some_of(untrusted)}.")

    recovery, price = recovery or recovery_of(settings.impact.job()), settings.impact.gpu_hour_price
    safest = outlook(float(chosen["rate"].sum()), gpus, recovery, price)
    random = _outlook_at_random(hosts, gpus, recovery, price)
    chances = (-math.expm1(-risks.horizon_days * 24 / way.mttf_hours) for way in (safest, random))
    return Placement(
        as_of=format_time(risks.as_of),
        model=risks.model,
        simulated=risks.simulated,
        gpus=gpus,
        hosts=chosen["host"].to_list(),
        racks=None if rack is None else chosen.select(rack.unique().sort()).to_series().to_list(),
        available_hosts=hosts.height,
        left_out=left_out,
        safest=safest,
        random=random,
        # Rounded, since the same rates added in another order differ in their last digits.
        monthly_saving=round(random.monthly_lost_money - safest.monthly_lost_money, 2) + 0.0,
        currency=settings.impact.currency,
        notes=[*risks.notes, *notes, CAVEAT],
        horizon_days=risks.horizon_days,
        chance_of_stop=next(chances),
        random_chance_of_stop=next(chances),
    )


def list_impact(risks: RiskList, history: History, settings: Settings) -> list[ProfileImpact]:
    return [_profile_impact(name, risks, history, settings) for name in settings.impact.jobs]


def _profile_impact(name: str, risks: RiskList, history: History, settings: Settings) -> ProfileImpact:
    job, price = settings.impact.jobs[name], settings.impact.gpu_hour_price
    entry = ProfileImpact(name, job.gpus, settings.impact.avoid_percent, settings.impact.currency)
    in_top = pl.col("rank") <= risks.top(entry.avoid_percent).height
    try:
        recovery = recovery_in(history, settings, job)
        hosts = rated_hosts(risks, settings, job.pool).filter(IS_AVAILABLE)
        gpus = job_size(job, hosts["gpus"])
        # A job too large to avoid the whole top takes the safest of it.
        others = hosts.filter(~in_top | (pl.col("gpus").cum_sum() - pl.col("gpus") < gpus))
        anywhere, avoiding = (_outlook_at_random(choice, gpus, recovery, price) for choice in (hosts, others))
    except (InputError, NotEnoughDataError) as error:
        return replace(entry, note=str(error))
    crowded = not others.filter(in_top).is_empty()
    return replace(
        entry,
        gpus=gpus,
        avoided_hosts=hosts.height - others.height,
        anywhere=anywhere,
        avoiding_top=avoiding,
        monthly_saving=anywhere.monthly_lost_money - avoiding.monthly_lost_money,
        note="The job is too large to avoid every host at the top of the list." if crowded else None,
    )


def _outlook_at_random(hosts: pl.DataFrame, gpus: int, recovery: Recovery, price: float) -> Outlook:
    return outlook(random_rate(hosts["rate"].to_numpy(), hosts["gpus"].to_numpy(), gpus), gpus, recovery, price)


def _choose(hosts: pl.DataFrame, gpus: int, rack: pl.Expr | None, max_racks: int | None) -> pl.DataFrame:
    """A host on probation costs more than all others together, so it is taken only where they do not suffice."""
    hosts = hosts if rack is None else hosts.filter(rack.is_not_null())
    costs = hosts.select(pl.col("rate") + _ON_PROBATION * (pl.sum("rate") * pl.col("gpus"))).to_series().to_numpy()
    if rack is None or max_racks is None:
        return hosts[safest_hosts(costs, hosts["gpus"].to_numpy(), gpus)]
    racks = hosts.select(rack.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()
    return hosts[safest_hosts_in_racks(costs, hosts["gpus"].to_numpy(), racks, gpus, max_racks)]


def _names(hosts: pl.DataFrame, condition: pl.Expr) -> list[str]:
    return hosts.filter(condition)["host"].sort().to_list()

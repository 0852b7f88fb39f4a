"""The safest available hosts for a job, and what choosing them saves."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from hearank.advice.outlook import outlook, recovery_of
from hearank.advice.reliability import IS_AVAILABLE, named_hosts, rated_hosts
from hearank.core.errors import InputError
from hearank.core.text import count_of
from hearank.core.times import format_time
from hearank.domain.pools import field_column
from hearank.domain.risk_list import RiskList
from hearank.impact import Recovery, random_rate, safest_hosts, safest_hosts_in_racks
from hearank.settings import Settings

CAVEAT = (
    "The risky hosts still run someone's work: placement moves failures to the jobs that they cost least, "
    "and prevents none. A job that fills the fleet saves nothing."
)
_LEFT_OUT = {
    "unknown": "not in the list or the pool",
    "down": "down",
    "unobserved": "not reporting",
    "no_rack": "with no rack",
}


def place_job(
    risks: RiskList,
    settings: Settings,
    gpus: int,
    *,
    candidates: Sequence[str] | None = None,
    pool: str | None = None,
    max_racks: int | None = None,
    recovery: Recovery | None = None,
) -> dict[str, Any]:
    """Choose whole hosts for `gpus` GPUs, ready for JSON. Raises `InputError` if the job does not fit.

    `recovery` defaults to that of the first job profile.
    """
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

    recovery, price = recovery or recovery_of(settings.impact.job()), settings.impact.gpu_hour_price
    placed = outlook(float(chosen["rate"].sum()), gpus, recovery, price)
    random = outlook(random_rate(hosts["rate"].to_numpy(), hosts["gpus"].to_numpy(), gpus), gpus, recovery, price)
    return {
        "as_of": format_time(risks.as_of),
        "model": risks.model,
        "simulated": risks.simulated,
        "gpus": gpus,
        "hosts": chosen["host"].to_list(),
        "racks": None if rack is None else chosen.select(rack.unique().sort()).to_series().to_list(),
        "available_hosts": hosts.height,
        "left_out": left_out,
        **placed,
        "random": random,
        # Rounded, since the same rates added in another order differ in their last digits.
        "monthly_saving": round(random["monthly_lost_money"] - placed["monthly_lost_money"], 2) + 0.0,
        "currency": settings.impact.currency,
        "notes": [*risks.notes, *notes, CAVEAT],
    }


def _choose(hosts: pl.DataFrame, gpus: int, rack: pl.Expr | None, max_racks: int | None) -> pl.DataFrame:
    if rack is None or max_racks is None:
        return hosts[safest_hosts(hosts["rate"].to_numpy(), hosts["gpus"].to_numpy(), gpus)]
    hosts = hosts.filter(rack.is_not_null())
    racks = hosts.select(rack.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()
    return hosts[safest_hosts_in_racks(hosts["rate"].to_numpy(), hosts["gpus"].to_numpy(), racks, gpus, max_racks)]


def _names(hosts: pl.DataFrame, condition: pl.Expr) -> list[str]:
    return hosts.filter(condition)["host"].sort().to_list()

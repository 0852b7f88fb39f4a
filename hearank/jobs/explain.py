"""Why one host stands where it does."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from hearank.core import DAY, InputError
from hearank.domain.risk_list import RiskList, host_records
from hearank.features.index import Index
from hearank.history.merging import merge_incidents
from hearank.history.names import all_aliases, find_host, match_names
from hearank.jobs.runs import fleet_at
from hearank.modelling.listing import host_reasons
from hearank.modelling.model import Model
from hearank.settings import Settings
from hearank.store import Store, current, lists, models

_TREND_DAYS = (28, 14, 7, 1, 0)
_OF_THE_LIST = "as_of", "expires", "model", "simulated", "horizon_days", "notes"
_OF_THE_HOST = (
    "host",
    "rank",
    "probability",
    "down_since",
    "unobserved_since",
    "unobserved_source",
    "metadata",
    "probation_until",
)


@dataclass(frozen=True)
class Explanation:
    host: str
    as_of: datetime
    expires: datetime
    model: str
    simulated: bool
    horizon_days: float
    rank: int | None  # None while the host is down
    ranked: int
    probability: float | None
    fleet_probability: float | None  # the mean over ranked hosts
    down_since: str | None
    unobserved_since: str | None
    metadata: dict[str, str]
    reasons: list[dict[str, Any]]  # `cause`, `reason`, and the `factor` that it puts on the odds; strongest first
    trend: list[dict[str, Any]]  # `as_of`, `rank` and `probability` in earlier lists
    incidents: list[dict[str, Any]]
    hardware_changes: list[datetime]
    notes: tuple[str, ...]
    unobserved_source: str | None = None
    probation_until: str | None = None


def explain(
    store: Store, settings: Settings, host: str, as_of: datetime | None = None, horizon: timedelta | None = None
) -> Explanation:
    risks = current.newest_list(store, as_of).over(horizon)
    index = Index.of(fleet_at(store, settings, risks.as_of))
    host = _listed_name(risks, host, index, settings)
    model = Model.load(models.read_files(store, models.find_model(store, risks.model)))
    (listed,) = host_records(risks.hosts.filter(host=host))
    return Explanation(
        **{name: getattr(risks, name) for name in _OF_THE_LIST},
        **{name: listed[name] for name in _OF_THE_HOST},
        ranked=risks.ranked.height,
        fleet_probability=risks.hosts.select(pl.mean("probability")).item(),
        reasons=host_reasons(model, index, settings, host).to_dicts(),
        trend=_trend(store, risks, host, horizon),
        incidents=merge_incidents(index.history.all_failures.filter(host=host)).drop("host").to_dicts(),
        hardware_changes=index.history.spells.filter(host=host)["in_service_from"].to_list()[1:],
    )


def _listed_name(risks: RiskList, typed: str, index: Index, settings: Settings) -> str:
    listed, day = set(risks.hosts["host"]), risks.as_of.date()
    aliases = all_aliases(settings.fleet.aliases, index.history.spells)
    if host := match_names([typed], listed, aliases).get(typed):
        return host
    known = {*listed, *index.hosts["host"], *index.history.failures["host"]}
    find_host(typed, known, aliases, f"The list of {day} has no host '{typed}' in service.")
    raise InputError(
        f"'{typed}' has no rank, since the inventory did not have it in service on {day}. "
        "If it was, add it with `hearank import hosts`. `hearank incidents --host` shows its failures."
    )


def _trend(store: Store, risks: RiskList, host: str, horizon: timedelta | None) -> list[dict[str, Any]]:
    """The host's place in the daily lists nearest to a few days back."""
    if not (times := [time for time in lists.list_times(store) if time <= risks.as_of]):
        return []
    nearest = {min((abs(time - (risks.as_of - days * DAY)), time) for time in times)[1] for days in _TREND_DAYS}
    earlier = {past.as_of: past for past in (lists.latest_list(store, time) for time in sorted(nearest))}
    return [
        {"as_of": time, **row}
        for time, past in earlier.items()
        for row in past.over(horizon).hosts.filter(host=host).select("rank", "probability").to_dicts()
    ]

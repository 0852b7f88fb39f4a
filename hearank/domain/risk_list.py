"""The product: every host in service, ranked as of one time."""

import json
import math
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal, Self

import polars as pl

from hearank.core import DAY, count_of, format_duration, format_time, parse_time
from hearank.core.display import Displayed
from hearank.domain.hazard import half_lives, horizon_in_days, over_horizon
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.records import METADATA_PREFIX, TIME, metadata_columns

# The columns of `RiskList.hosts`. The host's metadata follows them, and then the shape of its hazard.
LISTED_HOSTS = pl.Schema(
    {
        "host": pl.String(),
        "rank": pl.Int64(),  # 1 is the riskiest; null for a host that is down
        "probability": pl.Float64(),  # of a failure within the horizon; null for a host that is down
        "reason": pl.String(),
        "gpus": pl.Int64(),
        "incidents": pl.Int64(),  # all before the as-of time, which is also the counting baseline's score
        "last_failure": TIME,
        "down_since": TIME,  # set only for a host inside an open failure
        "unobserved_since": TIME,  # set only for a host that no source has observed lately
        "unobserved_source": pl.String(),  # the one that observed it last, if any ever did
        "probation_until": TIME,  # set only for a host that is back from a failure, and not yet trusted
    }
)
ADDED_COLUMNS = ("unobserved_source", "probation_until")  # which the lists of earlier releases lack

_STEADY = "This list has no figures for other horizons, so these chances assume that each host's risk stays as it is."

# How the check before publishing ended. Release 0.1 made none.
Check = Literal["none", "passed", "held", "confirmed"]


@dataclass(frozen=True)
class RiskList(Displayed):
    as_of: datetime
    expires: datetime
    created: datetime
    model: str
    horizon_days: int | float  # a whole number, but for what `over` gives
    hosts: pl.DataFrame = field(repr=False)  # in order of rank, with the hosts that are down last
    data_until: datetime | None = None  # the newest moment that the evidence covers
    simulated: bool = False
    notes: tuple[str, ...] = ()  # what a reader must know, such as too few failures to learn from
    quality: dict[str, float] = field(default_factory=dict)  # the model's metrics on dates that it had not seen
    impact: list[dict[str, Any]] = field(default_factory=list)  # one entry a job profile
    check: Check = "none"
    warning: str | None = None  # what the check has to say, which is also the first of the notes
    topology: tuple[str, ...] = ()  # the metadata fields that are the network's levels, narrowest first
    position: tuple[int, int] | None = None  # in the log of evidence, when that was read for it

    @property
    def held(self) -> bool:
        """Whether schedulers must not act on it."""
        return self.check == "held"

    @property
    def ranked(self) -> pl.DataFrame:
        return self.hosts.filter(pl.col("rank").is_not_null())

    @property
    def down(self) -> pl.DataFrame:
        return self.hosts.filter(pl.col("rank").is_null())

    @property
    def comparable_hosts(self) -> pl.DataFrame:
        """The hosts for choosing among. A gap that all of them share tells none apart, so it is left out.

        Otherwise one unreadable server would leave no host fit for any job. The list's notes still tell of the gap.
        """
        since = pl.col("unobserved_since")
        shared = since.is_not_null().filter(pl.col("rank").is_not_null()).all() & (
            since >= since.max() - UNOBSERVED_AFTER
        )
        return self.hosts.with_columns(pl.when(~shared).then(since))

    def top(self, percent: float = 5) -> pl.DataFrame:
        """The riskiest `percent` of the ranked hosts, rounded up."""
        ranked = self.ranked
        return ranked.head(share_of(ranked.height, percent))

    def over(self, horizon: timedelta | None) -> Self:
        """The list for another horizon, from the same as-of time, and ranked by the chance of a failure within it."""
        if horizon is None or (days := horizon_in_days(horizon)) == self.horizon_days:
            return self
        hosts = over_horizon(self.hosts, self.horizon_days, days)
        hosts = hosts.sort("probability", descending=True, nulls_last=True, maintain_order=True).with_columns(
            rank=pl.when(pl.col("rank").is_not_null()).then(pl.int_range(1, pl.len() + 1))
        )
        steady = () if half_lives(hosts) else (_STEADY,)
        return replace(self, hosts=hosts, horizon_days=days, notes=(*self.notes, *steady))

    def is_stale(self, at: datetime | str) -> bool:
        return (at if isinstance(at, datetime) and at.tzinfo else parse_time(at)) >= self.expires

    def checked(self, check: Check, warning: str | None) -> Self:
        others = [note for note in self.notes if note != self.warning]
        return replace(self, check=check, warning=warning, notes=tuple([warning, *others] if warning else others))

    def says_the_same_as(self, other: "RiskList") -> bool:
        """Whether they differ in nothing but when they were made and how they were checked."""
        ours, theirs = (json.dumps(risks.checked("none", None).header() | {"created": None}) for risks in (self, other))
        return ours == theirs and self.hosts.equals(other.hosts)

    def _displayed(self) -> dict[str, Any]:
        names = "as_of", "expires", "simulated", "model", "horizon_days", "notes"
        counts = {"ranked": self.ranked.height, "down": self.down.height}
        riskiest = self.ranked.select("rank", "host", "probability", "reason").head(10).to_dicts()
        return {name: getattr(self, name) for name in names} | counts | {"riskiest": riskiest}

    def header(self) -> dict[str, Any]:
        """What it says beside the hosts, ready for JSON."""
        fields = {name: value for name, value in vars(self).items() if name not in ("hosts", "position")}
        return {name: format_time(value) if isinstance(value, datetime) else value for name, value in fields.items()}


def say_horizon(days: float) -> str:
    return count_of(int(days), "day") if days == int(days) else format_duration(days * DAY)


def share_of(hosts: int, percent: float) -> int:
    """How many hosts make `percent` of a fleet, rounded up, without 7% of 100 becoming 8."""
    return math.ceil(round(hosts * percent / 100, 9))


def host_records(hosts: pl.DataFrame) -> list[dict[str, Any]]:
    """Rows of a list ready for JSON: times as text, and metadata in an object of its own."""
    metadata = metadata_columns(hosts)
    records = hosts.drop(half_lives(hosts)).with_columns(pl.col(TIME).dt.to_string("%Y-%m-%dT%H:%M:%SZ")).to_dicts()
    for record in records:
        values = {name.removeprefix(METADATA_PREFIX): record.pop(name) for name in metadata}
        record["metadata"] = {name: value for name, value in values.items() if value is not None}
    return records

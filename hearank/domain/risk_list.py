"""The product: every host in service, ranked as of one time."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self, TypedDict, cast

import msgspec
import polars as pl

from hearank.core import DAY, Diagnostic, Subject, count_of, format_duration, format_time, parse_time
from hearank.core.diagnostics import NAMES_IN_JSON, diagnostic_keys, read_diagnostics
from hearank.core.display import Displayed
from hearank.core.results import HIDDEN, As, as_document, as_records
from hearank.domain.hazard import half_lives, horizon_in_days, over_horizon
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.outlook import ProfileImpact
from hearank.domain.records import METADATA_PREFIX, TIME, metadata_columns
from hearank.domain.rollouts import Rollout
from hearank.domain.status import STATUS_COLUMNS, Status, has_status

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
        "down_since": TIME,  # set only for a host that is down
        "unobserved_since": TIME,  # set only for a host that no source has observed lately
        "unobserved_source": pl.String(),  # the one that observed it last, if any ever did
        "probation_until": TIME,  # set only for a host that is back from a failure, and not yet trusted
        **STATUS_COLUMNS,
        "speed": pl.Float64(),  # of its slowest card, as a share of its peers'; null unless one is known to be slow
    }
)

_LIST = Subject("list")
_STEADY = Diagnostic(
    "list.steady-risk",
    "warning",
    _LIST,
    "This list has no figures for other horizons, so these chances assume that each host's risk stays as it is.",
)
_OUTDATED = "list.damaged", "list.stale"
_ABOUT = "about."  # and a diagnostic's place in the header: the stored column that marks the hosts that it is about

# How the check before publishing ended. No list is compared with one that had none.
Check = Literal["none", "passed", "held", "confirmed"]
_QUALITY = "The model's metrics, by name, on dates that it had not seen."
_IMPACT = "An example of what avoiding the top would save, for each job profile."


@dataclass(frozen=True)
class RiskList(Displayed):
    as_of: Annotated[datetime, "The list uses only what happened before this time."]
    expires: Annotated[datetime, "When the list turns stale."]
    created: Annotated[datetime, "When it was made."]
    model: Annotated[str, "The id of the model that made it."]
    horizon_days: Annotated[int | float, As(float), "How far ahead its probabilities look."]  # whole, but from `over`
    hosts: Annotated[pl.DataFrame, HIDDEN] = field(repr=False)  # in order of rank, with the hosts that are down last
    data_until: Annotated[datetime | None, "The newest moment that its evidence covers."] = None
    simulated: Annotated[bool, "Whether any of its data is made up."] = False
    diagnostics: Annotated[tuple[Diagnostic, ...], "What a reader must know, such as that a source has stopped."] = ()
    quality: Annotated[dict[str, float], _QUALITY] = field(default_factory=dict)
    impact: Annotated[list[dict[str, Any]], As(list[ProfileImpact]), _IMPACT] = field(default_factory=list)
    check: Annotated[Check, "`held` if the list is doubtful, and schedulers should not act on it."] = "none"
    warning: Annotated[str | None, "What the check before publishing found. It is the first of the notes too."] = None
    topology: Annotated[tuple[str, ...], "The metadata fields that are the network's levels, narrowest first."] = ()
    rollouts: Annotated[tuple[Rollout, ...], "New drivers and the like whose hosts fail more than their peers."] = ()
    position: Annotated[tuple[int, int] | None, HIDDEN] = None  # in the log of evidence, when that was read for it

    _rows = "hosts"

    @property
    def notes(self) -> Annotated[tuple[str, ...], "The diagnostics as texts."]:
        return tuple(map(str, self.diagnostics))

    @property
    def held(self) -> bool:
        """Whether schedulers must not act on it."""
        return self.check == "held"

    @property
    def is_fallback(self) -> bool:
        """Whether it was read in place of a newer list that cannot be."""
        return any(one.code == "list.damaged" for one in self.diagnostics)

    @property
    def is_outdated(self) -> bool:
        """Whether it is known not to be the last word on its hosts."""
        return any(one.code in _OUTDATED for one in self.diagnostics)

    @property
    def doubt(self) -> str | None:
        """Why a sync may go only by its hosts' status and probation, if that is so."""
        if self.is_outdated:
            return next(str(one) for one in self.diagnostics if one.code in _OUTDATED)
        return (self.warning or "It is held.") if self.held else None

    @property
    def ranked(self) -> pl.DataFrame:
        return self.hosts.filter(pl.col("rank").is_not_null())

    @property
    def down(self) -> pl.DataFrame:
        return self.hosts.filter(pl.col("rank").is_null())

    @property
    def not_up(self) -> pl.DataFrame:
        """The hosts whose status sets them apart from the rest."""
        return self.comparable_hosts.filter(~has_status(Status.UP))

    @property
    def comparable_hosts(self) -> pl.DataFrame:
        """The hosts for choosing among. A gap that all of them share tells none apart, so it is left out.

        Otherwise one unreadable server would leave no host fit for any job. A diagnostic still tells of the gap.
        """
        if self.hosts.select(has_status(Status.UP).any()).item():
            return self.hosts
        since = pl.when(has_status(Status.UNOBSERVED)).then("status_since")
        shared = (since >= since.max() - UNOBSERVED_AFTER).fill_null(False)
        return self.hosts.with_columns(
            pl.when(~shared).then(pl.col("unobserved_since", "status_since", "status_cause")),
            status=pl.when(shared).then(pl.lit(Status.UP.value)).otherwise("status"),
        )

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
        return replace(self, hosts=hosts, horizon_days=days, diagnostics=(*self.diagnostics, *steady))

    def own_diagnostics(self) -> tuple[Diagnostic, ...]:
        """What to report on making it. Those on its model were reported by the training."""
        return tuple(one for one in self.diagnostics if one.subject.kind != "model")

    def diagnostics_on(self, hosts: Iterable[str]) -> tuple[Diagnostic, ...]:
        """Those that bear on these hosts. The rest are about others, or are remarks on the list as a whole."""
        hosts = set(hosts) if self.diagnostics else set()

        def bears(diagnostic: Diagnostic) -> bool:
            if diagnostic.subject.kind != "source":
                return diagnostic.severity != "info" and diagnostic.concerns(hosts)
            # Once a source's trouble leaves hosts unobserved, it is known whose source that is.
            lost = self.hosts["host"].filter(self.hosts["unobserved_source"].is_in(diagnostic.subject.names))
            return lost.is_empty() or not hosts.isdisjoint(lost)

        return tuple(filter(bears, self.diagnostics))

    def is_stale(self, at: datetime | str) -> bool:
        return (at if isinstance(at, datetime) and at.tzinfo else parse_time(at)) >= self.expires

    def judged_at(self, time: datetime) -> Self:
        """The same list, which says so if it is stale by then."""
        if not self.is_stale(time):
            return self
        age, expiry = format_duration(time - self.as_of), format_time(self.expires)
        message = f"This list is stale: it is {age} old, and expired at {expiry}."
        stale = Diagnostic("list.stale", "warning", _LIST, message, "`hearank run` makes a newer one.")
        return replace(self, diagnostics=(stale, *self.diagnostics))

    def checked(self, check: Check, warning: str | None) -> Self:
        others = tuple(one for one in self.diagnostics if str(one) != self.warning)
        if not warning:
            return replace(self, check=check, warning=None, diagnostics=others)
        verdict = Diagnostic(
            "list.held" if check == "held" else "list.confirmed" if check == "confirmed" else "list.doubtful",
            "warning",
            _LIST,
            warning,
        )
        return replace(self, check=check, warning=warning, diagnostics=(verdict, *others))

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
        fields |= diagnostic_keys(self.diagnostics) | {"rollouts": list(map(as_document, self.rollouts))}
        return {name: format_time(value) if isinstance(value, datetime) else value for name, value in fields.items()}

    def stored(self) -> tuple[dict[str, Any], pl.DataFrame]:
        """The header and the rows to keep. A diagnostic about many hosts marks them in a column, at a bit a host."""
        header, rows = self.header(), self.hosts
        for place, one in enumerate(self.diagnostics):
            if len(one.subject.names) > NAMES_IN_JSON:
                names = pl.Series(one.subject.names)
                rows = rows.with_columns(pl.col("host").is_in(names.implode()).alias(f"{_ABOUT}{place}"))
                unlisted = names.filter(~names.is_in(rows["host"].implode()))
                header["diagnostics"][place]["subject"]["names"] = unlisted.to_list()
        return header | {"position": self.position}, rows

    @classmethod
    def from_stored(cls, header: dict[str, Any], rows: pl.DataFrame) -> Self:
        """It passes over keys that it does not know."""
        diagnostics = list(read_diagnostics(header))
        for place, one in enumerate(diagnostics):
            if (column := f"{_ABOUT}{place}") in rows:
                names = pl.Series(one.subject.names, dtype=pl.String).append(rows["host"].filter(rows[column]))
                diagnostics[place] = replace(one, subject=Subject(one.subject.kind, *names.sort().to_list()))
                rows = rows.drop(column)
        return msgspec.convert(header | {"hosts": rows, "diagnostics": diagnostics}, cls)


def say_horizon(days: float) -> str:
    return count_of(int(days), "day") if days == int(days) else format_duration(days * DAY)


def share_of(hosts: int, percent: float) -> int:
    """How many hosts make `percent` of a fleet, rounded up, without 7% of 100 becoming 8."""
    return math.ceil(round(hosts * percent / 100, 9))


class Host(TypedDict):
    host: Annotated[str, "Its name."]
    rank: Annotated[int | None, "1 is the riskiest in the fleet. Null for a host that is down."]
    probability: Annotated[float | None, "Of a failure within the horizon. Null for a host that is down."]
    reason: Annotated[str | None, "Why it stands there, in a few words."]
    gpus: Annotated[int | None, "How many it has, if that is known."]
    incidents: Annotated[int | None, "All of its own that are on record."]
    last_failure: Annotated[str | None, As(datetime | None), "When the newest began."]
    down_since: Annotated[str | None, As(datetime | None), "Set for a host that is down."]
    unobserved_since: Annotated[str | None, As(datetime | None), "Set for a host that no source has seen lately."]
    unobserved_source: Annotated[str | None, "The source that last observed such a host."]
    probation_until: Annotated[str | None, As(datetime | None), "Set for a host that is back, and not yet safe."]
    status: Annotated[Status, "What state it is in, as of the list's time."]
    status_since: Annotated[str | None, As(datetime | None), "Null for a host that is up."]
    status_cause: Annotated[str | None, "In a few words. Null for a host that is up."]
    speed: Annotated[float | None, "Of its slowest card, as a share of its peers'. Null unless one is slow."]
    metadata: Annotated[dict[str, str], "Its fields from the inventory and the topology, by name."]


def host_records(hosts: pl.DataFrame) -> list[Host]:
    """Rows of a list ready for JSON: times as text, and metadata in an object of its own."""
    metadata = metadata_columns(hosts)
    records = as_records(hosts.drop(half_lives(hosts)))
    for record in records:
        values = {name.removeprefix(METADATA_PREFIX): record.pop(name) for name in metadata}
        record["metadata"] = {name: value for name, value in values.items() if value is not None}
    return cast(list[Host], records)


HostRows = Annotated[pl.DataFrame, As(list[Host], host_records)]

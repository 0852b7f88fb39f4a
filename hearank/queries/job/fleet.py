"""The fleet as a question about a job finds it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import (
    LATEST,
    NotEnoughDataError,
)
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.risk_list import RiskList
from hearank.domain.status import is_treated
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, find_hosts, match_names
from hearank.queries.fleet import check_hosts
from hearank.queries.risks import host_risks
from hearank.settings import Settings
from hearank.store import Store, current

IS_BARRED = is_treated(lambda treatment: treatment.barred)
STATUS_IN_WORDS = pl.format("{}: {}", "status", "status_cause")


@dataclass(frozen=True)
class Fleet:
    store: Store
    settings: Settings
    history: History

    def named(self, names: Sequence[str]) -> dict[str, str]:
        """The host that each name means. Other names are left out."""
        known = self.history.service_intervals
        return match_names(names, known["host"].to_list(), all_aliases(self.settings.fleet.aliases, known))

    def require_any(self, names: Sequence[str]) -> None:
        """A job may have hosts with no GPU, so it is a mistake only if none is known."""
        check_hosts(self.history)
        if not self.named(names):
            find_hosts(names, self.history.service_intervals["host"].to_list(), {}, "No source names the host")

    def hosts_of(self, attempt: Mapping[str, Any]) -> list[str]:
        meant = self.named(names := expand_hostlist(attempt["hosts"] or ""))
        return sorted({meant.get(name, name) for name in names})

    def risks(self, of_job: Sequence[str] = ()) -> RiskList:
        """As of the evidence. One of the job's hosts that is down has the risk that it would have if it were back."""
        found, at = host_risks(self.store, self.settings, self.history), self.history.as_of
        hosts = found.hosts
        if (down := hosts.filter(pl.col("probability").is_null(), pl.col("host").is_in(of_job))["host"]).len():
            hosts = hosts.update(found.if_back(down), on="host").cast(hosts.schema)
        return RiskList(at, LATEST, at, found.model_id, found.horizon_days, hosts, topology=self.history.topology)

    def risks_before(self, time: datetime) -> RiskList | None:
        """The list that stood then, which knows nothing of what a job then met. Failing that, any."""
        for latest in (time, self.history.as_of):
            with suppress(NotEnoughDataError):
                return current.newest_list(self.store, latest)
        return self.risks() if self.history.serving.height else None

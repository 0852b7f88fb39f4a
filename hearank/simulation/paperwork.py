"""What a site has on file about a simulated fleet. Accidents spoil this, and leave the fleet itself alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from hearank.domain.records import METADATA_PREFIX
from hearank.simulation.fleet import SimulatedFleet


@dataclass(frozen=True)
class Paperwork:
    fleet: SimulatedFleet
    hosts: pl.DataFrame  # a hosts table
    tickets: pl.DataFrame  # a failures table
    xids: pl.DataFrame  # the `EVENTS` that the hosts themselves logged
    # Wrong versions of `hosts` and `failures`, which the site imported first.
    mistakes: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    # What monitoring calls each host, if not by its name.
    addresses: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, fleet: SimulatedFleet) -> Self:
        hosts = fleet.service_intervals.rename(lambda name: name.removeprefix(METADATA_PREFIX))
        tickets = fleet.failures.select("host", "start", "end", "category", "xid", "gpu", "detail")
        return cls(fleet, hosts, tickets, fleet.events)

    def tables(self) -> dict[str, pl.DataFrame]:
        """Each file by its name, which begins with the kind of import. They are in the order of their imports."""
        tables = {}
        for kind, right in (("hosts", self.hosts), ("failures", self.tickets)):
            versions = {f"{kind}-wrong.csv": self.mistakes.get(kind), f"{kind}.csv": right}
            for name, table in versions.items():
                if table is not None:
                    tables[name] = table.with_columns(simulated=True) if kind == "failures" else table
        return tables

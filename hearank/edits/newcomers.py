"""Dating the hosts that join an inventory with no start.

Undated, they would seem to have served without failure for the whole record, and so be the safest of the fleet.
"""

import polars as pl

from hearank.core import DAY, now
from hearank.domain.evidence.kind import ARRIVED
from hearank.history.loading import load_events
from hearank.history.names.matching import all_aliases, match_names
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.evidence import list_imports, read_service_intervals
from hearank.store.monitoring import read_sightings


def with_arrivals(store: Store, settings: Settings, table: pl.DataFrame) -> pl.DataFrame:
    """Note when each undated newcomer arrived: now, unless it has been seen or has failed before."""
    listed, at = read_service_intervals(store), now().replace(microsecond=0)
    if listed.is_empty():
        return table
    is_established = (list_imports(store).filter(pl.col("spells") > 0)["imported"] < at - DAY).any()
    if listed["in_service_from"].has_nulls() and not is_established:  # another part of the first inventory
        return table
    aliases = all_aliases(settings.fleet.aliases, listed)
    is_undated = pl.all_horizontal(pl.col("^in_service_(from|until)$").is_null())
    names = set(table.filter(is_undated.all().over("host"))["host"])
    if not (newcomers := sorted(names.difference(match_names(names, listed["host"].to_list(), aliases)))):
        return table
    failures = load_events(store, settings).filter(verdict="failure").select("host", "start")
    traces = pl.concat([failures, read_sightings(store).select("host", start="first")]).group_by("host").min()
    hosts = match_names(traces["host"].to_list(), newcomers, all_aliases(settings.fleet.aliases, table))
    arrivals = dict.fromkeys(newcomers, at)
    for name, first in traces.iter_rows():
        if name in hosts:
            arrivals[hosts[name]] = min(first, arrivals[hosts[name]])
    return table.with_columns(pl.col("host").replace_strict(arrivals, default=None).alias(ARRIVED))

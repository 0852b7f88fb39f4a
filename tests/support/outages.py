"""Small hand-made fleets, for tests of what failures cost."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.domain.records import TIME, as_events, as_service_intervals
from hearank.store import evidence

START = datetime(2025, 1, 1, tzinfo=UTC)


def day(number):
    return None if number is None else START + timedelta(days=number)


def record_fleet(store, hosts, outages):
    """Put `hosts` in service on day 0. An outage is a host and its first and last day; with no last day it is open."""
    service_intervals = pl.DataFrame({"host": list(hosts)}).with_columns(in_service_from=START)
    rows = [{"host": host, "start": day(start), "end": day(end), "open": end is None} for host, start, end in outages]
    events = pl.DataFrame(rows, schema={"host": pl.String, "start": TIME, "end": TIME, "open": pl.Boolean})
    events = events.with_columns(source=pl.lit("table"), signal=pl.lit("reported"))
    evidence.add_import(
        store, "test", events=as_events(events), service_intervals=as_service_intervals(service_intervals)
    )


def silenced(risks, host):
    """The same list, in which a host is unobserved."""
    is_lost = pl.when(pl.col("host") == host)
    since = is_lost.then(pl.lit(risks.as_of).cast(TIME))
    status = is_lost.then(pl.lit("unobserved")).otherwise("status")
    return replace(risks, hosts=risks.hosts.with_columns(unobserved_since=since, status_since=since, status=status))

"""A source that is pulled, with a simulated fleet behind it and no server."""

from dataclasses import dataclass

import polars as pl

from hearank.core.errors import SourceError
from hearank.core.spans import unread_spans
from hearank.core.times import HOUR
from hearank.domain.monitoring import CHANGES, SIGHTINGS, Batch
from hearank.settings import Settings
from hearank.sources.protocol import Request
from hearank.tasks.ingest import pull_sources
from tests.support.fleets import day


@dataclass(frozen=True)
class MadeUpSource:
    """`sightings` and `changes` are all that it will ever have."""

    name: str
    sightings: pl.DataFrame
    changes: pl.DataFrame
    readable: bool = True
    kind, unit, sees_hosts, cluster = "made-up", "row", True, None

    def read(self, request):
        if not self.readable:
            raise SourceError(f"Cannot reach {self.name}.")
        for start, end in unread_spans(request.span, request.read):
            sightings = self.sightings.with_columns(
                pl.col("first").clip(lower_bound=start + HOUR), pl.col("last").clip(upper_bound=end)
            )
            changes = self.changes.filter(pl.col("time").is_between(start, end, "left"))
            yield Batch((start, end), sightings.filter(pl.col("first") <= pl.col("last")), changes)


def sighting(host, since, until, gpu="a"):
    """The host reports from one day number to another, with one GPU."""
    lineup = {"host": host, "cluster": "", "gpus": f"0=GPU-{host}-{gpu}", "labels": "{}"}
    return lineup | {"first": day(since) + HOUR, "last": day(until)}


def made_up_source(name, sightings, xids=()):
    """`xids` has a host, a time and a code for each."""
    changes = [
        {"signal": "xid", "xid": xid, "host": host, "gpu": "0", "time": time, "reading": "count", "value": number}
        | {"since": time - HOUR / 60, "dated": True}
        for number, (host, time, xid) in enumerate(xids, 1)
    ]
    return MadeUpSource(name, pl.DataFrame(sightings, SIGHTINGS), pl.DataFrame(changes, CHANGES))


def monitoring_of(fleet, name="server"):
    """What an exporter on each host of a simulated fleet would show."""
    days = (fleet.end - fleet.start).days
    joined = fleet.service_intervals.group_by("host").agg(pl.min("in_service_from")).sort("host")
    sightings = [sighting(host, (since - fleet.start).days, days) for host, since in joined.iter_rows()]
    return made_up_source(name, sightings, fleet.events.select("host", "start", "xid").rows())


def pull(store, sources, since, until):
    return pull_sources(store, Settings(), sources, Request(day(since), day(until)))


def watch(store, name, hosts, since, seen_until, read_until):
    """Read a server that saw these hosts for a while."""
    sightings = [sighting(host, 0, 0) | {"first": since + HOUR, "last": seen_until} for host in hosts]
    pull_sources(store, Settings(), [made_up_source(name, sightings)], Request(since, read_until))

"""The facts that a poll stores when hosts go silent, come back, and are cordoned."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain import liveness
from hearank.domain.monitoring import SIGHTINGS, Batch
from hearank.domain.records import as_events
from hearank.history.loading import load_history
from hearank.history.status.hosts import host_statuses
from hearank.model.probation import probation_ends
from hearank.settings import Settings
from hearank.store import Store, evidence, monitoring

PATIENCE = timedelta(seconds=190)
NOON = datetime(2025, 3, 31, 12, tzinfo=UTC)
SETTINGS = Settings(training={"ranker": "prior"})


def at(minutes):
    return NOON + timedelta(minutes=minutes)


def lost(host, last_sample, *, busy=0.95, detail=liveness.GONE, overdue=None):
    fact = {"signal": liveness.SILENT, "host": host, "time": overdue or last_sample + PATIENCE, "since": last_sample}
    return [fact | {"value": busy, "detail": detail}]


def back(host, at, *, rebooted=False):
    heard = {"signal": liveness.HEARD, "host": host, "time": at}
    return [heard, *booted(host, at - timedelta(seconds=40), seen=at)] if rebooted else [heard]


def reboot(host, down, up, **how):
    """Between two times in minutes."""
    return [*lost(host, at(down), **how), *back(host, at(up), rebooted=True)]


def booted(host, at, seen):
    return [{"signal": liveness.BOOT, "host": host, "time": seen, "value": at.timestamp()}]


def marked(host, signal, since, until=None, detail=None):
    edges = (signal, since), (liveness.ENDS[signal], until)
    return [{"signal": name, "host": host, "time": time, "detail": detail} for name, time in edges if time]


def poll(store, facts, server="east"):
    changes = liveness.as_changes(pl.DataFrame(facts, infer_schema_length=None), server)
    monitoring.add_batch(store, server, Batch((facts[0]["time"],) * 2, changes=changes))


class Watched:
    """A store of hosts in racks of 16, which some servers had all seen for some days by `NOON`."""

    def __init__(self, path, hosts=32, servers=("east",), racks=True, days=30):
        self.store, self.hosts = Store.open(path / "store", create=True), [f"node-{n:04}" for n in range(hosts)]
        labels = [json.dumps({"rack": f"r{number // 16}"} if racks else {}) for number in range(hosts)]
        seen = pl.DataFrame({"host": self.hosts, "labels": labels}).with_columns(
            cluster=pl.lit(""), gpus="0=GPU-" + pl.col("host"), first=NOON - days * DAY + HOUR, last=NOON
        )
        for server in servers:
            monitoring.add_batch(self.store, server, Batch((NOON - days * DAY, NOON), seen.select(list(SIGHTINGS))))

    def poll(self, *facts, server="east"):
        poll(self.store, [fact for some in facts for fact in some], server)

    def file(self, *events):
        evidence.add_import(self.store, "failures", events=as_events(pl.DataFrame(events, infer_schema_length=None)))

    def history(self, minutes):
        return load_history(self.store, SETTINGS, at(minutes))

    def silent(self, minutes):
        statuses = host_statuses(self.history(minutes)).filter(status="silent")
        return dict(statuses.select("host", "status_cause").iter_rows())

    def on_probation(self, minutes):
        risks = pl.DataFrame({"host": self.hosts, "probability": 0.01})
        return sorted(probation_ends(risks, 7, self.history(minutes), SETTINGS.probation)["host"])

"""A made-up fleet of 40 hosts with a few days of lists, small enough to work its scorecard out by hand."""

from datetime import timedelta

import polars as pl

from hearank.core.times import DAY, now
from hearank.domain.observation import Coverage
from hearank.domain.records import as_service_intervals
from hearank.store import evidence, lists
from tests.support.events import event, events
from tests.support.lists import make_list

TODAY = now().replace(hour=0, minute=0, second=0)
HOSTS = [f"gpu-{number}" for number in range(1, 41)]
TAG = "<img src=x onerror=alert(1)></script><!--"
FORMULA = "=1+2&@channel"


def ago(days, hours=0):
    return TODAY - days * DAY + timedelta(hours=hours)


def racks_of(hosts):
    return {host: f"r{place // 10}" for place, host in enumerate(hosts)}


def add_fleet(store, failures, hosts=HOSTS, racks=None, *, until_today=False, **fields):
    """`failures` holds pairs of a host and a time. Their file may state that it reaches `until_today`."""
    racks = racks or racks_of(hosts)
    service_intervals = as_service_intervals(
        pl.DataFrame({"host": hosts, "meta.rack": [racks[host] for host in hosts]})
    )
    reported = {"source": "table", "signal": "reported", "category": "dbe"} | fields
    rows = [event(host=host, **reported) | {"start": start} for host, start in failures]
    covers = Coverage(ago(30), TODAY) if until_today else None
    evidence.add_import(store, "made up", events=events(*rows), service_intervals=service_intervals, covers=covers)


def add_list(store, as_of, order=HOSTS, racks=None, **header):
    """Save a list that ranks these hosts in this order. Of 40 hosts, two are the top 5% and eight the top 20%."""
    risks = {host: 0.4 / (place + 1) for place, host in enumerate(order)}
    made = make_list(risks, as_of=as_of, metadata={"rack": racks or racks_of(HOSTS)}, **header)
    lists.save_list(store, made)
    return made


def first(*hosts, without=()):
    """The usual order, with these hosts moved to its head."""
    return [*hosts, *(host for host in HOSTS if host not in (*hosts, *without))]

"""The accidents of real operations. None changes any host's true risk, so none should change the list."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, timedelta
from ipaddress import IPv4Address

import numpy as np
import polars as pl
from numpy.random import Generator

from hearank.core import DAY, HOUR, InputError
from hearank.domain.records import as_events
from hearank.simulation.fleet import APPLICATION_XID
from hearank.simulation.paperwork import Paperwork

_OUTAGE, _YEAR = 2 * HOUR, 365 * DAY
_FLAPS, _FLAPPING_FOR = 500, 30 * DAY
_LONGEST_DELAY_HOURS = 5 * 24
_FIRST_ADDRESS = IPv4Address("10.0.0.1")
_START, _END = pl.col("start"), pl.col("end")


def named_accidents(text: str) -> set[str]:
    """The accidents in a list with commas, where `all` stands for every one."""
    names = set(text.replace(",", " ").split())
    if unknown := names - {"all", *ACCIDENTS}:
        raise InputError(f"There is no accident {min(unknown)!r}. Choose from: all, {', '.join(ACCIDENTS)}.")
    return set(ACCIDENTS) if "all" in names else names


def with_accidents(papers: Paperwork, names: Collection[str], seed: int) -> Paperwork:
    for number, (name, accident) in enumerate(ACCIDENTS.items()):
        if name in names:
            papers = accident(papers, np.random.default_rng([seed, number]))
    return papers


def _late_tickets(papers: Paperwork, random: Generator) -> Paperwork:
    """A third of the tickets are opened 3 hours to 5 days after their Xid, and none is closed before it is opened."""
    hours = np.exp(random.uniform(np.log(3), np.log(_LONGEST_DELAY_HOURS), papers.tickets.height))
    opened = _START + pl.duration(minutes=pl.lit((60 * hours).astype(int)))
    late = _some(papers.tickets, 1 / 3, random) & (opened < papers.fleet.end)
    tickets = papers.tickets.with_columns(start=pl.when(late).then(opened).otherwise(_START))
    return replace(papers, tickets=tickets.with_columns(_END.clip(lower_bound=_START)))


def _shared_tickets(papers: Paperwork, _: Generator) -> Paperwork:
    """One ticket names all the hosts that had the same fault on one day."""
    shared = pl.struct(_START.dt.date(), "category").is_duplicated() & _END.is_not_null()
    together = papers.tickets.filter(shared).group_by("category", day=_START.dt.date(), maintain_order=True)
    merged = together.agg(
        pl.col("host").unique(maintain_order=True).str.join(", "), pl.max("start", "end"), pl.first("xid", "detail")
    )
    return _add_tickets(replace(papers, tickets=papers.tickets.filter(~shared)), merged.drop("day"))


def _unclosed_tickets(papers: Paperwork, random: Generator) -> Paperwork:
    """One ticket in 20 stays open. Its hosts go back to work, as the fault of some job shows two days later."""
    forgotten = _some(papers.tickets, 1 / 20, random) & (papers.fleet.end > _END + 2 * DAY).fill_null(False)
    faults = papers.tickets.filter(forgotten).select(
        pl.col("host").str.split(", "), start=_END + 2 * DAY, xid=APPLICATION_XID, gpu=0
    )
    return replace(
        papers,
        tickets=papers.tickets.with_columns(end=pl.when(~forgotten).then(_END)),
        xids=pl.concat([papers.xids, as_events(faults.explode("host", empty_as_null=False))]).sort("start", "host"),
    )


def _fleet_outage(papers: Paperwork, random: Generator) -> Paperwork:
    return _outage(papers, papers.hosts, random)


def _rack_outage(papers: Paperwork, random: Generator) -> Paperwork:
    return _outage(papers, papers.hosts.filter(rack=random.choice(papers.hosts["rack"])), random)


def _outage(papers: Paperwork, service_intervals: pl.DataFrame, random: Generator) -> Paperwork:
    began = _some_time(papers, _OUTAGE, random)
    hosts = service_intervals.filter(pl.col("in_service_from") < began).select("host").unique(maintain_order=True)
    noticed = began + pl.duration(seconds=pl.lit(random.integers(300, size=hosts.height)))
    return _add_tickets(papers, hosts.with_columns(start=noticed, end=began + _OUTAGE, category=pl.lit("power")))


def _flapping(papers: Paperwork, random: Generator) -> Paperwork:
    """One host's link goes down for a minute, hundreds of times."""
    length = min(_FLAPPING_FOR, papers.fleet.end - papers.fleet.start)
    began = _some_time(papers, length, random)
    host = random.choice(papers.hosts.filter(pl.col("in_service_from") == pl.min("in_service_from"))["host"])
    flaps = pl.DataFrame({"start": [began + length * flap / _FLAPS for flap in range(_FLAPS)]})
    flaps = flaps.with_columns(host=pl.lit(host), end=_START + timedelta(minutes=1), category=pl.lit("link"))
    return _add_tickets(papers, flaps)


def _wrong_clock(papers: Paperwork, random: Generator) -> Paperwork:
    """The log has one failure again from a host whose clock was a year behind, and one from a year ahead."""
    failures = papers.xids.filter(signal="reported")
    copies = failures.sample(min(2, failures.height), seed=int(random.integers(2**32)))
    misdated = copies.with_columns(start=_START + pl.Series([-_YEAR, _YEAR]).head(copies.height), end=None)
    return replace(papers, xids=pl.concat([papers.xids, misdated]).sort("start", "host"))


def _wrong_export(papers: Paperwork, random: Generator) -> Paperwork:
    """The first export is in another time zone, lacks half the ends, and has the wrong host on a tenth of its rows."""
    tickets = papers.tickets.select(pl.format("HW-{}", pl.int_range(pl.len()) + 1).alias("id"), pl.all())
    wrong = tickets.with_columns(
        host=pl.when(_some(tickets, 1 / 10, random)).then(pl.col("host").reverse()).otherwise("host"),
        start=_START - 8 * HOUR,
        end=pl.when(_some(tickets, 1 / 2, random)).then(_END - 8 * HOUR),
    )
    return replace(papers, tickets=tickets, mistakes={**papers.mistakes, "failures": wrong})


def _wrong_inventory(papers: Paperwork, random: Generator) -> Paperwork:
    """The first table has wrong lots, no swaps, and hosts that are long gone. In the second, swaps omit the rest."""
    is_first = pl.col("host").is_first_distinct()
    originals = papers.hosts.filter(is_first)
    gone = originals.head(max(1, originals.height // 50)).with_columns(
        host="old-" + pl.col("host"), in_service_until=pl.col("in_service_from") + DAY
    )
    lot = pl.when(_some(originals, 1 / 4, random)).then(pl.col("lot").reverse()).otherwise("lot")
    wrong = pl.concat([originals.with_columns(lot=lot), gone]).drop("in_service_until")
    right = pl.concat([papers.hosts.with_columns(pl.when(is_first).then(pl.col("gpus", "gpu_model", "rack"))), gone])
    return replace(papers, hosts=right, mistakes={**papers.mistakes, "hosts": wrong})


def _addresses(papers: Paperwork, _: Generator) -> Paperwork:
    """The logs and the exporter's series know hosts by address alone. The inventory has a column of them."""
    addresses = {host: str(_FIRST_ADDRESS + number) for number, host in enumerate(papers.fleet.hosts)}
    hosts = papers.hosts.with_columns(ip_address=pl.col("host").replace_strict(addresses, default=None))
    return replace(papers, hosts=hosts, addresses=addresses)


def _some(rows: pl.DataFrame, share: float, random: Generator) -> pl.Expr:
    return pl.lit(pl.Series(random.random(rows.height) < share))


def _some_time(papers: Paperwork, length: timedelta, random: Generator) -> datetime:
    """When something of that length may begin, and still end within the record."""
    start, end = papers.fleet.start, papers.fleet.end
    return (start + random.random() * (end - length - start)).replace(microsecond=0)


def _add_tickets(papers: Paperwork, more: pl.DataFrame) -> Paperwork:
    return replace(papers, tickets=pl.concat([papers.tickets, more], how="diagonal_relaxed").sort("start", "host"))


# In the order in which they are applied: a wrong export is of every ticket, also those that other accidents add.
ACCIDENTS: dict[str, Callable[[Paperwork, Generator], Paperwork]] = {
    "late-tickets": _late_tickets,
    "shared-tickets": _shared_tickets,
    "unclosed-tickets": _unclosed_tickets,
    "fleet-outage": _fleet_outage,
    "rack-outage": _rack_outage,
    "flapping": _flapping,
    "wrong-clock": _wrong_clock,
    "wrong-export": _wrong_export,
    "wrong-inventory": _wrong_inventory,
    "addresses": _addresses,
}

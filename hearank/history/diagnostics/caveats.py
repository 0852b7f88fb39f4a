"""What is amiss with a history. Lists carry these diagnostics, and `doctor` reports them too."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Diagnostic, Subject, count_of, did_you_mean, format_time, some_of
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.records import as_service_intervals
from hearank.history.cards.renumbering import undated_renumberings
from hearank.history.fleet import History
from hearank.history.incidents.flapping import FLAPPING_WINDOW
from hearank.history.incidents.outages import DECLARED, FLEET, group_of, mark_outages
from hearank.history.names.identity import unjoined_caveats
from hearank.history.names.matching import unify_names
from hearank.history.observation.gaps import unobserved_spans
from hearank.history.status.silence import lost_in_general
from hearank.history.status.waves import UNGROUPED

_LATELY = timedelta(days=30)
_NEWS = timedelta(days=7)
_REPEATED_OUTAGES, _OUTAGES_WITHIN = 3, timedelta(days=90)
_LONGEST_REPAIR = timedelta(days=60)
_FLEET = Subject("fleet")


def record_caveats(history: History) -> Iterator[Diagnostic]:
    yield from _unjoined_caveats(history)
    yield from _nameless_caveats(history.fleet.nameless)
    yield from _hole_caveats(history)
    yield from _outage_caveats(history)
    if (lost := lost_in_general(history)).height:
        hosts = hosts_in(lost)
        message = (
            f"The GPU metrics of {named(hosts)} have stopped, the first at {format_time(lost['start'].sort()[0])}. "
            "So many are taken for a fault of the exporter, so those hosts count as up, and their failures go unseen."
        )
        yield Diagnostic("hosts.mostly-unheard", "warning", hosts, message, "Check the GPU exporter, and its scrapes.")
    if (flapping := history.failures.filter("flapping", pl.col("start") >= history.as_of - FLAPPING_WINDOW)).height:
        hosts = hosts_in(flapping)
        message = (
            f"{named(hosts)} flapped, with {history.rules.flapping_at} or more incidents in {FLAPPING_WINDOW.days} "
            "days. Those raise no other host's risk."
        )
        remedy = "If they are false, see `hearank correct dismiss --help`."
        yield Diagnostic("record.flapping", "warning", hosts, message, remedy)
    is_stuck = pl.col("open") & (pl.col("start") < history.as_of - _LONGEST_REPAIR)
    stuck = pl.concat(rows.select(pl.col("host").filter(is_stuck)) for rows in (history.failures, history.outages))
    if (stuck := history.last_monitored.join(stuck, "host", "semi")).height:
        hosts = hosts_in(stuck)
        message = (
            f"A failure has been open for over {_LONGEST_REPAIR.days} days on {named(hosts)}. That keeps a host "
            "unranked, and hides its later incidents."
        )
        remedy = "If it was repaired, run `hearank correct repair`."
        yield Diagnostic("record.long-open", "warning", hosts, message, remedy)


def _unjoined_caveats(history: History) -> Iterator[Diagnostic]:
    serving, is_monitored = history.last_monitored["host"], history.last_monitored["until"].is_not_null()
    if is_monitored.any() and not is_monitored.all():
        yield from unjoined_caveats(
            serving.filter(serving.is_in(history.listed.implode())), serving.filter(is_monitored)
        )


def _nameless_caveats(nameless: pl.DataFrame) -> Iterator[Diagnostic]:
    """Only what was imported can be put right, so the rest is no warning."""
    if nameless.is_empty():
        return
    records, names = count_of(int(nameless["records"].sum()), "stored record"), list(map(repr, nameless["host"]))
    message = f"Left out: {records} with a placeholder for a host ({some_of(names, 5)})."
    remedy = "Only if a placeholder always meant one host, name that in fleet.aliases."
    if is_imported := nameless["imported"].any():
        remedy = f"Import the file again with the right hosts, and then undo its old import. {remedy}"
    yield Diagnostic("record.no-host", "warning" if is_imported else "info", _FLEET, message, remedy)


def _hole_caveats(history: History) -> Iterator[Diagnostic]:
    """Recent time that lies between stated spans, and that no other source saw either."""
    resumed = history.observed.filter(~pl.col("monitored"), pl.col("since") > history.as_of - _LATELY)["since"]
    if resumed.is_empty():
        return
    holes = unobserved_spans(history).filter(
        pl.col("until").is_in(resumed.implode()), pl.col("until") - pl.col("since") > UNOBSERVED_AFTER
    )
    for (until,), rows in holes.sort("until").group_by("until", maintain_order=True):
        hosts = hosts_in(rows)
        message = (
            f"No source covers {named(hosts)} from {format_time(rows['since'].sort()[0])} to {format_time(until)}, "
            "so that time is not learned from."
        )
        remedy = "Import its failures with --covers-from and --covers-until."
        yield Diagnostic("record.hole", "warning", hosts, message, remedy)


def _outage_caveats(history: History) -> Iterator[Diagnostic]:
    is_news = pl.col("open").any() | (pl.min("start") >= history.as_of - _NEWS)
    if (recent := history.outages.filter(is_news.over("outage"))).height:
        outages = recent.group_by("outage").agg(pl.n_unique("host"), pl.min("start")).sort("start", "outage")
        names = some_of([f"{name}, {count_of(hosts, 'host')}" for name, hosts, _ in outages.rows()], 3, "; ")
        message = f"Hosts failed together ({names}). That is treated as an outage, and counts against none of them."
        remedy = "To overrule it, see `hearank correct not-outage --help`."
        yield Diagnostic("record.outage", "warning", hosts_in(recent), message, remedy)
    yield from (diagnostic for _, _, diagnostic in repeated_outages(history))


def repeated_outages(history: History) -> Iterator[tuple[str, datetime, Diagnostic]]:
    """Each group that keeps failing as a whole, when it last did, and what to make of that."""
    repeated = (
        history.outages.with_columns(pl.min("start").over("outage"))
        .filter(pl.col("start") >= history.as_of - _OUTAGES_WITHIN)
        .group_by(group=group_of(pl.col("outage")))
        .agg(pl.n_unique("outage"), pl.max("start"), pl.col("host").unique().sort())
        .filter(pl.col("outage") >= _REPEATED_OUTAGES, ~pl.col("group").is_in([FLEET, DECLARED, UNGROUPED]))
    )
    for group, times, newest, hosts in repeated.sort("group").iter_rows():
        message = (
            f"The {group} has failed as a whole {times} times in {_OUTAGES_WITHIN.days} days, which no host's risk "
            "includes."
        )
        remedy = "Check what its hosts share, such as power, cooling and switches."
        yield group, newest, Diagnostic("record.repeated-outages", "warning", Subject("hosts", *hosts), message, remedy)


def inventory_caveats(history: History) -> Iterator[Diagnostic]:
    if not history.has_inventory:
        known = "have failed or hold a listed GPU" if history.cards.height else "have failed"
        message = f"Only hosts that {known} are known, so the rest are not ranked."
        yield Diagnostic("inventory.missing", "warning", _FLEET, message, "Run `hearank import hosts`.")
    lately = history.failures.select(pl.col("host").filter(pl.col("start") >= history.as_of - _LATELY))
    # Looking a few names up in a large fleet is far quicker than the reverse.
    yield from unlisted_caveats(lately, history.service_intervals.select("host").join(lately, "host", "semi"))


def card_caveats(history: History) -> Iterator[Diagnostic]:
    present = history.cards.filter(pl.col("until").is_null()).group_by("host").len()
    if (crowded := history.serving.join(present, on="host").filter(pl.col("len") > pl.col("gpus"))).height:
        hosts = hosts_in(crowded)
        message = f"More cards than GPUs are on record for {named(hosts)}."
        remedy = "A failure may name a wrong serial or host, or a swap may be missing. See `hearank gpus --host`."
        yield Diagnostic("record.too-many-cards", "warning", hosts, message, remedy)
    if (undated := undated_renumberings(history, history.as_of - _LATELY)).height:
        hosts = hosts_in(undated)
        message = (
            f"The cards of {named(hosts)} were numbered anew at a reboot that is not on record. So a failure that "
            "gave only an index, before the list that showed it, counts against its host and no card."
        )
        remedy = "Give the time of that reboot with `hearank correct repair HOST --at TIME`."
        yield Diagnostic("record.renumbered", "warning", hosts, message, remedy)


def import_caveats(inventory: pl.DataFrame, failures: pl.DataFrame, aliases: Mapping[str, str]) -> Iterator[Diagnostic]:
    listed, failed = unify_names([rows.select("host").unique() for rows in (inventory, failures)], aliases)
    if failed.height and listed.join(failed, "host", "anti").is_empty() and not _has_fleet_outage(failures):
        message = (
            "This history names only hosts that failed. Unless that is the whole fleet, risks will come out too high "
            "and healthy hosts will be missing from the list."
        )
        remedy = "Add them with `hearank import hosts` or `hearank ingest`."
        yield Diagnostic("inventory.only-failed", "warning", _FLEET, message, remedy)
    if listed.height:
        yield from unlisted_caveats(failed, listed)


def _has_fleet_outage(failures: pl.DataFrame) -> bool:
    """Such a file names every host, however whole the inventory is."""
    fleet = as_service_intervals(failures.select("host").unique())
    marked, _ = mark_outages(failures.with_columns(ruling=pl.lit(None, pl.String)), fleet, HOUR)
    return marked.drop_nulls("outage")["host"].n_unique() > fleet.height / 2


def unlisted_caveats(failures: pl.DataFrame, inventory: pl.DataFrame) -> Iterator[Diagnostic]:
    if (unlisted := failures.join(inventory, "host", "anti")).height:
        hosts = hosts_in(unlisted)
        message = f"The inventory lacks {named(hosts)} that failed. Such hosts are not ranked."
        remedy = "Add them to the hosts table, or to fleet.aliases, unless they are pods, which move."
        yield Diagnostic("inventory.lacks-failed", "warning", hosts, message, remedy)


def target_caveats(history: History, target: list[str]) -> Iterator[Diagnostic]:
    seen = history.failures["category"].unique().sort()
    for category in target:
        if category not in seen:
            message = f"training.target names '{category}', which no failure has."
            setting = Subject("settings", "training.target")
            yield Diagnostic("record.unseen-target", "warning", setting, message, did_you_mean(category, seen).strip())


def hosts_in(rows: pl.DataFrame) -> Subject:
    return Subject("hosts", *rows["host"].unique().sort().to_list())


def named(hosts: Subject) -> str:
    return f"{count_of(len(hosts.names), 'host')} ({some_of(hosts.names, 5)})"


def named_hosts(rows: pl.DataFrame) -> str:
    return named(hosts_in(rows))

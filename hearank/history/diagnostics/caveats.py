"""What is amiss with a history. Lists carry these diagnostics, and `doctor` reports them too."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, LATEST, Diagnostic, Subject, count_of, did_you_mean, format_time, some_of
from hearank.domain.monitoring import LOG_SOURCES, kind_of
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.records import FROM_METRICS, as_service_intervals
from hearank.history.fleet import History
from hearank.history.incidents.flapping import FLAPPING_WINDOW
from hearank.history.incidents.outages import DECLARED, FLEET, group_of, mark_outages
from hearank.history.names.identity import unjoined_caveats
from hearank.history.names.matching import unify_names
from hearank.history.observation.gaps import FILES, record_end, unobserved_hosts, unobserved_spans

_LATELY = timedelta(days=30)
_LONG_QUIET = timedelta(days=21)
_NEWS = timedelta(days=7)
_REPEATED_OUTAGES, _OUTAGES_WITHIN = 3, timedelta(days=90)
_LONGEST_REPAIR = timedelta(days=60)
_FLEET = Subject("fleet")


def observation_caveats(history: History) -> Iterator[Diagnostic]:
    """Which hosts are unobserved, by which source, and since when."""
    unobserved = unobserved_hosts(history).sort("source", maintain_order=True)
    for (source, monitored), rows in unobserved.group_by("source", "monitored", maintain_order=True):
        hosts, since = hosts_in(rows), format_time(rows["until"].sort()[0])
        read_until = history.read_until.get(source) or history.monitored_until or history.as_of
        if source is None:
            message = f"No source has ever observed {named(hosts)}, so no failure of theirs would be seen."
            remedy = "Check their exporters, and fleet.aliases."
            yield Diagnostic("record.never-observed", "warning", hosts, message, remedy)
        elif monitored and history.as_of - read_until > UNOBSERVED_AFTER:
            message = (
                f"Monitoring was last read up to {format_time(read_until)} from {source}. That leaves "
                f"{named(hosts)} unobserved, and later failures are missing."
            )
            yield Diagnostic("record.source-behind", "warning", hosts, message, "Run `hearank ingest`.")
        elif monitored:
            message = (
                f"{named(hosts)} stopped reporting to {source}, the first at {since}, so the record may lack "
                "failures of theirs."
            )
            yield Diagnostic("record.stopped-reporting", "warning", hosts, message, "Check their exporters.")
        elif kind_of(source) in LOG_SOURCES:
            message = f"{named(hosts)} went unobserved at {since}, since {source} has not been read or has nothing new."
            yield Diagnostic("record.source-behind", "warning", hosts, message, "Run `hearank ingest`.")
        elif source != FILES:
            message = f"{named(hosts)} went unobserved at {since}, which is as far as {source} is said to cover."
            yield Diagnostic("record.coverage-ended", "warning", hosts, message, "Import newer failures.")
    if FILES in unobserved["source"] or (history.observed.is_empty() and record_end(history) < history.as_of):
        end = history.failures.filter(~pl.col("source").is_in(FROM_METRICS))["start"].sort()[-1].date()
        message = f"No failure is on record after {end} in the imported files, so their record seems to stop there."
        remedy = f"Import newer failures, say how far they reach with --covers-until, or pass --as-of {end}."
        yield Diagnostic("record.stops", "warning", _FLEET, message, remedy)
    elif history.observed.is_empty() and (newest := _newest_if_long_ago(history)):
        message = (
            f"The imported files have nothing after {newest.date()}, and the time since is taken to be free of "
            "failures."
        )
        remedy = "If it was not, import them. If it was, say so with --covers-until."
        yield Diagnostic("record.long-quiet", "warning", _FLEET, message, remedy)


def _newest_if_long_ago(history: History) -> datetime | None:
    newest = max(history.all_failures["start"].top_k(1), default=None)
    return newest if newest and newest + _LONG_QUIET < history.as_of < LATEST else None


def record_caveats(history: History) -> Iterator[Diagnostic]:
    yield from _unjoined_caveats(history.serving["host"], history.listed, history.observed)
    yield from observation_caveats(history)
    yield from _hole_caveats(history)
    yield from _outage_caveats(history)
    if (flapping := history.failures.filter("flapping", pl.col("start") >= history.as_of - FLAPPING_WINDOW)).height:
        hosts = hosts_in(flapping)
        message = (
            f"{named(hosts)} flapped, with {history.rules.flapping_at} or more incidents in {FLAPPING_WINDOW.days} "
            "days. Those raise no other host's risk."
        )
        remedy = "If they are false, see `hearank correct dismiss --help`."
        yield Diagnostic("record.flapping", "warning", hosts, message, remedy)
    stuck = history.all_failures.filter("open", pl.col("start") < history.as_of - _LONGEST_REPAIR).join(
        history.serving, "host", "semi"
    )
    if stuck.height:
        hosts = hosts_in(stuck)
        message = (
            f"A failure has been open for over {_LONGEST_REPAIR.days} days on {named(hosts)}. That keeps a host "
            "unranked, and hides its later incidents."
        )
        remedy = "If it was repaired, run `hearank correct repair`."
        yield Diagnostic("record.long-open", "warning", hosts, message, remedy)


def _unjoined_caveats(serving: pl.Series, listed: pl.Series, observed: pl.DataFrame) -> list[Diagnostic]:
    monitored = observed.filter("monitored")["host"].rle().struct["value"]
    return list(unjoined_caveats(*(serving.filter(serving.is_in(some.implode())) for some in (listed, monitored))))


def _hole_caveats(history: History) -> Iterator[Diagnostic]:
    """Recent time that lies between stated spans, and that no other source saw either."""
    resumed = history.observed.filter(~pl.col("monitored"), pl.col("since") > history.as_of - _LATELY)["since"]
    if resumed.is_empty():
        return
    holes = unobserved_spans(history).filter(pl.col("until").is_in(resumed.implode()))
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
        .filter(pl.col("outage") >= _REPEATED_OUTAGES, ~pl.col("group").is_in([FLEET, DECLARED]))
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
    yield from unlisted_caveats(
        history.failures.filter(pl.col("start") >= history.as_of - _LATELY), history.service_intervals
    )


def card_caveats(history: History) -> Iterator[Diagnostic]:
    present = history.cards.filter(pl.col("until").is_null()).group_by("host").len()
    if (crowded := history.serving.join(present, on="host").filter(pl.col("len") > pl.col("gpus"))).height:
        hosts = hosts_in(crowded)
        message = f"More cards than GPUs are on record for {named(hosts)}."
        remedy = "A failure may name a wrong serial or host, or a swap may be missing. See `hearank gpus --host`."
        yield Diagnostic("record.too-many-cards", "warning", hosts, message, remedy)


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
        remedy = "Add them to the hosts table, or to fleet.aliases."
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

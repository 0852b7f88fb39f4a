"""What is amiss with a history, in words. Lists carry these as notes, and `doctor` reports them too."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, LATEST, count_of, did_you_mean, format_time, some_of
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


def observation_caveats(history: History) -> Iterator[str]:
    """Which hosts are unobserved, by which source, and since when."""
    unobserved = unobserved_hosts(history).sort("source", maintain_order=True)
    for (source, monitored), hosts in unobserved.group_by("source", "monitored", maintain_order=True):
        since = format_time(hosts["until"].sort()[0])
        read_until = history.read_until.get(source) or history.monitored_until or history.as_of
        if source is None:
            yield (
                f"No source has ever observed {named_hosts(hosts)}, so no failure of theirs would be seen. "
                "Check their exporters, and fleet.aliases."
            )
        elif monitored and history.as_of - read_until > UNOBSERVED_AFTER:
            yield (
                f"Monitoring was last read up to {format_time(read_until)} from {source}. That leaves "
                f"{named_hosts(hosts)} unobserved, and later failures are missing. Run `hearank ingest`."
            )
        elif monitored:
            yield (
                f"{named_hosts(hosts)} stopped reporting to {source}, the first at {since}, so the record may lack "
                "failures of theirs. Check their exporters."
            )
        elif kind_of(source) in LOG_SOURCES:
            yield (
                f"{named_hosts(hosts)} went unobserved at {since}, since {source} has not been read or has nothing "
                "new. Run `hearank ingest`."
            )
        elif source != FILES:
            yield (
                f"{named_hosts(hosts)} went unobserved at {since}, which is as far as {source} is said to cover. "
                "Import newer failures."
            )
    if FILES in unobserved["source"] or (history.observed.is_empty() and record_end(history) < history.as_of):
        end = history.failures.filter(~pl.col("source").is_in(FROM_METRICS))["start"].sort()[-1].date()
        yield (
            f"No failure is on record after {end} in the imported files, so their record seems to stop there. "
            f"Import newer failures, say how far they reach with --covers-until, or pass --as-of {end}."
        )
    elif history.observed.is_empty() and (newest := _newest_if_long_ago(history)):
        yield (
            f"The imported files have nothing after {newest.date()}, and the time since is taken to be free of "
            "failures. If it was not, import them. If it was, say so with --covers-until."
        )


def _newest_if_long_ago(history: History) -> datetime | None:
    newest = max(history.all_failures["start"].top_k(1), default=None)
    return newest if newest and newest + _LONG_QUIET < history.as_of < LATEST else None


def record_caveats(history: History) -> Iterator[str]:
    yield from _unjoined_caveats(history.serving["host"], history.listed, history.observed)
    yield from observation_caveats(history)
    yield from _hole_caveats(history)
    yield from _outage_caveats(history)
    if (flapping := history.failures.filter("flapping", pl.col("start") >= history.as_of - FLAPPING_WINDOW)).height:
        yield (
            f"{named_hosts(flapping)} flapped, with {history.rules.flapping_at} or more incidents in "
            f"{FLAPPING_WINDOW.days} days. Those raise no other host's risk. "
            "If they are false, see `hearank correct dismiss --help`."
        )
    stuck = history.all_failures.filter("open", pl.col("start") < history.as_of - _LONGEST_REPAIR).join(
        history.serving, "host", "semi"
    )
    if stuck.height:
        yield (
            f"A failure has been open for over {_LONGEST_REPAIR.days} days on {named_hosts(stuck)}. That keeps a "
            "host unranked, and hides its later incidents. If it was repaired, run `hearank correct repair`."
        )


def _unjoined_caveats(serving: pl.Series, listed: pl.Series, observed: pl.DataFrame) -> list[str]:
    monitored = observed.filter("monitored")["host"].rle().struct["value"]
    return list(unjoined_caveats(*(serving.filter(serving.is_in(some.implode())) for some in (listed, monitored))))


def _hole_caveats(history: History) -> Iterator[str]:
    """Recent time that lies between stated spans, and that no other source saw either."""
    resumed = history.observed.filter(~pl.col("monitored"), pl.col("since") > history.as_of - _LATELY)["since"]
    if resumed.is_empty():
        return
    holes = unobserved_spans(history).filter(pl.col("until").is_in(resumed.implode()))
    for (until,), hosts in holes.sort("until").group_by("until", maintain_order=True):
        yield (
            f"No source covers {named_hosts(hosts)} from {format_time(hosts['since'].sort()[0])} to "
            f"{format_time(until)}, so that time is not learned from. "
            "Import its failures with --covers-from and --covers-until."
        )


def _outage_caveats(history: History) -> Iterator[str]:
    outages = (
        history.outages.group_by("outage")
        .agg(pl.n_unique("host"), pl.min("start"), pl.any("open"))
        .sort("start", "outage")
    )
    recent = outages.filter(pl.col("open") | (pl.col("start") >= history.as_of - _NEWS))
    if recent.height:
        names = some_of(
            [f"{name}, {count_of(hosts, 'host')}" for name, hosts in recent.select("outage", "host").rows()], 3, "; "
        )
        yield (
            f"Hosts failed together ({names}). That is treated as an outage, and counts against none of them. "
            "To overrule it, see `hearank correct not-outage --help`."
        )
    yield from (why for _, _, why in repeated_outages(history))


def repeated_outages(history: History) -> Iterator[tuple[str, datetime, str]]:
    """Each group that keeps failing as a whole, when it last did, and what to make of that."""
    repeated = (
        history.outages.group_by("outage")
        .agg(pl.min("start"))
        .filter(pl.col("start") >= history.as_of - _OUTAGES_WITHIN)
        .group_by(group=group_of(pl.col("outage")))
        .agg(pl.len(), pl.max("start"))
        .filter(pl.col("len") >= _REPEATED_OUTAGES, ~pl.col("group").is_in([FLEET, DECLARED]))
    )
    for group, times, newest in repeated.sort("group").iter_rows():
        why = (
            f"The {group} has failed as a whole {times} times in {_OUTAGES_WITHIN.days} days, which no host's risk "
            "includes. Check what its hosts share, such as power, cooling and switches."
        )
        yield group, newest, why


def inventory_caveats(history: History) -> Iterator[str]:
    if not history.has_inventory:
        known = "have failed or hold a listed GPU" if history.cards.height else "have failed"
        yield f"Only hosts that {known} are known, so the rest are not ranked. Run `hearank import hosts`."
    yield from unlisted_caveats(
        history.failures.filter(pl.col("start") >= history.as_of - _LATELY), history.service_intervals
    )


def card_caveats(history: History) -> Iterator[str]:
    present = history.cards.filter(pl.col("until").is_null()).group_by("host").len()
    if (crowded := history.serving.join(present, on="host").filter(pl.col("len") > pl.col("gpus"))).height:
        yield (
            f"More cards than GPUs are on record for {named_hosts(crowded)}. A failure may name a wrong serial or "
            "host, or a swap may be missing. See `hearank gpus --host`."
        )


def import_caveats(inventory: pl.DataFrame, failures: pl.DataFrame, aliases: Mapping[str, str]) -> Iterator[str]:
    listed, failed = unify_names([rows.select("host").unique() for rows in (inventory, failures)], aliases)
    if failed.height and listed.join(failed, "host", "anti").is_empty() and not _has_fleet_outage(failures):
        yield (
            "This history names only hosts that failed. Unless that is the whole fleet, risks will come out too high "
            "and healthy hosts will be missing from the list. Add them with `hearank import hosts` or `hearank ingest`."
        )
    if listed.height:
        yield from unlisted_caveats(failed, listed)


def _has_fleet_outage(failures: pl.DataFrame) -> bool:
    """Such a file names every host, however whole the inventory is."""
    fleet = as_service_intervals(failures.select("host").unique())
    marked, _ = mark_outages(failures.with_columns(ruling=pl.lit(None, pl.String)), fleet, HOUR)
    return marked.drop_nulls("outage")["host"].n_unique() > fleet.height / 2


def unlisted_caveats(failures: pl.DataFrame, inventory: pl.DataFrame) -> Iterator[str]:
    if (unlisted := failures.join(inventory, "host", "anti")).height:
        yield (
            f"The inventory lacks {named_hosts(unlisted)} that failed. Such hosts are not ranked: "
            "add them to the hosts table, or to fleet.aliases."
        )


def target_caveats(history: History, target: list[str]) -> Iterator[str]:
    seen = history.failures["category"].unique().sort()
    for category in target:
        if category not in seen:
            yield f"training.target names '{category}', which no failure has.{did_you_mean(category, seen)}"


def named_hosts(rows: pl.DataFrame) -> str:
    hosts = rows["host"].unique().sort().to_list()
    return f"{count_of(len(hosts), 'host')} ({some_of(hosts, 5)})"

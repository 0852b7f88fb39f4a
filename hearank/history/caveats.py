"""What is amiss with a history, in words. Lists carry these as notes, and `doctor` reports them too."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from hearank.core.text import count_of, did_you_mean, some_of
from hearank.core.times import format_time
from hearank.history.fleet import History
from hearank.history.observation import record_end

_MONITORING_LAG = timedelta(days=1)
_LATELY = timedelta(days=30)
_LONGEST_REPAIR = timedelta(days=60)


def record_caveats(history: History) -> Iterator[str]:
    if history.monitored_until and history.as_of - history.monitored_until > _MONITORING_LAG:
        yield f"Monitoring was last read up to {format_time(history.monitored_until)}. Later failures are missing."
    elif (end := record_end(history)) < history.as_of:
        yield (
            f"No failure is on record after {end.date()}, so the record seems to stop there and risks come out "
            f"too low. Import newer failures, or pass --as-of {end.date()}."
        )
    serving = history.spells.filter(pl.col("in_service_until").is_null())
    stuck = history.failures.filter("open", pl.col("start") < history.as_of - _LONGEST_REPAIR).join(
        serving, "host", "semi"
    )
    if stuck.height:
        yield (
            f"A failure has been open for over {_LONGEST_REPAIR.days} days on {_named(stuck)}. That keeps a host "
            "unranked, and hides its later incidents. If it was repaired, run `hearank correct repair`."
        )


def inventory_caveats(history: History) -> Iterator[str]:
    if not history.has_inventory:
        yield "Only hosts that have failed are known, so the rest are not ranked. Run `hearank import hosts`."
    unlisted = history.failures.filter(pl.col("start") >= history.as_of - _LATELY).join(history.spells, "host", "anti")
    if unlisted.height:
        yield (
            f"The inventory lacks {_named(unlisted)} that failed in the last {_LATELY.days} days. Such hosts are not "
            "ranked: add them to the hosts table, or to fleet.aliases."
        )


def target_caveats(history: History, target: list[str]) -> Iterator[str]:
    seen = history.failures["category"].unique().sort()
    for category in target:
        if category not in seen:
            yield f"training.target names '{category}', which no failure has.{did_you_mean(category, seen)}"


def _named(rows: pl.DataFrame) -> str:
    hosts = rows["host"].unique().sort().to_list()
    return f"{count_of(len(hosts), 'host')} ({some_of(hosts, 5)})"

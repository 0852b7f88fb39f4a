"""A host numbers its cards anew as it boots, and only the next look at it, such as a table, shows that."""

from collections.abc import Callable
from datetime import datetime

import polars as pl

from hearank.core import HOUR
from hearank.domain.cards import plain_name
from hearank.domain.installations import RENUMBERINGS
from hearank.history.fleet import History

_TIME, _LAST_OLD, _FIRST_NEW = pl.col("time"), pl.col("last_old"), pl.col("first_new")


def derive_renumberings(
    installations: pl.DataFrame, sightings: pl.DataFrame, tables: Callable[[], pl.DataFrame]
) -> pl.DataFrame:
    """`RENUMBERINGS`. `tables` gives the `first` and `last` time of each `host`'s cards in undated tables."""
    former = installations.drop_nulls("until").select("host", "gpu", since="until", former="index")
    moved = installations.join(former, on=["host", "gpu", "since"]).filter(pl.col("index") != pl.col("former"))
    if moved.is_empty():
        return RENUMBERINGS.to_frame()
    # A sighting is of some moment in the hour before it.
    looks = pl.concat([tables(), sightings.select("host", "first", pl.col("last") - HOUR)])
    return (
        moved.select("host", "gpu", "index", first_new="since")
        .join(looks, on="host")
        .filter((pl.col("first") == _FIRST_NEW).any().over("host", "first_new"))  # or else a source stated the time
        .filter(pl.col("first") < _FIRST_NEW, pl.col("last") < _FIRST_NEW)
        .group_by("host", "gpu", "index", "first_new")
        .agg(last_old=pl.max("last"))
        .select(list(RENUMBERINGS))
        .sort(pl.all())
    )


def with_boots(history: History) -> pl.DataFrame:
    """The renumberings, with the `first_boot` and `last_boot` between their two looks. Null if none is on record."""
    renumberings = history.renumberings
    boots = _boots(history, renumberings["host"])
    spans = renumberings.select("host", "last_old", "first_new").unique().join(boots, on="host")
    # A host that had lost a card was booted by the next look at the latest.
    between = spans.filter(pl.coalesce("lost", "time").is_between(_LAST_OLD, _FIRST_NEW))
    time = pl.min_horizontal(_TIME, _FIRST_NEW)
    found = between.group_by("host", "first_new").agg(first_boot=time.min(), last_boot=time.max())
    return renumberings.join(found, on=["host", "first_new"], how="left")


def undated_renumberings(history: History, since: datetime) -> pl.DataFrame:
    """Those shown since a time with no boot on record, in whose span a failure names one of the indexes."""
    if (recent := history.renumberings.filter(since < _FIRST_NEW)).is_empty():
        return recent
    undated = with_boots(history).filter(since < _FIRST_NEW, pl.col("first_boot").is_null())
    named = undated.join(history.failures.select("host", "start", index=plain_name(pl.col("gpu"))), ["host", "index"])
    return named.filter(pl.col("start").is_between(_LAST_OLD, _FIRST_NEW))


def _boots(history: History, hosts: pl.Series) -> pl.DataFrame:
    """The `time` of each reboot that was seen, repair that was recorded, and return from a GPU that was `lost`."""
    is_wanted, start = pl.col("host").is_in(hosts.implode()), pl.col("start")
    next_incident = pl.when("opens_incident").then(start).shift(-1).backward_fill().over("host")
    back = pl.min_horizontal(pl.when(pl.col("end") > start).then("end"), next_incident)
    failures = history.failures.filter(is_wanted).sort("host", "start", maintain_order=True)
    parts = (
        history.absences.filter(is_wanted).select("host", time="rebooted"),
        history.repairs.filter(is_wanted).select("host", "time"),
        failures.with_columns(time=back).filter(category="gpu_lost").select("host", "time", lost="start"),
    )
    return pl.concat(parts, how="diagonal")

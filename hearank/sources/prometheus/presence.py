"""Which GPUs reported from which hosts, hour by hour."""

from datetime import timedelta

import polars as pl

from hearank.core import HOUR, Span, floor_hour
from hearank.domain.monitoring import GAPS, LINEUP, SIGHTINGS, merge_runs
from hearank.domain.records import TIME
from hearank.sources.prometheus.attributes import ATTRIBUTE, attribute_labels
from hearank.sources.prometheus.cards import card_labels
from hearank.sources.prometheus.exporters import DCGM, Signal
from hearank.sources.prometheus.scope import Scope, ranged

# Presence is counted in slots, not samples, so that it needs no scrape interval and counts no replica twice.
_SLOTS = 12
_SLOT = HOUR / _SLOTS


def read_presence(scope: Scope, span: Span) -> pl.DataFrame:
    """One row a GPU and whole hour, whose `value` is the share of that hour in which the GPU reported.

    A host first seen in an unfinished last hour has rows at the span's end, so that it need not wait to be ranked.
    """
    (start, end), labels = span, [*scope.server.metadata.values(), *card_labels(scope)]
    models = scope.naming.model_labels if DCGM.model in labels else []
    labels += [*models, *(label for some in attribute_labels(scope).values() for label in some)]
    by, whole_until = scope.by_gpu(*labels), floor_hour(end)

    def reporting(grouping: str, *over: timedelta) -> str:
        return " or ".join(f"max by {grouping} ({ranged('count', name, *over)})" for name in scope.heartbeats)

    def cards(length: timedelta) -> str:
        if not (identified := [name for name in scope.heartbeats if scope.identity(name)]):
            return reporting(by, length)
        known = scope.identified(identified[0], ranged("count", identified[0], length), labels, length)
        return f"max by {by} ({known}) or on {scope.by_host(*scope.naming.uuid_labels)} ({reporting(by, length)})"

    found = [scope.frame([], labels)]
    if scope.heartbeats and whole_until > start:
        # 59 minutes hold the hour's 12 steps, whichever ends of a range the server includes.
        shares = f"count_over_time(({cards(_SLOT)})[59m:{_SLOT.seconds}s]) / {_SLOTS}"
        found.append(scope.hourly(shares, (start, whole_until), labels, halvings=scope.halvings))
    if scope.heartbeats and end > whole_until:
        rest, host = end - whole_until, scope.by_host()
        newcomers = cards(rest)
        if whole_until > start:
            newcomers = f"({newcomers}) unless on {host} ({reporting(host, HOUR, rest)})"
        found.append(scope.at(newcomers, end, labels, halvings=scope.halvings).with_columns(value=0.0))
    presence, index = pl.concat(found), pl.col("index")
    if len(models) > 1:  # so that `metadata` needs no setting for another exporter
        presence = presence.with_columns(pl.coalesce(f"label.{label}" for label in models))
    if not scope.rows(Signal.IDENTITY) and len(scope.exporters) < 2:
        return presence
    # One exporter, or one part of an hour, may know a card's slot where another does not.
    return presence.with_columns(pl.when(index != "").then(index).otherwise(index.max().over("host", "gpu", "time")))


def as_sightings(presence: pl.DataFrame, metadata: dict[str, str]) -> pl.DataFrame:
    fields = [pl.max(f"label.{label}").alias(name) for name, label in sorted(metadata.items())]
    found = {name.removeprefix(ATTRIBUTE): name for name in presence.columns if name.startswith(ATTRIBUTE)}
    fields += [pl.max(column).alias(name) for name, column in found.items()]
    labels = pl.col("labels").struct.json_encode() if fields else pl.lit("{}")
    for name in found:  # so that a host that lacks one is the same whatever its neighbours have
        labels = labels.str.replace(f',"{name}":null|"{name}":null,?', "")
    member = pl.concat_str("index", "gpu", separator="=").str.replace_all(" ", "_")
    hours = (
        presence.with_columns(member=member)
        .group_by("host", "cluster", "time")
        .agg(
            gpus=pl.col("member").unique().sort(),
            labels=pl.struct(fields) if fields else pl.lit(None),
        )
        .with_columns(
            pl.col("gpus").list.join(" "),
            labels=labels,
            first="time",
            last="time",
        )
    )
    return merge_runs(hours, LINEUP).cast(SIGHTINGS)


def as_coverage(presence: pl.DataFrame) -> pl.DataFrame:
    """For each host and hour, the mean share of the hour in which its GPUs reported."""
    # An upgrade that renames a label splits a GPU's hour between two rows.
    gpus = presence.group_by("host", "time", "gpu").agg(pl.sum("value").clip(upper_bound=1))
    return gpus.group_by("host", "time").agg(coverage=pl.mean("value"))


def as_gaps(presence: pl.DataFrame, span: Span) -> pl.DataFrame:
    """The hours for part of which even the best-heard GPU was silent."""
    hours = pl.DataFrame({"time": pl.datetime_range(*span, HOUR, closed="right", eager=True)}).cast(TIME)
    heard = presence.group_by("time", "host", "gpu").agg(pl.sum("value")).group_by("time").agg(pl.max("value"))
    minutes = (60 * (1 - pl.col("value").fill_null(0))).round()
    silent = hours.join(heard, on="time", how="left").select("time", minutes=minutes)
    return silent.filter(pl.col("minutes") > 0).cast(GAPS)


def without_pauses(gaps: pl.DataFrame, pace: timedelta) -> pl.DataFrame:
    """Scrapes that are further apart than slots leave some empty, which is no gap."""
    if pace <= _SLOT:
        return gaps
    minutes = 60 - (60 - pl.col("minutes")) * (pace / _SLOT)
    return gaps.with_columns(minutes=minutes.round()).filter(pl.col("minutes") > pace.seconds / 60).cast(GAPS)

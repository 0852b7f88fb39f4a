"""Watching each host from a repair until it fails again, or until no one could have seen that."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core import DAY, EARLIEST, HOUR, LATEST
from hearank.domain.records import TIME
from hearank.history.cards.blame import numbered
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.fleet import History
from hearank.history.incidents.flapping import FLAPPING_WINDOW
from hearank.history.incidents.merging import IS_TICKET, OVER_AT, lazy_incidents
from hearank.history.observation.gaps import unobserved_spans
from hearank.history.repairs import KIND, told_of_hosts, told_with_failures
from hearank.history.runs import before, latest_before

WATCH_DAYS = 30
LATEST_REPAIR = 14 * DAY  # after the host is back. Later work is taken to be about something else
_SINCE, _UNTIL, _BACK, _NEXT = pl.col("since"), pl.col("until"), pl.col("back"), pl.col("next_start")
_KIND, _TIME = pl.col("kind"), pl.col("time")


@dataclass(frozen=True)
class Followed:
    # A row a repair, oldest first: its `host`, `kind` and `category`, `since` when and for how many `days` it was
    # watched, and whether it `relapsed`, in the `same_category` and the `same_slot`.
    # A late one `waited` some days on a running host, which are in the row of what had been done before it.
    watches: pl.DataFrame
    starts: pl.Series  # of the whole fleet's incidents, counted as relapses are
    left_out: dict[str, int]  # incidents, by the reason


def follow(history: History, start: datetime) -> Followed:
    """The incidents from `start` on, up to the history's as-of time."""
    away = _away(history)
    incidents = _running_from(_incidents(history), away, history).rename({"since": "back"})
    asked = incidents.filter(pl.col("start") >= start)
    reasons = {
        "repeats of a flapping host": pl.col("repeats_a_flap"),
        "still open": pl.col("open"),
        "whose host failed again before it was back": _NEXT <= _BACK,
        "whose host was not seen in service again": history.as_of <= _BACK,
    }
    reason = asked.select(pl.coalesce(pl.when(fits).then(pl.lit(why)) for why, fits in reasons.items())).to_series()
    stages = _stages(asked.filter(reason.is_null()).drop("until"), _repairs(history, incidents), away, history)
    left_out = {why: count for why in reasons if (count := int((reason == why).sum()))}
    return Followed(_outcomes(stages), asked.filter(~pl.col("repeats_a_flap"))["start"], left_out)


def _incidents(history: History) -> pl.DataFrame:
    """Each with `since` when it was over, and the start, category and slot of its host's next."""
    # A ticket that was merely written late did not keep the host down.
    is_afterword = IS_TICKET & pl.col("follows_up") & pl.col("end").is_null() & ~pl.col("open")
    ends = (
        numbered(history.failures)
        .group_by("incident", maintain_order=True)
        .agg(pl.any("open"), since=OVER_AT.filter(~is_afterword).max())
    )
    # Where hosts have one card, the slot says nothing.
    slot = pl.when(pl.col("slot").drop_nulls().n_unique() > 1).then("slot")
    blamed = blamed_incidents(history, usual_gpus=1).select("card", slot, "flapping")
    causes = lazy_incidents(history.failures).select("host", "start", "category").collect()
    host, start, flapping = pl.col("host"), pl.col("start"), pl.col("flapping")
    follows = before(flapping) & (start - before(start) <= FLAPPING_WINDOW)
    return ends.with_columns(*causes, *blamed).with_columns(
        pl.when(host == host.shift(-1)).then(pl.col("start", "category", "slot").shift(-1)).name.prefix("next_"),
        repeats_a_flap=flapping & follows.fill_null(False),
    )


def _away(history: History) -> pl.DataFrame:
    """The spans in which each host was out of service or unobserved, with the start of the `one_after`."""
    earliest, latest = pl.lit(EARLIEST, TIME), pl.lit(LATEST, TIME)
    hosts = history.failures.select(pl.col("host").unique())
    served = history.service_intervals.join(hosts, on="host").select(
        "host", since=pl.col("in_service_from").fill_null(earliest), until=pl.col("in_service_until").fill_null(latest)
    )
    # A mark at the end of time gives a retired host its last span.
    served = pl.concat([served, hosts.with_columns(since=latest, until=latest)]).sort("host", "since")
    spans = [
        served.select("host", since=latest_before(_UNTIL).fill_null(earliest), until=_SINCE),
        unobserved_spans(history).join(hosts, on="host"),
        hosts.with_columns(since=pl.lit(history.as_of, TIME), until=latest),
    ]
    apart = (latest_before(_UNTIL) < _SINCE).fill_null(True)
    return (
        pl.concat(spans)
        .filter(_SINCE < _UNTIL)
        .sort("host", "since")
        .group_by(apart.cum_sum().alias("span"), maintain_order=True)
        .agg(pl.first("host"), left=_SINCE.min(), returned=_UNTIL.max())
        .select("host", "left", "returned", one_after=pl.col("left").shift(-1).over("host"))
    )


def _running_from(rows: pl.DataFrame, away: pl.DataFrame, history: History) -> pl.DataFrame:
    """Put off `since` while the host is away, and add `until` when it then stayed in sight."""
    # A host that goes away so soon was never back: it is in repair, though its failure has no end that says so.
    soon = _SINCE + history.rules.merge_gap + HOUR
    gone = (pl.col("left") <= soon) & (pl.col("left") < _NEXT).fill_null(True)
    return (
        rows.sort("since")
        .join_asof(
            away,
            left_on="since",
            right_on="returned",
            by="host",
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .with_columns(
            since=pl.when(gone).then("returned").otherwise("since"),
            until=pl.when(gone).then("one_after").otherwise("left"),
        )
        .drop("left", "returned", "one_after")
    )


def _repairs(history: History, incidents: pl.DataFrame) -> pl.DataFrame:
    """The `incident`, `time` and `kind` of each. Work on a host is about its newest incident, and no earlier one."""
    newest = incidents.select("incident", "host", "start", at_fault=pl.when(pl.col("card").is_not_null()).then("slot"))
    told = (
        told_of_hosts(history)
        .sort("time")
        .join_asof(newest.sort("start"), left_on="time", right_on="start", by="host", check_sortedness=False)
        .filter(pl.col("incident").is_not_null(), (pl.col("slot") == pl.col("at_fault")).fill_null(True))
    )
    nothing = incidents.select("incident", time="start", kind=pl.lit("none", KIND))
    return pl.concat([nothing, told_with_failures(history), told.select(nothing.columns)])


def _stages(incidents: pl.DataFrame, repairs: pl.DataFrame, away: pl.DataFrame, history: History) -> pl.DataFrame:
    """A row for each incident as its host came back, and one more for each greater repair that was made after that."""
    repairs = repairs.join(incidents, on="incident")
    in_time, rank = _TIME <= _BACK + LATEST_REPAIR, _KIND.to_physical()
    rebuilt = repairs.filter(~in_time, kind="swap").group_by("incident").agg(rebuilt=_TIME.min())
    # No relapse can come within the merge gap, so a repair in it has waited for nothing.
    since = pl.when(_BACK + history.rules.merge_gap < _TIME).then(_TIME).otherwise(_BACK)
    stages = _running_from(repairs.filter(in_time).with_columns(since=since), away, history)
    return (
        stages.sort("incident", "since", rank, descending=[False, False, True])
        .filter((rank > rank.cum_max().shift().over("incident")).fill_null(True))
        .join(rebuilt, on="incident", how="left", maintain_order="left")
        .with_columns(until=pl.min_horizontal(_UNTIL, "rebuilt", _SINCE.shift(-1).over("incident")))
    )


def _outcomes(stages: pl.DataFrame) -> pl.DataFrame:
    until = pl.min_horizontal(_UNTIL, _SINCE + WATCH_DAYS * DAY)
    # A failure at the very moment of a swap or a retirement is the old hardware's.
    relapsed = (until >= _NEXT).fill_null(False)
    watches = stages.select(
        "host",
        "category",
        "since",
        kind=_KIND.cast(pl.String),
        waited=(_SINCE - _BACK) / DAY,
        days=(pl.min_horizontal(until, _NEXT) - _SINCE) / DAY,
        relapsed=relapsed,
        same_category=pl.when(relapsed).then(pl.col("category") == pl.col("next_category")),
        same_slot=pl.when(relapsed).then(pl.col("slot") == pl.col("next_slot")),
    )
    return watches.filter(pl.col("days") > 0).sort("since", "host")

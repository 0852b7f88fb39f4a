"""Applying operators' dismissals and repairs to judged events."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.faults import IS_FOLLOWED, NOT_BACK, OF_READINGS
from hearank.domain.liveness import restarts
from hearank.domain.pools import Selector, select_hosts
from hearank.domain.records import TIME
from hearank.history.events.drains import MAY_KEEP_DOWN
from hearank.history.incidents.merging import KNOWN_OVER_AT, OVER_AT

_SHOWN_TO = timedelta(minutes=1)  # tables leave the seconds out, so a time copied from one may be this early


def apply_corrections(
    judged: pl.DataFrame,
    corrections: pl.DataFrame,
    sightings: pl.DataFrame,
    changes: pl.DataFrame,
    renames: Mapping[str, str],
) -> pl.DataFrame:
    """Give dismissed failures the verdict `dismissed`, and end at a repair those that were still open then.

    Also add `ruling`, which is an operator's word on whether a failure was part of an outage.
    All frames but `changes` have been renamed. Like any end, a repair is hidden from earlier times by `events_until`.
    """
    judged = judged.with_columns(ruling=pl.lit(None, pl.String))
    for ranged in corrections.filter(pl.col("host").is_null(), pl.col("action").is_null()).iter_rows(named=True):
        members = ranged["members"] and [renames.get(host, host) for host in json.loads(ranged["members"])]
        covered = in_range((ranged["start"], ranged["end"]), ranged["category"], members) & (
            pl.col("verdict") == "failure"
        )
        column, value = ("verdict", "dismissed") if ranged["kind"] == "dismissal" else ("ruling", ranged["kind"])
        judged = judged.with_columns(pl.when(covered).then(pl.lit(value)).otherwise(column).alias(column))
    if corrections.is_empty():
        return judged
    numbered = judged.with_row_index()
    start, since, until = pl.col("start"), pl.col("since"), pl.col("until")
    corrected = numbered.filter(MAY_KEEP_DOWN).join(
        corrections.select("host", "kind", since="start", until="end"), on="host"
    )
    dismissed = corrected.filter(start.is_between(since, until), kind="dismissal", verdict="failure")["index"]
    repairs = corrected.filter(start <= since, since < KNOWN_OVER_AT, kind="repair")
    repairs = (
        _confirmed(_after_a_restart(repairs, changes, renames), judged, sightings)
        .sort("since")
        .unique("index", keep="first")
    )
    return (
        numbered.join(repairs.rename({"since": "repaired"}), on="index", how="left", maintain_order="left")
        .with_columns(
            verdict=pl.when(pl.col("index").is_in(dismissed.implode())).then(pl.lit("dismissed")).otherwise("verdict"),
            end=pl.coalesce("repaired", "end"),
            end_known=pl.when(pl.col("repaired").is_null()).then("end_known").otherwise("confirmed"),
            open=pl.col("open") & pl.col("repaired").is_null(),
        )
        .select(judged.columns)
    )


def _after_a_restart(repairs: pl.DataFrame, changes: pl.DataFrame, renames: Mapping[str, str]) -> pl.DataFrame:
    """No card is pulled from a running host. So a lost GPU's repair waits until its host has `restarted`."""
    is_loss = (IS_FOLLOWED & pl.col("signal").is_in(OF_READINGS)).fill_null(False)
    if (losses := repairs.filter(is_loss)).is_empty():
        return repairs.with_columns(restarted=pl.lit(None, TIME))
    own = changes.with_columns(pl.col("host").replace(renames)).join(losses, on="host", how="semi")
    later = losses.join(restarts(own), on="host").filter(pl.col("time") > pl.col("start"))
    repairs = repairs.join(later.group_by("index").agg(restarted=pl.min("time")), on="index", how="left")
    return repairs.filter(~is_loss | pl.col("restarted").is_not_null())


def _confirmed(repairs: pl.DataFrame, judged: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """The `index` and `since` of those that end their failure, and when that was `confirmed`, if only later.

    Monitoring sees a fault end for as long as it sees the card. So a repair waits until the host has reported without
    that card, and is void if the card went on reporting with its fault.
    """
    since, seen, first = pl.col("since"), pl.col("seen"), pl.col("first")
    if not repairs.select(IS_FOLLOWED.any()).item():
        return repairs.select("index", "since", confirmed=pl.lit(None, TIME))
    handed_on = judged.filter(signal=NOT_BACK).select(pl.struct("host", "gpu", end_known="start")).to_series()
    over = pl.when(~pl.struct("host", "gpu", "end_known").is_in(handed_on.implode()), ~pl.col("open"))
    faults = repairs.filter(IS_FOLLOWED).select("index", "since", "host", "gpu", over=over.then(KNOWN_OVER_AT))
    has_card = (pl.col("gpus") + " ").str.contains("=" + pl.col("gpu") + " ", literal=True).fill_null(True)
    last_seen = pl.col("last").clip(upper_bound="over").filter(has_card, (first <= pl.col("over")).fill_null(True))
    watched = (
        faults.join(sightings, on="host")
        .with_columns(seen=last_seen.max().over("index", "since"))
        .drop_nulls("seen")
        .group_by("index", "since", "seen")
        .agg(left=pl.coalesce(first.filter(first > seen).min().clip(upper_bound=pl.first("over")), pl.first("over")))
    )
    confirmed = pl.max_horizontal("left", "restarted")
    # A sighting is dated by the end of its hour.
    holds = seen.is_null() | ((seen < since + HOUR) & pl.col("left").is_not_null())
    return (
        repairs.join(watched, on=["index", "since"], how="left")
        .filter(holds)
        .select("index", "since", confirmed=pl.when(since < confirmed).then(confirmed))
    )


def in_range(span: Span, category: str | None, hosts: Sequence[str] | None) -> pl.Expr:
    covered = pl.col("start").is_between(*span, closed="left")
    if category:
        covered &= pl.col("category").str.to_lowercase() == category.lower()
    return covered if hosts is None else covered & pl.col("host").is_in(hosts)


def range_covering(corrections: pl.DataFrame) -> pl.Expr:
    """For each failure, the number of the first dismissal of a range that covers it."""
    numbers = [
        pl.when(in_range((start, end), category, members and json.loads(members))).then(pl.lit(number, pl.Int64))
        for number, start, end, category, members in corrections.filter(pl.col("host").is_null(), kind="dismissal")
        .select("id", "start", "end", "category", "members")
        .iter_rows()
    ]
    return pl.coalesce(*numbers, pl.lit(None, pl.Int64))


def hosts_during(service_intervals: pl.DataFrame, span: Span, selector: Selector) -> list[str]:
    """The hosts that had this metadata at some time in the span."""
    began, lasted = pl.col("in_service_from") < span[1], pl.col("in_service_until") >= span[0]
    return sorted(
        set(select_hosts(service_intervals.filter(began.fill_null(True), lasted.fill_null(True)), selector)["host"])
    )


def incident_at(failures: pl.DataFrame, at: datetime) -> Span | None:
    """The starts of the first and last failure of one host's incident that began, or was going on, at a time."""
    spans = failures.group_by(pl.col("opens_incident").cum_sum()).agg(
        first=pl.min("start"), last=pl.max("start"), over=OVER_AT.max()
    )
    found = spans.filter(pl.col("first") < at + _SHOWN_TO, pl.col("over") >= at).sort("first")
    return next(found.select("first", "last").iter_rows(), None)

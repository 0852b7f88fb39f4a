"""Applying operators' dismissals and repairs to judged events."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import polars as pl

from hearank.core import Span
from hearank.domain.pools import Selector, select_hosts
from hearank.history.events.drains import MAY_KEEP_DOWN
from hearank.history.incidents.merging import KNOWN_OVER_AT, OVER_AT

_SHOWN_TO = timedelta(minutes=1)  # tables leave the seconds out, so a time copied from one may be this early


def apply_corrections(judged: pl.DataFrame, corrections: pl.DataFrame, renames: Mapping[str, str]) -> pl.DataFrame:
    """Give dismissed failures the verdict `dismissed`, and end at a repair those that were still open then.

    Also add `ruling`, which is an operator's word on whether a failure was part of an outage.
    Both frames must spell hosts alike. Like any other end, a repair is hidden from earlier times by `events_until`.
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
    corrected = (
        numbered.filter(MAY_KEEP_DOWN)
        .join(corrections.select("host", "kind", since="start", until="end"), on="host")
        .group_by("index")
        .agg(
            dismissed=start.is_between(since, until).filter(kind="dismissal", verdict="failure").any(),
            repaired=since.filter(pl.col("kind") == "repair", start <= since, since < KNOWN_OVER_AT).min(),
        )
    )
    return (
        numbered.join(corrected, on="index", how="left", maintain_order="left")
        .with_columns(
            verdict=pl.when("dismissed").then(pl.lit("dismissed")).otherwise("verdict"),
            end=pl.coalesce("repaired", "end"),
            end_known=pl.when(pl.col("repaired").is_null()).then("end_known"),
            open=pl.col("open") & pl.col("repaired").is_null(),
        )
        .select(judged.columns)
    )


def in_range(span: Span, category: str | None, hosts: Sequence[str] | None) -> pl.Expr:
    covered = pl.col("start").is_between(*span, closed="left")
    if category:
        covered &= pl.col("category").str.to_lowercase() == category.lower()
    return covered if hosts is None else covered & pl.col("host").is_in(hosts)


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

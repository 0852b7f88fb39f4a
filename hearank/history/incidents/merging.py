"""Merging a host's failures into incidents."""

from datetime import datetime, timedelta
from typing import Annotated, TypedDict

import polars as pl

from hearank.core import DAY, LATEST
from hearank.domain.records import EVENTS, moment
from hearank.history.runs import latest_before
from hearank.history.status.waves import CRASH

_NEVER = moment(LATEST)
# When a failure stopped keeping its host down: never if it is open, and at once if it is instantaneous.
OVER_AT = pl.when("open").then(_NEVER).otherwise(pl.coalesce("end", "start"))
# A fault's end may be learnt only later, as when its host was silent. Until then the host was held to be down.
KNOWN_OVER_AT = pl.coalesce("end_known", OVER_AT)
# For failures in order: until when the host's earlier ones kept it down.
DOWN_UNTIL = latest_before(OVER_AT)

# A row of a failures table, which a person may have written some time after the fault.
IS_TICKET = pl.col("signal") == "reported"
# A bare date is its midnight, in some zone.
IS_ON_THE_HOUR = pl.col("start") == pl.col("start").dt.truncate("1h")
# Of failures at one instant, causes go before their effects: a memory error leads to a remap, and a lost GPU takes
# its links down. A site's own categories come next, and `other` last.
_CAUSES_FIRST = {"dbe": 0, "gpu_lost": 1, "gsp": 2, "nvlink": 3, "row_remap": 4, "other": 6}
PRECEDENCE = pl.col("category").replace_strict(_CAUSES_FIRST, default=5, return_dtype=pl.Int8)
_ACTION_DUE = 154  # the Xid that says a reset is needed, and not why
_UNKNOWN_AT_START = ("end", "open")
# How far a metric's time may be from the log's for the same failure: a scrape interval, and clocks that differ.
_SKEW = timedelta(minutes=5)


def mark_incidents(failures: pl.DataFrame, gap: timedelta) -> pl.DataFrame:
    """Sort failures and add `opens_incident`, which depends only on the host's earlier failures.

    The marks `follows_up` and `flapping` are added as false, for `tickets.py` and `flapping.py` to set.
    """
    rest = [name for name in EVENTS if name not in ("host", "start", *_UNKNOWN_AT_START)]
    # No one knows when a forgotten ticket's repair really ended, so it takes in only the failures of its first day.
    reach = pl.when(pl.col("back_because").is_null()).then(OVER_AT).otherwise(OVER_AT.clip(None, pl.col("start") + DAY))
    quiet_for, opens, is_crash = (
        pl.col("start") - latest_before(reach),
        pl.col("opens_incident"),
        pl.col("signal") == CRASH,
    )
    marked = failures.sort("host", "start", PRECEDENCE, *rest, *_UNKNOWN_AT_START).with_columns(
        opens_incident=(quiet_for > gap).fill_null(True), follows_up=False, flapping=False
    )
    if CRASH not in marked["signal"]:
        return marked
    # A host that crashes again had booted and was back at work, however soon it comes.
    again = is_crash & ~pl.when(is_crash).then(opens.cum_sum()).is_first_distinct() & (quiet_for > timedelta(0))
    return marked.with_columns(opens | again.fill_null(False))


class Incident(TypedDict):
    host: Annotated[str, "Its host's name."]
    start: Annotated[datetime, "When it began."]
    end: Annotated[datetime | None, "Null while it is open."]
    category: Annotated[str, "Its cause, such as `dbe` or `gpu_lost`."]
    xids: Annotated[list[int], "The driver's error codes."]
    gpus: Annotated[list[str], "The cards or slots that its evidence names."]
    sources: Annotated[list[str], "The kinds of source that saw it."]
    events: Annotated[int, "How many pieces of evidence it is made of."]
    detail: Annotated[str | None, "Their words."]
    outage: Annotated[str | None, "The outage that it was part of. It then counts against no host."]


def merge_incidents(failures: pl.DataFrame) -> pl.DataFrame:
    """One row an incident, oldest first, named for its cause. Its `end` is null while it is open."""
    return lazy_incidents(failures).sort("start", "host").collect()


def lazy_incidents(failures: pl.DataFrame) -> pl.LazyFrame:
    """The same in order of host, for a caller that wants only some columns. The lists and the words cost the most."""
    first_seen = pl.when("opens_incident").then("start").forward_fill()
    # The log says exactly when and what, so it stands in for a metric that saw the trouble at about the same time.
    logged = (pl.col("source") == "log") & (pl.col("start") - first_seen <= _SKEW)
    echo = (pl.col("source") == "prometheus") & _in_its_incident(logged) & (pl.col("start") - first_seen <= _SKEW)
    # A drain or a ticket that names no cause yields to whatever does.
    vague = (pl.col("category") == "other") & (pl.col("xid").fill_null(_ACTION_DUE) == _ACTION_DUE)
    # A ticket from another time than the machine's evidence adds its words, and never dates the incident.
    seen_by_machine = pl.when(~IS_TICKET).then("start").min().over("incident")
    is_late = (pl.col("start") - seen_by_machine > _SKEW) & (seen_by_machine == first_seen)
    is_early = (pl.col("start") < seen_by_machine) & _in_its_incident(pl.col("follows_up"))
    apart = IS_TICKET & (is_late | is_early).fill_null(False)
    details = (pl.when(which).then("detail").first(ignore_nulls=True) for which in (~pl.col("apart"), pl.col("apart")))
    return (
        failures.lazy()
        .with_columns(incident=pl.col("opens_incident").cum_sum())
        .with_columns(echo=echo, vague=vague, apart=apart, over_at=OVER_AT)
        .sort("incident", "echo", "vague", "apart", maintain_order=True)
        .with_columns(
            began=pl.when(~pl.col("echo"), ~pl.col("apart")).then("start"),
            xid=pl.when(pl.col("signal") != "sxid").then("xid"),
            over_at=pl.when(~pl.col("echo") | pl.col("end").is_not_null()).then("over_at"),
        )
        .group_by("incident", maintain_order=True)
        .agg(
            pl.first("host"),
            start=pl.min("began"),
            end=pl.max("over_at"),
            open=pl.any("open"),
            category=pl.first("category"),
            xids=pl.col("xid").drop_nulls().unique(maintain_order=True),
            gpus=pl.col("gpu").drop_nulls().unique().sort(),
            sources=pl.col("source").unique().sort(),
            events=pl.len(),
            detail=pl.concat_str(details, separator="; ", ignore_nulls=True).replace("", None),
            outage=pl.first("outage") if "outage" in failures else pl.lit(None, pl.String),
        )
        .with_columns(pl.when(~pl.col("open")).then("end"))
        .drop("incident", "open")
    )


def _in_its_incident(flag: pl.Expr) -> pl.Expr:
    """Whether any failure of a row's incident has the flag. `any().over` would pay for each incident."""
    return pl.col("incident").is_in(pl.col("incident").filter(flag).implode())

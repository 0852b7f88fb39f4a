"""What happened to each host: failures, absences, swaps, what operators said, and the time that no one saw."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from hearank.domain.records import TIME, conform
from hearank.domain.slowdowns import say_spell
from hearank.history.cards.story import incidents_with_cards
from hearank.history.fleet import History
from hearank.history.incidents.merging import merge_incidents
from hearank.history.observation.gaps import unobserved_spans
from hearank.report.columns import as_columns
from hearank.report.content import Report

# Of each kind. A card keeps as many as a host in the top, wherever they happened.
_OF_A_TOP_HOST, _OF_ANOTHER_HOST = 20, 5
_MAX_TEXT = 160
# `end` is null for what goes on, and `start` for what has no length.
_EVENTS = pl.Schema(
    {"host": pl.String(), "kind": pl.String(), "start": TIME, "end": TIME, "text": pl.String(), "gpu": pl.String()}
)
_SAID = {"repair": "Repair", "burn-in": "Burn-in", "swap": "Swap", "done": "Action done", "declined": "Action declined"}


def timeline_data(report: Report, shown: pl.DataFrame, top: int) -> dict[str, Any]:
    """Newest first."""
    history = report.history
    parts = [
        *_failures(history, report.blamed),
        *_absences(history),
        _slowdowns(history),
        *_changes(history),
        *_decisions(report),
    ]
    events = pl.concat(conform(part, _EVENTS) for part in parts).sort(
        ["start", "host", "kind", "text"], descending=True
    )
    rank = shown.select("host", most=pl.when(pl.col("rank") > top).then(_OF_ANOTHER_HOST).otherwise(_OF_A_TOP_HOST))
    place = pl.int_range(pl.len())
    kept = events.join(rank, on="host", how="left", maintain_order="left").filter(
        (place.over("host", "kind") < pl.col("most"))
        | (pl.col("gpu").is_not_null() & (place.over("gpu") < _OF_A_TOP_HOST))
    )
    seconds = (pl.col("end") - pl.col("start")).dt.total_seconds()
    text = pl.col("text").str.head(_MAX_TEXT)
    return {"events": as_columns(kept.select("host", "kind", "start", text, "gpu", seconds=seconds))}


def _failures(history: History, blamed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    incidents = incidents_with_cards(history, blamed, history.failures["host"].unique().to_list())
    tickets = pl.col("lines").list.eval(pl.element().struct.field("ticket").drop_nulls().unique(maintain_order=True))
    is_ticket = (pl.col("sources") == ["table"]) & (tickets.list.len() > 0)
    is_crash = pl.col("category").eq_missing("crash") & ~is_ticket
    yield incidents.with_columns(
        kind=pl.when(is_ticket)
        .then(pl.lit("Ticket"))
        .when(is_crash)
        .then(pl.lit("Crash"))
        .otherwise(pl.lit("Incident")),
        text=_joined(
            pl.when(~is_crash).then("category"), _each("Xid {}", pl.col("xids")), _each("ticket {}", tickets), "detail"
        ),
        gpu="suspect",
    )
    yield merge_incidents(history.outages).with_columns(
        kind=pl.lit("Outage"), text=pl.format("{} · not counted against the host", "outage")
    )


def _absences(history: History) -> Iterator[pl.DataFrame]:
    """The times at which it was away, or unseen, with no failure."""
    yield history.drains.select(
        "host",
        "start",
        kind=pl.when(source="slurm").then(pl.lit("Drained")).otherwise(pl.lit("Other ticket")),
        end=pl.when(~pl.col("open")).then(pl.coalesce("end", "start")),
        text=_joined("detail", pl.lit("no failure")),
    )
    # One that ended in a crash or an outage is told as that.
    told = pl.concat([history.failures.select("host", "start"), history.outages.select("host", "start")])
    rebooted = pl.when(pl.col("rebooted").is_not_null()).then(pl.lit("it rebooted"))
    yield history.absences.join(told, on=["host", "start"], how="anti").with_columns(
        kind=pl.lit("No samples"), text=_joined("planned", "detail", rebooted, pl.format("on {}", "server"))
    )
    yield unobserved_spans(history).select(
        "host",
        kind=pl.lit("Unobserved"),
        start="since",
        end=pl.when(pl.col("until") < history.as_of).then("until"),
        text=pl.lit("no source would have seen a failure"),
    )


def _slowdowns(history: History) -> pl.DataFrame:
    spells = history.slowdowns.filter(pl.int_range(pl.len()).reverse().over("host") < _OF_A_TOP_HOST)
    texts = pl.Series([say_spell(spell, history.as_of) for spell in spells.iter_rows(named=True)], dtype=pl.String)
    named = pl.when(pl.col("gpu").ne_missing(pl.col("slot"))).then("gpu")
    return spells.select("host", "start", "end", named, kind=pl.lit("Slow"), text=texts)


def _changes(history: History) -> Iterator[pl.DataFrame]:
    renewed = history.service_intervals.filter(~pl.col("host").is_first_distinct()).select(
        "host", time="in_service_from"
    )
    swaps = history.swaps.select("host", "time", text=pl.format("slot {}", "slot").fill_null("all of its cards"))
    yield _moments(swaps, pl.lit("Swap"))
    # On a host with one GPU, a new card is both.
    yield _moments(renewed.drop_nulls().join(swaps, on=["host", "time"], how="anti"), pl.lit("New hardware"))


def _decisions(report: Report) -> Iterator[pl.DataFrame]:
    said = report.corrections.drop_nulls("host").rename({"start": "time"})
    reasons = said.filter(kind="dismissal").select("host", "time", "reason", until="end").sort("time")
    dismissed = report.history.dismissed.sort("start").join_asof(
        reasons, left_on="start", right_on="time", by="host", check_sortedness=False
    )
    is_covered = (pl.col("start") <= pl.col("until")).fill_null(False)
    # An incident of several events is dismissed once.
    dismissed = dismissed.filter(~is_covered | pl.struct("host", "time").is_first_distinct())
    reason = pl.when(is_covered).then(pl.format("dismissed: {}", "reason"))
    text = _joined("category", pl.format("Xid {}", "xid"), reason.fill_null("dismissed with others"))
    yield _moments(dismissed.select("host", time="start", text=text), pl.lit("Dismissed"))

    noted = said.filter(pl.col("kind").is_in(list(_SAID)))
    text = _joined("action", pl.when(pl.col("kind") == "swap").then(pl.lit("recorded by an operator")), "reason")
    yield _moments(noted.select("host", "time", "kind", text=text), pl.col("kind").replace(_SAID))
    kind = pl.col("action").replace_strict({"pin": "Pinned", "exempt": "Exempted"}, default="Pin cleared")
    detail = pl.col("detail").str.replace(r"^until (.{10})T(.{5}):..Z", "until $1 $2")
    yield _moments(report.pins.with_columns(text=_joined("tier", detail)), kind)


def _moments(rows: pl.DataFrame, kind: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(kind=kind, start="time", end="time")


def _joined(*parts: str | pl.Expr) -> pl.Expr:
    texts = (pl.col(part) if isinstance(part, str) else part for part in parts)
    return pl.concat_str([text.replace("", None) for text in texts], separator=" · ", ignore_nulls=True)


def _each(form: str, values: pl.Expr) -> pl.Expr:
    return values.list.eval(pl.format(form, pl.element())).list.join(", ")

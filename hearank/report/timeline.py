"""What happened to each host: failures, absences, swaps, what operators said, and the time that no one saw."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from hearank.domain.actions import SAID_KINDS
from hearank.domain.records import EVENTS, TIME, conform
from hearank.domain.slowdowns import say_spell
from hearank.history.cards.named_cards import SINCE, named_cards
from hearank.history.cards.story import incidents_with_cards
from hearank.history.events.corrections import range_covering
from hearank.history.fleet import History
from hearank.history.incidents.merging import merge_incidents
from hearank.history.incidents.outages import group_of
from hearank.history.observation.gaps import unobserved_spans
from hearank.report.columns import as_columns
from hearank.report.content import Report

# Of each kind. A card keeps as many as a host in the top, wherever they happened.
_OF_A_TOP_HOST, _OF_ANOTHER_HOST = 20, 5
_MAX_TEXT = 160
_SHARED = "Shared incident"  # on the timeline of each card that an incident names, but is not charged to
# `end` is null for what goes on, and `start` for what has no length.
_EVENTS = pl.Schema(
    {"host": pl.String(), "kind": pl.String(), "start": TIME, "end": TIME, "text": pl.String(), "gpu": pl.String()}
    | {"by": pl.String(), "undo": pl.Int64()}  # of what an operator said: who, and the correction's number
)
_ACTION = pl.col("action").replace(SAID_KINDS)
_SAID = {"repair": "Repair", "burn-in": "Burn-in", "swap": "Swap", "done": "Action done", "declined": "Action declined"}


def timeline_data(report: Report, shown: pl.DataFrame, top: int) -> dict[str, Any]:
    """Newest first. For each host and card that has more entries than it keeps, how many it has."""
    history = report.history
    parts = [
        *_failures(history, report.blamed),
        *_absences(history),
        _signs(history),
        _slowdowns(history),
        *_changes(history),
        *_decisions(report),
    ]
    events = pl.concat(conform(part, _EVENTS) for part in parts).sort(
        ["start", "host", "kind", "text", "gpu"], descending=True
    )
    rank = shown.select("host", most=pl.when(pl.col("rank") > top).then(_OF_ANOTHER_HOST).otherwise(_OF_A_TOP_HOST))
    place = pl.int_range(pl.len())
    is_kept = (place.over("host", "kind") < pl.col("most")).fill_null(False) | (
        pl.col("gpu").is_not_null() & (place.over("gpu", "kind") < _OF_A_TOP_HOST)
    )
    events = events.join(rank, on="host", how="left", maintain_order="left").with_columns(kept=is_kept)
    kept = events.filter("kept")
    seconds = (pl.col("end") - pl.col("start")).dt.total_seconds()
    # What an operator gave as a reason stays whole.
    is_long = (pl.col("text").str.len_chars() > _MAX_TEXT) & pl.col("by").is_null()
    text = pl.when(is_long).then(pl.col("text").str.head(_MAX_TEXT) + "…").otherwise("text")
    return {
        "events": as_columns(kept.select("host", "kind", "start", text, "gpu", "by", "undo", seconds=seconds)),
        "eventsOfHosts": _if_cut(events.drop_nulls("most").filter(pl.col("kind") != _SHARED), "host"),
        "eventsOfCards": _if_cut(events.drop_nulls("gpu"), "gpu"),
    }


def _if_cut(events: pl.DataFrame, owner: str) -> dict[str, int]:
    counts = events.group_by(owner).agg(pl.len(), pl.all("kept")).filter(~pl.col("kept"))
    return dict(counts.select(owner, "len").sort(owner).iter_rows())


def _failures(history: History, blamed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    incidents = incidents_with_cards(history, blamed, history.failures["host"].unique().to_list())
    tickets = pl.col("lines").list.eval(pl.element().struct.field("ticket").drop_nulls().unique(maintain_order=True))
    is_ticket = (pl.col("sources") == ["table"]) & (tickets.list.len() > 0)
    is_crash = pl.col("category").eq_missing("crash") & ~is_ticket
    # A slot says more than a UUID to whoever opens the host, and is often all that is known.
    named = pl.col("gpus").list.set_difference("cards")
    gpus = pl.coalesce(pl.format("GPU {}", "place"), _each("GPU {}", named).replace("", None))
    incidents = incidents.join(
        _places(history), left_on=["host", "suspect"], right_on=["host", "gpu"], how="left"
    ).with_columns(
        kind=pl.when(is_ticket)
        .then(pl.lit("Ticket"))
        .when(is_crash)
        .then(pl.lit("Crash"))
        .otherwise(pl.lit("Incident")),
        text=_joined(
            pl.when(~is_crash).then("category"),
            pl.when(~pl.col("detail").str.starts_with(gpus + ":").fill_null(False)).then(gpus),
            _each("Xid {}", pl.col("xids")),
            _each("ticket {}", tickets),
            "detail",
        ),
        gpu="suspect",
    )
    yield incidents
    shared = incidents.explode("cards", empty_as_null=False).filter(pl.col("cards").ne_missing(pl.col("suspect")))
    yield shared.with_columns(
        kind=pl.lit(_SHARED), text=_joined(pl.lit("not charged to this card"), "text"), gpu="cards"
    )
    yield merge_incidents(history.outages).with_columns(
        kind=pl.lit("Outage"), text=pl.format("{} · not counted against the host", "outage")
    )


def _places(history: History) -> pl.DataFrame:
    """The last `place` of each `gpu` in each `host`: its index, or else its slot."""
    last = history.cards.sort("since").unique(["host", "gpu"], keep="last")
    return last.select("host", "gpu", place=pl.coalesce("index", "slot"))


def _signs(history: History) -> pl.DataFrame:
    """The newest of each kind of warning sign or reading of each card, and how many there were."""
    signs = named_cards(pl.concat(kind.select(list(EVENTS)) for kind in (history.warnings, history.readings)), history)
    name = pl.coalesce(pl.format("Xid {}", "xid"), pl.col("signal").str.replace_all("_", " "))
    times = pl.when(pl.len() > 1).then(pl.format("the newest of {}", pl.len()))
    newest = (
        signs.sort("start", "detail")
        .group_by("host", "card", "slot", name=name)
        .agg(pl.last("start", "detail"), times=times)
    )
    text = _joined("name", pl.format("GPU {}", "slot"), "times", "detail")
    return _moments(newest.select("host", time="start", gpu="card", text=text), pl.lit("Sign"))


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
    # Only those that can be kept are put into words.
    age = pl.int_range(pl.len()).reverse()
    spells = history.slowdowns.with_columns(
        is_old=(age.over("host") >= _OF_A_TOP_HOST) & (age.over("gpu") >= _OF_A_TOP_HOST)
    )
    said = (None if spell["is_old"] else say_spell(spell, history.as_of) for spell in spells.iter_rows(named=True))
    texts = pl.Series(list(said), dtype=pl.String)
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
    history = report.history
    said = report.corrections.rename({"id": "undo", "author": "by"})
    reasons = said.filter(kind="dismissal").drop_nulls("host").sort("start")
    reasons = reasons.select("host", "reason", "by", "undo", time="start", until="end")
    dismissed = history.dismissed.sort("start").join_asof(
        reasons, left_on="start", right_on="time", by="host", check_sortedness=False
    )
    is_covered = (pl.col("start") <= pl.col("until")).fill_null(False)
    # An incident of several events is dismissed once.
    dismissed = dismissed.filter(~is_covered | pl.struct("host", "time").is_first_distinct())
    reason = pl.when(is_covered).then(pl.format("dismissed: {}", "reason"))
    # That of a range has no button, which would undo it for other hosts too.
    ranges = said.select(range="undo", range_by="by", range_reason="reason")
    dismissed = dismissed.with_columns(range=range_covering(report.corrections)).join(ranges, on="range", how="left")
    with_others = pl.format("dismissed with others in correction {}: {}", "range", "range_reason")
    text = _joined("category", pl.format("Xid {}", "xid"), pl.coalesce(reason, with_others, pl.lit("dismissed")))
    by, undo = pl.when(is_covered).then("by").otherwise("range_by"), pl.when(is_covered).then("undo")
    dismissed = dismissed.select("host", "start", "gpu", by, undo, time="start", text=text)
    yield _moments(_placed(dismissed, history), pl.lit("Dismissed"))

    text = _joined(_ACTION, pl.when(pl.col("kind") == "swap").then(pl.lit("recorded by an operator")), "reason")
    noted = said.filter(pl.col("kind").is_in(list(_SAID))).with_columns(time="start", text=text)
    yield _moments(_placed(noted, history), pl.col("kind").replace(_SAID))
    text = _joined(pl.col("kind").replace(_SAID).str.to_lowercase(), _ACTION, "reason")
    undone = report.undoings.with_columns(time="undone", by="author", text=text)
    yield _moments(_placed(undone, history), pl.lit("Undone"))

    kind = pl.col("action").replace_strict({"pin": "Pinned", "exempt": "Exempted"}, default="Pin cleared")
    detail = pl.col("detail").str.replace(r"^until (.{10})T(.{5}):..Z", "until $1 $2")
    yield _moments(report.pins.with_columns(text=_joined("tier", detail), by="author"), kind)


def _placed(rows: pl.DataFrame, history: History) -> pl.DataFrame:
    """With the hosts and the card that each was about at its `start`. Its `gpu` may be a card, a slot or a group."""
    rows = rows.with_row_index("row")
    loose = rows.filter(pl.col("host").is_null()).select("row", "gpu", "start")
    stays = loose.join(history.cards, on="gpu").filter(pl.col("start") >= SINCE)
    holders = stays.group_by("row").agg(pl.col("host").sort_by(SINCE).last())
    members = loose.join(history.outages.select("host", gpu=group_of(pl.col("outage"))).unique(), on="gpu")
    hosts = pl.concat(part.select("row", "host") for part in (rows.drop_nulls("host"), holders, members))
    rows = rows.drop("host").join(hosts, on="row")
    cards = named_cards(rows.select("row", "host", "gpu", "start", category=pl.lit("")), history)
    return rows.drop("gpu").join(cards.group_by("row").agg(gpu=pl.min("card")), on="row", how="left")


def _moments(rows: pl.DataFrame, kind: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(kind=kind, start="time", end="time")


def _joined(*parts: str | pl.Expr) -> pl.Expr:
    texts = (pl.col(part) if isinstance(part, str) else part for part in parts)
    return pl.concat_str([text.replace("", None) for text in texts], separator=" · ", ignore_nulls=True)


def _each(form: str, values: pl.Expr) -> pl.Expr:
    return values.list.eval(pl.format(form, pl.element())).list.join(", ")

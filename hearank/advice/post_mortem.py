"""What happened on a job's hosts, and what its next try should do about the suspects."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, TypedDict

import polars as pl

from hearank.core import HOUR
from hearank.domain.slowdowns import say_spell
from hearank.domain.topology import domain_names
from hearank.history.fleet import History
from hearank.history.incidents.merging import merge_incidents
from hearank.history.repairs import OWN_WORDS, kind_in_words, told_of_hosts

# A job may hang on a dead peer until a timeout ends it, and a drain or a ticket may come only after it.
AROUND_THE_END = HOUR
LIKELY, _WORTH_AVOIDING = 0.5, 0.1
_HOST, _START, _END, _CHANCE = (pl.col(name) for name in ("host", "start", "end", "probability"))


class Event(TypedDict):
    host: Annotated[str, "One of the job's."]
    start: Annotated[datetime, "When it began. Of a sign that repeats, the last time."]
    end: Annotated[datetime | None, "Null while it lasts."]
    kind: Annotated[Literal["failure", "outage", "reboot", "silence", "drain", "sign", "slow"], "What it was."]
    detail: Annotated[str, "In a few words."]


def events_on(history: History, hosts: Sequence[str], start: datetime | None, end: datetime) -> pl.DataFrame:
    """Oldest first: the `Event`s around the `end` of a run, and the failures and slow cards of all of it."""
    theirs, since = _HOST.is_in(hosts), end - AROUND_THE_END

    def from_then(time: datetime) -> pl.Expr:
        return theirs & (end + AROUND_THE_END >= _START) & (time <= _END).fill_null(True)

    whole_run, lately = from_then(min(start or since, since)), from_then(since)
    xids = pl.format("Xid {}", pl.col("xids").cast(pl.List(pl.String)).list.join(", ").replace("", None))
    incidents = merge_incidents(history.all_failures.filter(theirs)).filter(whole_run)
    incidents = incidents.with_columns(
        kind=pl.when(pl.col("outage").is_null()).then(pl.lit("failure")).otherwise(pl.lit("outage")),
        detail=_joined("outage", "category", xids, "detail"),
    )
    absences = history.absences.filter(lately).sort("start", "server").unique(["host", "start"], keep="first")
    absences = absences.join(incidents, on=["host", "start"], how="anti").with_columns(
        kind=pl.when(pl.col("rebooted").is_null()).then(pl.lit("silence")).otherwise(pl.lit("reboot")),
        detail=_joined(pl.lit("its GPU metrics stopped"), "detail", pl.col("planned") + " first"),
    )
    drains = history.drains.filter(lately).with_columns(detail=pl.coalesce("detail", "signal"))
    drains = pl.concat([drains, history.unschedulable.filter(lately).rename({"cause": "detail"})], how="diagonal")
    signs = history.warnings.filter(lately, since <= _START).join(drains, on=["host", "start"], how="anti")
    alike = signs.sort("start", "detail").group_by("host", "signal", "xid")
    signs = alike.agg(pl.last("start", "detail"), times=pl.len()).with_columns(
        end="start",
        detail=_joined(
            pl.coalesce(pl.format("Xid {}", "xid"), "signal"),
            pl.when(pl.col("times") > 1).then(pl.format("{} times", "times")),
            "detail",
        ),
    )
    slow = history.slowdowns.filter(whole_run, end > _START)
    words = [say_spell(spell, history.as_of) for spell in slow.to_dicts()]
    slow = slow.with_columns(detail=pl.Series(words, dtype=pl.String))
    others = {"drain": drains, "sign": signs, "slow": slow}
    found = incidents, absences, *(rows.with_columns(kind=pl.lit(kind)) for kind, rows in others.items())
    return pl.concat(rows.select(*Event.__annotations__) for rows in found).sort("start", "host", "kind", "detail")


def split_of(suspects: pl.DataFrame, history: History) -> list[list[str]]:
    """If the likeliest suspect is in a tie: two halves that are as likely as each other, and each close together.

    A run on just one of them then tells the most that one run can.
    """
    if suspects.is_empty() or suspects["alike"][0] is None:
        return []
    tied = suspects.filter(alike=suspects["alike"][0])
    places = tied.join(history.serving.unique("host"), on="host", how="left", maintain_order="left")
    widest_first = domain_names(places, history.topology).get_columns()[::-1] if history.topology else []
    tied = tied.sort(*widest_first, "host")
    off_centre = tied.select((_CHANCE.cum_sum() / _CHANCE.sum() - 0.5).abs().round(9)).to_series()[:-1]
    cut = (off_centre.arg_min() or 0) + 1
    return [sorted(tied["host"][:cut]), sorted(tied["host"][cut:])]


def to_avoid(suspects: pl.DataFrame, split: list[list[str]], size: int) -> list[str]:
    """The suspects to keep the next try of a job of `size` hosts off.

    Those in a tie that likely holds a killer are avoided too: all if they are few, and else half, so that it tells.
    """
    avoided = set(suspects.filter(_CHANCE >= _WORTH_AVOIDING)["host"])
    tied = [host for half in split for host in half]
    if suspects.filter(_HOST.is_in(tied))["again"].sum() >= LIKELY:
        avoided.update(tied if 2 * len(tied) <= size else split[0])
    return sorted(avoided)


def repaired_since(history: History, death: datetime) -> set[str]:
    """A failure that has ended may have had only a reboot, so its ticket must tell of a swap."""
    swapped = history.failures.filter(death < _END, kind_in_words(OWN_WORDS) == "swap")
    return {*told_of_hosts(history).filter(pl.col("time") > death)["host"], *swapped["host"]}


def _joined(*parts: pl.Expr | str) -> pl.Expr:
    return pl.concat_str(*parts, separator=", ", ignore_nulls=True)

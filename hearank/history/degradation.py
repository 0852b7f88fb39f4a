"""Readings of degraded cards and links, made into spells.

A spell lasts until its part is seen sound under load, or is cut short: by a swap, a recorded repair, or its host's
leaving service. Neither idling, a reboot nor time ends one, since none of them mends a fan.
"""

import math
from datetime import datetime
from typing import TYPE_CHECKING

import polars as pl

from hearank.core.results import rows_of
from hearank.domain.actions import SLOW_PARTS
from hearank.domain.degradation import PART, STEP
from hearank.domain.slowdowns import IS_OPEN, SLOWDOWNS, WORDINGS, Plotted, Point, Slowdown, worst_first

if TYPE_CHECKING:
    from hearank.history.fleet import History

_MOST_POINTS = 40  # of a curve, so that it fits a terminal
_MOST_ENDED = 10
_NAMES = "slot", "gpu", "link"
_ORDER = "start", *PART, "found"
_START, _SEEN, _CUT, _CAUSE = (pl.col(name) for name in ("start", "last_seen", "cut", "cause"))


def derive_slowdowns(history: "History") -> pl.DataFrame:
    """`SLOWDOWNS`, oldest first."""
    if (pieces := _pieces(history.degradation).collect()).is_empty():
        return SLOWDOWNS.to_frame()
    return _joined(pieces.lazy(), find_cuts(history))


def slowdowns_until(spells: pl.DataFrame, then: "History") -> pl.DataFrame:
    """As an earlier history knew them. Only those that were going on then are made again."""
    spells = spells.filter(pl.col("found") <= then.as_of)
    is_settled = (pl.col("settled") <= then.as_of).fill_null(False)
    if (going := spells.filter(~is_settled).select(pl.col(PART).fill_null(""), "found")).is_empty():
        return spells
    readings = then.degradation.join(going.lazy(), on=PART).filter(pl.col("time") >= pl.col("found"))
    return pl.concat([spells.filter(is_settled), _joined(_pieces(readings), find_cuts(then))]).sort(_ORDER)


def advance_slowdowns(
    spells: pl.DataFrame, earlier: pl.LazyFrame, news: pl.DataFrame, cuts: pl.DataFrame
) -> pl.DataFrame | None:
    """Carry on the spells that `earlier` readings made, reading only the news. None if that is late."""
    first: datetime = news["time"].bottom_k(1).item()
    # It is late if its part has a newer reading, or a spell that has been cut short since.
    since_then = earlier.filter(pl.col("time") >= first).select(*PART, then="time")
    ended = spells.lazy().filter(pl.col("settled") >= first).select(pl.col(PART).fill_null(""), then="settled")
    late = pl.concat([since_then, ended]).join(news.lazy(), on=PART).filter(pl.col("time") <= pl.col("then"))
    if late.select(pl.len()).collect().item():
        return None
    going = spells.lazy().filter(IS_OPEN).with_columns(pl.col(_NAMES).fill_null(""))
    fresh = _pieces(news.lazy())
    pieces = pl.concat([going.select(fresh.collect_schema().names()), fresh])
    return pl.concat([spells.filter(~IS_OPEN), _joined(pieces, cuts)]).sort(_ORDER)


def find_cuts(history: "History") -> pl.DataFrame:
    """Each time that would `cut` short a spell of a `host`, and `why`. One with a `name` is for that card alone."""
    cards, swaps, answers = history.cards.lazy(), history.swaps.lazy(), history.answers.lazy()
    # A card whose index changes begins another installation, and has not left.
    left = cards.drop_nulls("until").join(
        cards.drop_nulls("since"), left_on=["host", "gpu", "until"], right_on=["host", "gpu", "since"], how="anti"
    )
    swapped = [left.select("host", name=name, cut="until") for name in ("gpu", "index")]
    swapped.append(swaps.select("host", name="slot", cut="time"))
    of_hosts = (
        ("swap", swaps.filter("whole")),
        ("repair", answers.filter(kind="done", gpu=SLOW_PARTS)),
        # Any other action that was marked done may have been about anything.
        ("repair", history.repairs.lazy().join(answers, on=["host", "time"], how="anti")),
        ("retirement", history.service_intervals.lazy().rename({"in_service_until": "time"})),
    )
    cuts = [
        pl.concat(swapped).drop_nulls().with_columns(why=pl.lit("swap")),
        *(rows.select("host", cut="time", why=pl.lit(why)) for why, rows in of_hosts),
    ]
    return pl.concat(cuts, how="diagonal").drop_nulls("cut").collect()


def with_cards(spells: pl.DataFrame, history: "History") -> pl.DataFrame:
    """Add each one's `card`. A spell that has only an index is of the card that was then in that slot, if known."""
    slots = history.cards.select("host", "since", "until", gpu="index", card="gpu")
    was_there = (pl.col("since") < pl.col("end")).fill_null(True) & (pl.col("until") > _START).fill_null(True)
    held = spells.join(slots, on=["host", "gpu"]).filter(was_there).sort("since")
    return spells.join(
        held.group_by(_ORDER).agg(pl.last("card")), on=_ORDER, how="left", nulls_equal=True, maintain_order="left"
    ).with_columns(card=pl.coalesce("card", pl.when(pl.col("gpu").ne_missing(pl.col("slot"))).then("gpu")))


def newest_slowdowns(history: "History", **whose: str) -> list[Plotted]:
    """Of a `host` or a `card`: those that last, the worst first, and then the newest."""
    own = with_cards(history.slowdowns, history).filter(**whose)
    ended = own.filter(~IS_OPEN).reverse().head(_MOST_ENDED)
    return with_curves(pl.concat([worst_first(own.filter(IS_OPEN)), ended]), history)


def with_curves(spells: pl.DataFrame, history: "History") -> list[Plotted]:
    """For a few spells."""
    is_wanted = pl.col("host").is_in(spells["host"].implode()) & (pl.col("link") == "")
    readings = history.degradation.filter(is_wanted).collect() if spells.height else pl.DataFrame()
    return [
        Plotted(**spell, curve=[] if spell["link"] else _curve(spell, readings)) for spell in rows_of(spells, Slowdown)
    ]


def _curve(spell: Slowdown, readings: pl.DataFrame) -> list[Point]:
    first, last, time = spell["found"], spell["last_seen"], pl.col("time")
    own = readings.filter(time.is_between(first, last), host=spell["host"], gpu=spell["gpu"] or "").sort("time")
    # No shorter than from one reading to the next, or slow scrapes would look like idling.
    usual = max([STEP, *own["time"].diff().drop_nulls().bottom_k(1)])
    stretch = usual * math.ceil((last - first + usual) / usual / _MOST_POINTS)
    starts = pl.datetime_range(first, last, stretch, eager=True).to_frame("time")
    began = first + (time - first).dt.total_seconds() // int(stretch.total_seconds()) * pl.lit(stretch)
    means = own.group_by(time=began).agg(pl.col(pl.Float64).mean().round(1))
    return rows_of(starts.join(means, on="time", how="left", maintain_order="left"), Point)


def _pieces(readings: pl.LazyFrame) -> pl.LazyFrame:
    """Each reading as a spell of its own. One with no `cause` was sound."""
    return readings.select(
        "host",
        *_NAMES,
        "cause",
        "detail",
        "temperature",
        start="since",
        found="time",
        last_seen="time",
        speeds=pl.col("speed").is_not_null().cast(pl.Int64),
        thousandths=(1000 * pl.col("speed")).round().cast(pl.Int64).fill_null(0),
    )


def _joined(pieces: pl.LazyFrame, cuts: pl.DataFrame) -> pl.DataFrame:
    own_cuts = (
        pieces.select(PART)
        .unique()
        .join(cuts.lazy(), on="host")
        .filter((pl.col("name") == pl.col("gpu")).fill_null(True))
        .sort("cut", "why", descending=[False, True])  # a swap of all cards ends a service interval too
        .unique([*PART, "cut"], keep="first", maintain_order=True)
    )
    is_sound = _CAUSE.is_null()
    telling = _CAUSE.replace_strict({cause.value: place for place, cause in enumerate(WORDINGS)}, default=None)
    spells = (
        pieces.sort("start")
        .join_asof(
            own_cuts,
            left_on="start",
            right_on="cut",
            by=PART,
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .filter((_SEEN <= _CUT).fill_null(True))  # samples from before a repair say nothing of the time after it
        .sort(*PART, "last_seen", "cause", "start", "slot", "detail")
        # A sound reading is the last of its spell. Counting on from one part to the next does no harm.
        .with_columns(telling=telling, spell=is_sound.shift(fill_value=False).cum_sum())
        .group_by(*PART, "cut", "why", "spell")
        .agg(
            pl.col("start", "found").filter(~is_sound).first(),
            pl.col("slot", "last_seen").filter(~is_sound).last(),
            pl.col("cause", "detail").filter(pl.col("telling") == pl.min("telling")).last(),
            pl.col("temperature").filter(~is_sound).max(),
            pl.col("speeds", "thousandths").filter(~is_sound).sum(),
            recovered=_START.filter(is_sound).first(),
            settled=_SEEN.filter(is_sound).first(),
        )
        .drop_nulls("cause")
    )
    end = pl.coalesce("recovered", "cut")
    return (
        spells.with_columns(
            end=pl.when(end.is_not_null()).then(pl.max_horizontal(end, _START)),
            settled=pl.coalesce("settled", "cut"),
            ended_by=pl.when(pl.col("recovered").is_not_null()).then(pl.lit("recovery")).otherwise("why"),
            speed=pl.when(pl.col("speeds") > 0).then((pl.col("thousandths") / (1000 * pl.col("speeds"))).round(3)),
        )
        .with_columns(pl.col(_NAMES).replace("", None))
        .select(list(SLOWDOWNS))
        .sort(_ORDER)
        .collect()
    )

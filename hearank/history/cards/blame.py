"""Whether an incident is one card's or its host's, and so which hosts it counts against, and when."""

from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from hearank.core import LATEST
from hearank.domain.records import TIME
from hearank.history.cards.named_cards import SINCE, UNTIL, named_cards
from hearank.history.fleet import History
from hearank.history.incidents.merging import PRECEDENCE

# A span in which a `row` of some events counts against a `host`, which a card may have `brought` it to.
# In its own host, it counts from the start, and `since` is null. There it `repeats` if it was not its card's first.
CHARGES = pl.Schema(
    {"row": pl.UInt32(), "host": pl.String(), "since": TIME, "until": TIME}
    | dict.fromkeys(("brought", "repeats"), pl.Boolean())
)
# Two cards that fail in one slot within this time point at the slot.
SLOT_MEMORY = timedelta(days=365)
_START, _LEAVES = pl.col("start"), pl.col("leaves")


def numbered(failures: pl.DataFrame) -> pl.DataFrame:
    """Add each failure's `row` and `incident`."""
    began = pl.when("opens_incident").then("start").forward_fill()
    # A late ticket is about the card that was in the slot when the trouble began.
    at = pl.when("follows_up").then(began).otherwise("start")
    return failures.with_row_index("row").with_columns(incident=pl.col("opens_incident").cum_sum(), at=at)


def suspects(failures: pl.DataFrame, history: History) -> pl.DataFrame:
    """For each `incident` of some `numbered` failures that names any GPU: the `card` and `slot` that it is charged to.

    They are null if it names several alike, and `named` says how many. A lost GPU takes its neighbours' links down, so
    only the cause's GPUs count. The card `leaves` the host at some time, and nothing later changes the verdict.
    """
    named = named_cards(failures.select("incident", "host", "start", "at", "source", "category", "gpu"), history)
    known = _with_departures(named, history.cards).filter(_LEAVES.min().over("incident") >= _START)
    causes = known.filter(PRECEDENCE.min().over("incident") == PRECEDENCE)
    # Two sources may call one card by names that nothing links.
    counts = causes.group_by("incident", "source").agg(named=pl.coalesce("card", "slot").n_unique())
    found = (
        causes.sort(pl.col("card").is_null(), "start", "card", "slot")
        .group_by("incident")
        .agg(pl.first("host", "card", "slot", "leaves"), pl.min("start"), cards=pl.col("card").drop_nulls().n_unique())
        .join(counts.group_by("incident").agg(pl.max("named")), on="incident")
        .with_columns(named=pl.max_horizontal("named", "cards"))
    )
    return found.with_columns(pl.when(named=1).then(pl.col("card", "slot"))).drop("cards")


def failure_charges(history: History) -> pl.DataFrame:
    """`CHARGES` for the failures whose card has left. All others count against their own host for good."""
    failures = _where_cards_left(numbered(history.failures), history)
    if failures.is_empty():
        return CHARGES.to_frame()
    blamed = suspects(failures, history).drop_nulls("card")
    moved = failures.select("row", "incident", "start").join(
        blamed.filter(_LEAVES < LATEST).drop("start"), on="incident"
    )
    since, until = pl.max_horizontal("leaves", "guilty"), pl.lit(LATEST, TIME)
    again = moved.join(_slots_at_fault(blamed), on="incident").select(
        "row", "host", since=since, until=until, brought=False, repeats=False
    )
    return pl.concat([_following_cards(moved, history.cards), again])


def brought_failures(history: History, since: datetime) -> pl.DataFrame:
    """The `start` of each failure since a time whose card is in another `host` now, with its arrival as the `end`."""
    # Every refresh asks this, so it looks only at the few hosts that have both failed and passed a card on.
    cards, host = history.cards, pl.col("host")
    left = cards.filter(pl.col("until") > since)
    arrived = cards.filter(pl.col("since") > since, pl.col("until").is_null())
    givers = left.join(arrived, on="gpu", how="semi")["host"]
    failures = history.failures.filter(host.is_in(givers.implode())).filter((since < _START).any().over("host"))
    if failures.is_empty():
        return pl.DataFrame(schema={"host": pl.String, "start": TIME, "end": TIME})
    theirs = cards["gpu"].filter(cards["host"].is_in(failures["host"].implode()))
    cards = cards.filter(pl.col("gpu").is_in(pl.concat([theirs, failures["gpu"].drop_nulls()]).implode()))
    charges = failure_charges(replace(history, failures=failures, cards=cards, whole=history.fleet))
    brought = charges.filter("brought", pl.col("until") >= LATEST)
    return brought.select("host", start=failures["start"].gather(brought["row"]), end="since").filter(since < _START)


def sign_charges(signs: pl.DataFrame, history: History) -> pl.DataFrame:
    """The same for warning signs, whose `row` is their position."""
    signs = _where_cards_left(signs.with_row_index("row"), history)
    if signs.is_empty():
        return CHARGES.to_frame()
    named = named_cards(signs.select("row", "host", "start", "category", "gpu"), history)
    named = _with_departures(named.filter(pl.col("row").is_unique()), history.cards)
    return _following_cards(named.filter(_LEAVES < LATEST), history.cards)


def _where_cards_left(events: pl.DataFrame, history: History) -> pl.DataFrame:
    return events.filter(pl.col("host").is_in(history.cards.drop_nulls("until")["host"].implode()))


def _with_departures(named: pl.DataFrame, installations: pl.DataFrame) -> pl.DataFrame:
    """Add when each event's card `leaves` its host, which is never before the event."""
    rows = named.with_row_index("naming")
    here = pl.col("host") == pl.col("host_right")
    installations = rows.select("naming", "host", "start", gpu="card").join(installations, on="gpu")
    leaves = pl.coalesce(
        pl.when(here, _START <= UNTIL).then(UNTIL).min(),
        pl.when(~here, _START < UNTIL).then(SINCE).min(),
        pl.when(here).then(UNTIL).max(),
    )
    found = installations.group_by("naming").agg(leaves=leaves)
    joined = rows.join(found, on="naming", how="left", maintain_order="left").drop("naming")
    return joined.with_columns(leaves=pl.max_horizontal(_LEAVES.fill_null(LATEST), "start"))


def _slots_at_fault(blamed: pl.DataFrame) -> pl.DataFrame:
    """Each `incident` that its slot answers for too, and the time from which that is known to be `guilty`.

    A slot answers for as many of a card's incidents, newest first, as other cards had in it. Or one stray failure
    would pin the whole record of a bad card on it.
    """
    nth = _START.rank("ordinal", descending=True).over("host", "slot", "card", "leaves")
    slots = blamed.select("incident", "host", "slot", "card", "start", nth=nth)
    pairs = slots.join(slots, on=["host", "slot"], suffix="_other")
    other = pl.col("start_other")
    near = pairs.filter(pl.col("card") != pl.col("card_other"), (other - _START).abs() <= SLOT_MEMORY)
    matched = near.filter(other.rank("ordinal").over("incident") == pl.col("nth"))
    return matched.select("incident", guilty=pl.max_horizontal(other, _START) + timedelta(microseconds=1))


def _following_cards(moved: pl.DataFrame, installations: pl.DataFrame) -> pl.DataFrame:
    """`moved` has a `row` for each event whose `card` `leaves` its `host`."""
    repeats = _START.min().over("host", "card", "leaves") < _START
    at_home = moved.select("row", "host", since=pl.lit(None, TIME), until="leaves", brought=False, repeats=repeats)
    later = moved.select("row", "leaves", gpu="card").join(installations, on="gpu").filter(_LEAVES < UNTIL)
    away = later.select(
        "row", "host", since=pl.max_horizontal(SINCE, _LEAVES), until=UNTIL, brought=True, repeats=False
    )
    return pl.concat([at_home, away])

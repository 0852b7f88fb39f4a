"""Every incident with the part that it is charged to, as things stand."""

import polars as pl

from hearank.core import LATEST
from hearank.domain.cards import ADDRESS
from hearank.domain.installations import UNNAMED
from hearank.history.cards.blame import numbered, suspects
from hearank.history.fleet import History

_ALL = r"(?i)^all( gpus)?$"
_IS_ADDRESS = pl.col("slot").str.contains(ADDRESS)


def blamed_incidents(history: History, usual_gpus: int) -> pl.DataFrame:
    """A row for each `incident`, with its `card` and `slot` if it is one card's, and whether that `card_left` since.

    It is `whole` if it named all of its host's cards.
    """
    failures = numbered(history.failures)
    found = suspects(failures, history).select("incident", "card", "slot", "named", "leaves")
    says_all = pl.col("slot").str.contains(_ALL)
    return (
        failures.filter("opens_incident")
        .select("incident", "host", "start", "category", "flapping")
        .join(found, on="incident", how="left")
        .join(host_sizes(history, usual_gpus), on="host", how="left")
        .select(
            "incident",
            "host",
            "start",
            "category",
            "flapping",
            "card",
            slot=pl.when(~says_all).then("slot"),
            card_left=(pl.col("card").is_not_null() & (pl.col("leaves") < LATEST)).fill_null(False),
            whole=(says_all.fill_null(False) | (pl.col("named") >= pl.max_horizontal("size", 2))).fill_null(False),
        )
        .sort("incident")
    )


def with_stand_ins(incidents: pl.DataFrame, history: History) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The ledger and the installations, with a card for each slot that incidents name and no source knows one in.

    It came with the last change of hardware that may have been its slot's. The incidents before that are left out.
    """
    slots = incidents.filter(pl.col("card").is_null(), _IS_ADDRESS | pl.col("slot").str.contains("^[0-9]+$"))
    if (slots := slots.select("host", "slot").unique().join(history.cards, on=["host", "slot"], how="anti")).is_empty():
        return incidents, history.cards
    # With no inventory, an interval begins only because its host failed.
    renewals = history.serving.select("host", time=pl.when(history.has_inventory).then("in_service_from"))
    swaps = history.swaps.select("host", "time", by_address=_IS_ADDRESS)
    stand_ins = (
        slots.join(pl.concat([renewals, swaps], how="diagonal"), on="host")
        .filter(pl.col("by_address").ne_missing(_IS_ADDRESS))  # nothing links an index to an address
        .group_by("host", "slot")
        .agg(since=pl.max("time"))
        .with_columns(gpu=pl.format(UNNAMED + "{} {}", "host", "slot"))
    )
    charged = (
        incidents.join(stand_ins, on=["host", "slot"], how="left", maintain_order="left")
        .filter((pl.col("start") > pl.col("since")).fill_null(True))
        .with_columns(card=pl.coalesce("card", "gpu"))
    )
    return charged.select(incidents.columns), pl.concat([history.cards, stand_ins], how="diagonal")


def host_sizes(history: History, usual_gpus: int) -> pl.DataFrame:
    """Each `host`, and its `size` in cards, of which some may be unknown."""
    present = history.cards.filter(pl.col("until").is_null()).group_by("host").len("cards")
    usual = present["cards"].median() if history.are_most_hosts(present.height) else usual_gpus
    sizes = history.service_intervals.group_by("host").agg(pl.max("gpus")).join(present, on="host", how="left")
    return sizes.select("host", size=pl.coalesce("gpus", pl.max_horizontal("cards", pl.lit(usual))).cast(pl.Int64))

"""Every incident with the part that it is charged to, as things stand."""

import polars as pl

from hearank.core import LATEST
from hearank.history.cards.blame import numbered, suspects
from hearank.history.fleet import History

_ALL = r"(?i)^all( gpus)?$"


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


def host_sizes(history: History, usual_gpus: int) -> pl.DataFrame:
    """Each `host`, and its `size` in cards, of which some may be unknown."""
    present = history.cards.filter(pl.col("until").is_null()).group_by("host").len("cards")
    usual = present["cards"].median() if history.are_most_hosts(present.height) else usual_gpus
    sizes = history.service_intervals.group_by("host").agg(pl.max("gpus")).join(present, on="host", how="left")
    return sizes.select("host", size=pl.coalesce("gpus", pl.max_horizontal("cards", pl.lit(usual))).cast(pl.Int64))

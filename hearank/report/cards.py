"""The data behind each card's own view."""

from typing import Any

import polars as pl

from hearank.domain.installations import IS_NAMED
from hearank.report.columns import RISK, as_columns
from hearank.report.content import Report

MAX_CARDS = 100_000
_CARDS = pl.Schema({"gpu": pl.String(), "serial": pl.String(), "incidents": pl.Int64(), "probability": pl.Float64()})


def card_data(report: Report, shown: pl.DataFrame) -> dict[str, Any]:
    """Every card that has sat in a shown host. Of too many, those that failed and those of the riskiest hosts."""
    installations = report.history.cards.filter(IS_NAMED)
    places = (
        installations.join(shown.select("host").with_row_index("row"), on="host").group_by("gpu").agg(pl.min("row"))
    )
    cards = (_CARDS.to_frame() if report.cards is None else report.cards).join(places, on="gpu")
    kept = cards.sort(pl.col("incidents") == 0, "row", "gpu").head(MAX_CARDS).sort("row", "gpu")
    own_installations = installations.join(kept.select("gpu").with_row_index("card"), on="gpu").sort(
        "card", "since", "until", "host"
    )
    serial = pl.when(pl.col("serial") != pl.col("gpu")).then("serial")
    return {
        "cards": as_columns(kept.select("gpu", serial, "incidents", risk=RISK)),
        "cardsLeftOut": cards.height - kept.height,
        "installations": as_columns(own_installations.select("card", "host", "slot", "since", "until")),
    }

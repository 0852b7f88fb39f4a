"""Where cards sat, once all records are reconciled."""

import polars as pl

from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.placeholders import real_serial
from hearank.domain.records import TIME, conform

# One installation of one card in one slot.
INSTALLATIONS = pl.Schema(
    {
        "gpu": pl.String(),  # its UUID, or else its serial
        "serial": pl.String(),
        "host": pl.String(),
        "slot": pl.String(),  # the PCI address, or else the index; null if no source says
        "index": pl.String(),
        "since": TIME,  # null: since before the record
        "until": TIME,  # null: it is still there
    }
)

# A card's new `index` in its host, which it got between the last look that had the old one and the first with this.
RENUMBERINGS = pl.Schema(
    {"host": pl.String(), "gpu": pl.String(), "index": pl.String(), "last_old": TIME, "first_new": TIME}
)

# What operators record. `gpu` is a slot, or a card, or null for all of the host's cards.
RECORDED_SWAPS = pl.Schema({"host": pl.String(), "time": TIME, "gpu": pl.String(), "new_gpu": pl.String()})

# A card put in where another had been. One that an operator recorded for a whole host has no slot.
SWAPS = pl.Schema({"host": pl.String(), "time": TIME, "slot": pl.String(), "whole": pl.Boolean()})

UNNAMED = "?"  # begins the stand-in name of a card that is known only from a swap
IS_NAMED = ~pl.col("gpu").str.starts_with(UNNAMED)


def names_a_card(name: pl.Expr) -> pl.Expr:
    """Whether a plain name is by its looks a UUID or a serial, and not a slot."""
    return name.str.contains(r"^GPU-\S{3,}$|^[0-9]{8,}$") & real_serial(name).is_not_null()


def as_inventory_records(frame: pl.DataFrame) -> pl.DataFrame:
    return conform(frame, INVENTORY_RECORDS)

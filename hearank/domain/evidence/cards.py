"""An inventory record is known by its card, host and start.

One with no start lasts for as long as tables show its card in that slot. It is `over` once one has had the card
elsewhere, or another in the slot. An `until` of `LATEST` says that the card is still there, and a null one nothing.
"""

import polars as pl

from hearank.core import LATEST
from hearank.domain.cards import INVENTORY_RECORDS, card_key
from hearank.domain.evidence.kind import IS_NEW, Key, Kind, Terms, host_stem, later
from hearank.domain.spelling import host_keys

_SINCE, _UNTIL, _KNOWN = pl.col("since"), pl.col("until"), pl.col("known")
_INSTALLATION = "_card", "_host"


def _keyed(rows: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    rows = rows.with_columns(_card=card_key(), _host=host_keys(rows["host"]))

    def is_given(*columns: str) -> pl.Expr:
        value = pl.struct(columns).hash()
        return value.is_in(value.filter(IS_NEW, pl.col(columns[-1]).is_not_null()).implode())

    slot_is_given = (
        pl.when(pl.col("address").is_null()).then(is_given("_host", "index")).otherwise(is_given("_host", "address"))
    )
    # If the table has it where it was, the table's own row takes its place.
    is_over = pl.col("over") | ((is_given("_card") | slot_is_given) & (pl.col("seen") <= terms.at))
    return rows.sort("since", "known", "row", nulls_last=True).with_columns(
        _was_over="over",
        _is_latest=pl.struct(*_INSTALLATION, "since", IS_NEW).is_last_distinct(),
        over=~IS_NEW & is_over,
    )


def _differs(slot: str) -> pl.Expr:
    return pl.col(slot) != later(slot)


# A new index at the same address begins a record too, or it would change which card the earlier failures name.
_IS_BACK = (
    pl.col("_was_over")
    | _differs("address")
    | _differs("index")
    | (pl.col("left") < later("known"))
    | (later("until").is_null() & (later("known") > _UNTIL))
).fill_null(False)
_GOES_ON = pl.col("_is_latest") & (~_IS_BACK | (later("until").dt.year() < LATEST.year))


def _shown(rows: pl.DataFrame) -> pl.DataFrame:
    until = pl.coalesce(_UNTIL.replace(LATEST, None), "left")
    return rows.with_columns(until=until, noted=pl.when(_SINCE.is_null()).then(_KNOWN))


CARD = Kind(
    "cards",
    "GPU row",
    INVENTORY_RECORDS,
    ("uuid", "serial", "host", "index", "address", "since"),
    [
        Key(*_INSTALLATION, "since", where=_SINCE.is_not_null() | _GOES_ON),
        Key(*_INSTALLATION, where=_SINCE.is_null() & (later("since") <= _KNOWN)),  # it has been given its start
    ],
    _keyed,
    _shown,
    notes={"over": pl.Boolean()},
    reach=[host_stem(), pl.col("uuid"), pl.col("serial")],
    inherits=True,
    time="since",
    alike=_INSTALLATION,
    end="until",
    outlasts=_SINCE.is_null() & (pl.col("left") > _KNOWN),
    by_time=True,
)

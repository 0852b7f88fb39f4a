"""An event is known by its id within its source, and otherwise by its host and start."""

import polars as pl

from hearank.domain.evidence.kind import IS_NEW, Key, Kind, Terms, host_stem, later
from hearank.domain.records import EVENTS
from hearank.domain.spelling import host_keys

_TICKET = pl.col("ticket")
_INSTANT = "_host", "start", "source"
_WHAT = "signal", "xid", "category", "gpu", "fatal", "dated", "_words"
_NOT_TWO_TICKETS = _TICKET.is_null() | later("ticket").is_null()


def _keyed(rows: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    keys = host_keys(rows["host"].fill_null(""))
    rows = rows.with_columns(_host=keys, _words=pl.when(pl.col("signal") == "message").then("detail"))
    moved = _unsure_ids(rows, terms)
    if moved.len() and terms.on_conflict == "add":  # so the file's ids name nothing
        rows = rows.drop_nulls("host").with_columns(pl.when(~IS_NEW).then(pl.col("ticket", "mark")))
    at_instant = pl.len().over(*_INSTANT, "import") if not rows["_new"].all() else pl.lit(0)
    is_unsure = _TICKET.is_in(moved.implode()).fill_null(False)
    # Of an instant's new rows a key tries the first, and one with no id may replace any.
    return rows.with_columns(_count=at_instant, _unsure=is_unsure).sort(_TICKET.is_not_null(), maintain_order=True)


def _unsure_ids(rows: pl.DataFrame, terms: Terms) -> pl.Series:
    """The ids that now have another start, if the file's ids may be mere row numbers.

    They may if most of the known ones have another start, and they count from 1 or several have another host too.
    """
    own = rows.filter(_TICKET.is_not_null(), scope=terms.scope).select(IS_NEW, _TICKET, "start", "_host")
    new, known = own.filter(IS_NEW), own.filter(~IS_NEW)
    known = known.join(new, on="ticket", how="semi")
    moved, rehomed = (
        known.join(known.join(new, on=["ticket", name], how="semi"), on="ticket", how="anti")["ticket"].unique()
        for name in ("start", "_host")
    )
    if 2 * moved.len() <= known["ticket"].n_unique():
        return moved.clear()
    numbers = new["ticket"].cast(pl.Int64, strict=False)
    counts_rows = (numbers <= rows["_new"].sum() + 1).any()  # a spreadsheet's first row of data is 2
    return moved if counts_rows or moved.is_in(rehomed.implode()).sum() > 1 else moved.clear()


EVENT = Kind(
    "events",
    "event",
    EVENTS,
    ("host", "start"),
    [
        Key(*_INSTANT, *_WHAT, "ticket", "end", "detail"),
        Key(*_INSTANT, "ticket", where=_TICKET.is_not_null()),
        Key("scope", "ticket", where=_TICKET.is_not_null() & ~pl.col("_unsure")),
        Key("scope", "ticket", where=_TICKET.is_not_null(), doubt="ids"),
        Key(*_INSTANT, *_WHAT, where=_NOT_TWO_TICKETS),
        # Whoever closes a ticket often fills in its cause too. The open row must go even so, or the host stays down.
        Key(*_INSTANT, where=_NOT_TWO_TICKETS & pl.col("open")),
        # A host can fail in two ways at once, so it takes as many rows. A log may be cut within a second.
        Key(
            *_INSTANT,
            "scope",
            where=_NOT_TWO_TICKETS & (later("_count") >= pl.col("_count")) & (pl.col("source") != "log"),
        ),
    ],
    _keyed,
    reach=[host_stem(), _TICKET, pl.col("mark")],
    time="start",
    alike=("_host", "source", "signal", "xid", "gpu", "_words"),
)

"""An event is known by its id within its source, and otherwise by its host and start."""

import polars as pl

from hearank.core import DAY
from hearank.domain.evidence.kind import ALWAYS, IS_NEW, Key, Kind, Terms, host_stem, later
from hearank.domain.records import EVENTS
from hearank.domain.spelling import host_keys

_TICKET = pl.col("ticket")
_INSTANT = "_host", "start", "source"
_WHAT = "signal", "xid", "category", "gpu", "fatal", "dated", "_words"
_NOT_TWO_TICKETS = _TICKET.is_null() | later("ticket").is_null()


def _keyed(rows: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    keys = host_keys(rows["host"].fill_null(""))
    rows = rows.with_columns(_host=keys, _words=pl.when(pl.col("signal") == "message").then("detail"))
    unsure, counts_rows = _unsure_ids(rows, terms)
    is_unsure = _TICKET.is_in(unsure.implode()).fill_null(False)
    if unsure.len():
        # An id names nothing if the user says so, or if its row is here already, apart from the one that has the id.
        void = unsure if terms.on_conflict == "add" else _found_apart(rows, is_unsure, terms)
        is_void = _TICKET.is_in(void.implode()).fill_null(False)
        if counts_rows and void.len():  # nor then do the file's others
            rows, is_void = rows.drop_nulls("host"), ALWAYS
        rows = rows.with_columns(pl.when(~(IS_NEW & is_void)).then(pl.col("ticket", "mark")))
    at_instant = pl.len().over(*_INSTANT, "import") if not rows["_new"].all() else pl.lit(0)
    # Of an instant's new rows a key tries the first, and one with no id may replace any.
    return rows.with_columns(_count=at_instant, _unsure=is_unsure).sort(_TICKET.is_not_null(), maintain_order=True)


def _unsure_ids(rows: pl.DataFrame, terms: Terms) -> tuple[pl.Series, bool]:
    """The known ids that may now name other failures, and whether the file's ids may all be mere row numbers.

    One with another host and a far-off start is always unsure. So are all with another start, if they are most of the
    known ones, and the ids count from 1 or go with other hosts too.
    """
    own = rows.filter(_TICKET.is_not_null(), scope=terms.scope).select(IS_NEW, _TICKET, "start", "_host")
    new, known = own.filter(IS_NEW), own.filter(~IS_NEW)

    def has_other(name: str) -> pl.Expr:
        return ~_TICKET.is_in(known.join(new, on=["ticket", name], how="semi")["ticket"].implode())

    was, now = (part.group_by("ticket").agg(pl.min("start")) for part in (known, new))
    shift, rehomed = pl.col("start_right") - pl.col("start"), pl.col("rehomed")
    # Tickets that keep their hosts and move alike, by less than a day, show a corrected zone.
    is_rezoned = (shift.abs() < DAY) & ((~rehomed).sum().over(shift) > 1)
    ids = was.join(now, on="ticket").with_columns(rehomed=has_other("_host"))
    moved = ids.filter(has_other("start") & ~is_rezoned)
    strangers = moved.filter(rehomed, shift.abs() > DAY)
    numbers = new["ticket"].cast(pl.Int64, strict=False)
    is_low = (numbers <= rows["_new"].sum() + 1).any()  # a spreadsheet's first row of data is 2
    if 2 * moved.height > ids.height and (is_low or strangers.height or moved["rehomed"].sum() > 1):
        return moved["ticket"], True
    return strangers["ticket"], False


def _found_apart(rows: pl.DataFrame, is_unsure: pl.Expr, terms: Terms) -> pl.Series:
    """The unsure ids whose new rows are, on this clock or another, earlier rows that the ids do not name."""
    rows = rows.with_columns(_written=pl.col("start") + pl.duration(seconds="offset"))
    new = rows.filter(IS_NEW, is_unsure).select("_host", "start", "_written", "source", ticket_later=_TICKET)
    unnamed = rows.filter(~IS_NEW, _TICKET.is_null() | (pl.col("scope") != terms.scope))
    twins = (
        unnamed.join(new, on=["_host", time, "source"]).filter(_TICKET.fill_null(later("ticket")) == later("ticket"))
        for time in ("start", "_written")
    )
    return pl.concat(each["ticket_later"] for each in twins)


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

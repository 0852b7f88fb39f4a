"""Serial numbers, which are digits, and which spreadsheets therefore take for numbers."""

import logging

import polars as pl

from hearank.sources.tables.hosts import some_rows
from hearank.sources.tables.table import Table

log = logging.getLogger(__name__)

_AS_TEXT = "Export the table again, with that column as text."
ROUNDED = r"(?i)^[0-9]([.,][0-9]+e\+?|e\+)[0-9]{1,3}$"
ROUNDED_REMEDY = f"is a serial that a spreadsheet has turned into a number, and may have rounded. {_AS_TEXT}"


def as_typed(cell: pl.Expr) -> pl.Expr:
    """Without the marks that keep digits as text, `'0320` and `="0320"`, or the `.0` of a column with gaps."""
    return cell.str.normalize("NFKC").str.replace(r"""^(?:'|=")?([0-9]+)(?:"|\.0+)?$""", "$1")


def warn_of_lost_zeros(table: Table, serials: pl.Series) -> None:
    if (rows := table.rows.filter(serials.str.contains("^[1-9][0-9]{11}$"))).len():
        log.warning(
            "%s has %s. NVIDIA's have 13, so a spreadsheet may have dropped a leading 0, and they would then match "
            "no other source. If so, undo this import. %s",
            table.name,
            some_rows(rows.unique(maintain_order=True), "with a serial of 12 digits"),
            _AS_TEXT,
        )


def warn_of_rounding(table: Table, column: str) -> None:
    """For a table whose rows are of use even if they name no card."""
    if (rows := table.rows.filter(table.text(column).str.contains(ROUNDED))).len():
        found = some_rows(rows.unique(maintain_order=True), "with a serial that a spreadsheet has turned into a number")
        log.warning("%s has %s, which will match no card. %s", table.name, found, _AS_TEXT)

"""Numbers in tables. Each parser gives null for an empty cell, and refuses what it cannot read."""

import polars as pl

from hearank.sources.tables.table import Table

_SPACED = r"^[+-]?[0-9]{1,3}([ '\u2019_][0-9]{3})+([.,][0-9]+)?$"
# With one mark and three digits after it, 1,234 is a thousand and more to some, and little over one to others.
_EITHER = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"
_DECIMAL_COMMA = r"^[+-]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+),[0-9]+([eE][+-]?[0-9]+)?$"
_GROUPED_BY_COMMAS = r"^[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$"
_LARGEST_COUNT = 10**9


def parse_numbers(table: Table, column: str) -> pl.Series:
    """Finite numbers, with a decimal point or comma, thousands marks, or a percent sign (which divides by 100)."""
    return _numbers(table, column, table.text(column))


def parse_counts(table: Table, column: str, label: str = "") -> pl.Series:
    """Whole numbers from zero up. `label` is a word that may stand before them, as in `Xid 79`."""
    text = table.text(column)
    if label:
        text = text.str.replace(rf"(?i)^{label}[ :#_-]*", "")
    else:  # a code has no thousands: `79,119` is two of them
        text = _without_thousands_marks(_without_thousands_marks(text, ","), r"\.")
        if text.str.contains("^[0-9]+$").any() and not text.str.contains(r"\.([0-9]{1,2}|[0-9]{4,})$").any():
            either = text.str.contains(r"^[1-9][0-9]{0,2}\.000$")
            table.refuse(column, either, "is ambiguous: its point may mark thousands or decimals. Write 2000 or 2.")
    numbers = _numbers(table, column, text)
    wrong = (numbers != numbers.round()) | ~numbers.is_between(0, _LARGEST_COUNT)
    table.refuse(column, wrong, f"is not a whole number from 0 to {_LARGEST_COUNT:,}. Correct it, or leave it empty.")
    return numbers.cast(pl.Int64)


def _without_thousands_marks(counts: pl.Series, mark: str) -> pl.Series:
    """`8,000` may still be eight, unless the column has such as `1,024`, or a number with no decimals."""
    is_grouped = counts.str.contains(rf"^[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+$").fill_null(False)
    may_be_decimal = counts.str.contains(rf"^[0-9]+{mark}0+$")
    if (is_grouped & ~may_be_decimal).any() or (mark == "," and counts.str.contains("^[0-9]+$").any()):
        return counts.str.replace_all(mark, "").zip_with(is_grouped, counts)
    return counts


def _numbers(table: Table, column: str, text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        text = text.str.normalize("NFKC").str.replace("\u2212", "-").str.strip_prefix("'")
        plain = _with_decimal_points(table, column, text.str.strip_suffix("%").str.strip_chars())
        numbers = plain.cast(pl.Float64, strict=False)
        numbers = (numbers / 100).zip_with(text.str.ends_with("%").fill_null(False), numbers)
    unread = text.is_not_null() & ~numbers.is_finite().fill_null(False)
    table.refuse(column, unread, "is not a number. Correct it, or leave it empty.")
    return numbers


def _with_decimal_points(table: Table, column: str, text: pl.Series) -> pl.Series:
    text = text.str.replace_all(r"[ '\u2019_]", "").zip_with(text.str.contains(_SPACED).fill_null(False), text)
    either = text.str.contains(_EITHER)
    commas = text.str.contains(_DECIMAL_COMMA).fill_null(False)
    grouped = text.str.contains(_GROUPED_BY_COMMAS).fill_null(False)
    points = ~commas & (text.str.contains(r"\.") | grouped)
    if (commas & ~either).any():
        table.refuse(column, points, "has a decimal point, but other rows have a decimal comma. Use one of them.")
        return text.str.replace_all(r"\.", "").str.replace(",", ".")
    if not points.any():
        table.refuse(column, either, "is ambiguous: its comma may mark thousands or decimals. Write 1234 or 1.234.")
    return text.str.replace_all(",", "").zip_with(grouped, text)

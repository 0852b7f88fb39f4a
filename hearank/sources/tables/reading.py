"""From a file of any format to a `Table`."""

import logging
import re
from dataclasses import replace

import polars as pl

from hearank.core import InputError, count_of
from hearank.core.encodings import decode
from hearank.domain.placeholders import without_blanks
from hearank.sources.inputs import ZIP_START, Input, name_of, read_whole
from hearank.sources.tables.conditions import parse_condition, rows_meeting
from hearank.sources.tables.delimited import is_header, read_delimited
from hearank.sources.tables.grids import COLOUR, FOOTER, REMARK
from hearank.sources.tables.pasted import unwrap_table
from hearank.sources.tables.structured import looks_like_json, read_json, read_parquet
from hearank.sources.tables.table import Grid, Layout, Table, TableOptions, join_cells
from hearank.sources.tables.workbook import read_workbook
from hearank.sources.wrapping import Part, only_part

log = logging.getLogger(__name__)

PARQUET_START = b"PAR1"
_XLS_START = b"\xd0\xcf\x11\xe0"
BINARY_STARTS = PARQUET_START, ZIP_START, _XLS_START
_INVISIBLE = rf"{COLOUR}|[\x00\x1a\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
_OPENS_JSON = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*([\[\]{]|$))""")
_TIME_OF_DAY = r"(?i)^[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?( ?[ap]m)?$"
_TOTAL = r"(?i)^((grand )?totals?|sum)\b ?:?$"

# A file, its text once it is unwrapped, or its cells.
Content = bytes | Part | Grid


class MissingColumnError(InputError):
    """Told apart for the readers of files whose columns the user does not choose, which have their own remedy."""


def read_table(path: Input, layout: Layout, options: TableOptions | None = None) -> Table:
    """Read CSV, a printed table, JSON, JSON Lines, Parquet or xlsx, packed or not. The content tells which."""
    return parse_table(read_whole(path), name_of(path), layout, options or TableOptions())


def parse_table(content: Content, name: str, layout: Layout, options: TableOptions) -> Table:
    layout.check(options.columns)
    conditions = [parse_condition(text) for text in options.where]
    grid = _read_grid(content, name, layout, options)
    headings = trimmed(pl.Series(grid.headings, dtype=pl.String)).fill_null("").to_list()
    if not any(headings):
        raise InputError(f"{name} is empty. It needs a header with the columns {', '.join(layout.required)}.")
    cells = pl.DataFrame([trimmed(column).alias(str(at)) for at, column in enumerate(grid.columns)])
    kept = _data_rows(name, cells, headings)
    rows, columns = grid.numbers(kept), cells[kept].get_columns()
    named = [column.alias(heading) for heading, column in zip(headings, columns, strict=True)]
    positions = _find_columns(name, named, layout, options)
    _refuse_overflow(name, rows, headings, columns)
    whole = Table(name, rows, {}, named, options, rows.len())
    table = rows_meeting(whole, conditions)
    if conditions and layout.takes_back:
        table = replace(table, unfiltered=_with_known(whole, positions))
    elif table.unmet:
        raise InputError(table.unmet)
    return _with_known(table, positions)


def _with_known(table: Table, positions: dict[str, list[int]]) -> Table:
    known = {column: _as_one([table.extra[at] for at in found]) for column, found in positions.items()}
    used = {at for found in positions.values() for at in found}
    extra = [column for at, column in enumerate(table.extra) if column.name and at not in used]
    return replace(table, columns=known, extra=extra)


def _read_grid(content: Content, name: str, layout: Layout, options: TableOptions) -> Grid:
    if not isinstance(content, bytes):
        return content if isinstance(content, Grid) else _read_text(content, name, layout, options)
    if content.startswith(PARQUET_START):
        return read_parquet(content, name)
    if content.startswith(ZIP_START):
        return read_workbook(content, name, layout, options)
    if content.startswith(_XLS_START):
        raise InputError(f"{name} is an old .xls workbook, or has a password. Save it as plain xlsx or CSV.")
    text = decode(content, name, options.encoding)
    parts, peel = unwrap_table(text, name, lambda line: begins_table(line, layout, options))
    part = only_part(parts, name)
    peel.report()
    return _read_text(part, name, layout, options)


def begins_table(line: str, layout: Layout, options: TableOptions) -> bool:
    return bool(_OPENS_JSON.match(line)) or is_header(line, layout, options.columns)


def _read_text(part: Part, name: str, layout: Layout, options: TableOptions) -> Grid:
    if looks_like_json(part.text):
        return read_json(part.text, name)
    return replace(read_delimited(part.text, name, layout, options.columns), lines=part.lines)


def trimmed(cells: pl.Series) -> pl.Series:
    if cells.str.contains(r"[^ -~]").any():
        cells = cells.str.replace_all(_INVISIBLE, "").str.replace_all(r"\p{Zs}", " ").str.normalize("NFC")
    return cells.str.strip_chars().replace("", None)


def _find_columns(name: str, columns: list[pl.Series], layout: Layout, options: TableOptions) -> dict[str, list[int]]:
    headings = [cells.name for cells in columns]
    found = layout.candidates(headings, options.columns)
    for column in [*layout.required, *options.columns]:
        if column not in found:
            shown = ", ".join(repr(heading[:40]) for heading in headings[:30] if heading)
            raise MissingColumnError(
                f"{name} has no column {options.columns.get(column, column)!r}. Its header seems to be: {shown}. "
                f"Say which to use with --column {column}=HEADING."
            )
    for column, positions in found.items():
        repeated = column in layout.repeatable and len({headings[at] for at in positions}) == 1
        if len(positions) > 1 and not repeated and not _date_and_time([columns[at] for at in positions]):
            raise InputError(
                f"{name} has several columns that could be '{column}': "
                f"{', '.join(repr(headings[at]) for at in positions)}. "
                f"Rename one, or choose with --column {column}=HEADING."
            )
    return found


def _date_and_time(columns: list[pl.Series]) -> tuple[pl.Series, pl.Series] | None:
    """The two, if one of them holds only times of day, as in a spreadsheet with `Date` and `Time`."""
    clocks = [bool(cells.count()) and without_blanks(cells).str.contains(_TIME_OF_DAY).all() for cells in columns]
    return (columns[clocks.index(False)], columns[clocks.index(True)]) if sorted(clocks) == [False, True] else None


def _as_one(columns: list[pl.Series]) -> pl.Series:
    if not (pair := len({cells.name for cells in columns}) > 1 and _date_and_time(columns)):
        return join_cells(columns)
    date, time = map(without_blanks, pair)
    joined = (date.str.replace(r"[T ]0?0:00(:00)?$", "") + " " + time).fill_null(date)
    return joined.alias(f"{date.name} + {time.name}")


def _data_rows(name: str, cells: pl.DataFrame, headings: list[str]) -> pl.Series:
    """The positions of the rows that are not blank, a remark, the header again, or the total at the foot."""
    filled, first = pl.sum_horizontal(pl.all().is_not_null()), pl.coalesce(pl.all())
    header_again = pl.all_horizontal(pl.nth(at).fill_null("") == heading for at, heading in enumerate(headings))
    remark = (filled == 1) & first.str.contains(f"{REMARK}|{FOOTER}")
    kept = cells.select((filled > 0) & ~remark & ~header_again).to_series().arg_true()
    if kept.len() and cells[kept[-1]].select(first.str.contains(_TOTAL)).item():
        log.info("%s: skipped the row of totals.", name)
        return kept.head(-1)
    return kept


def _refuse_overflow(name: str, rows: pl.Series, headings: list[str], columns: list[pl.Series]) -> None:
    """A cell beyond the last heading means that an unquoted separator has shifted the row."""
    width = max(at for at, heading in enumerate(headings) if heading) + 1
    for column in columns[width:]:
        if (shifted := rows.filter(column.is_not_null())).len():
            raise InputError(
                f"{name}, row {shifted[0]}: there are more cells than the header's {count_of(width, 'column')}. "
                "Put quotes around a cell that holds the separator, or give the column a heading."
            )

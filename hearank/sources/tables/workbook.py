"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from hearank.core import InputError
from hearank.sources.tables.grids import Row, find_header, to_grid
from hearank.sources.tables.table import Grid, Layout, TableOptions

MAX_UNPACKED = 128 * 2**20
_MAX_RATIO, _RATIO_CHECKED_FROM = 100, 4 * 2**20


def read_workbook(content: bytes, name: str, layout: Layout, options: TableOptions) -> Grid:
    import openpyxl

    try:
        _check_unpacked_size(content, name)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            sheet, header_at = _choose_sheet(book.worksheets, name, layout, options)
            return to_grid(name, _rows(sheet), header_at)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own, and lets a dozen kinds through
        raise InputError(f"{name} is not a sound xlsx workbook ({error}). Save it again as xlsx or CSV.") from error


def _check_unpacked_size(content: bytes, name: str) -> None:
    """The sizes that an archive declares can be trusted, as zipfile never reads past them."""
    size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    if size > min(MAX_UNPACKED, max(_RATIO_CHECKED_FROM, _MAX_RATIO * len(content))):
        raise InputError(
            f"{name} unpacks to {size >> 20:,} MiB, over the limit for a workbook: {MAX_UNPACKED >> 20} MiB, "
            f"or {_MAX_RATIO} times its size. Save it as CSV."
        )


def _choose_sheet(sheets: list[Any], name: str, layout: Layout, options: TableOptions) -> tuple[Any, int]:
    named = [sheet for sheet in sheets if (options.sheet or sheet.title).casefold() == sheet.title.casefold()]
    if not named:
        raise InputError(f"{name} has no sheet '{options.sheet}'. Its sheets are: {_titles(sheets)}.")
    fits = [(*find_header(_rows(sheet), layout, options.columns), sheet) for sheet in named]
    if len(usable := [sheet for fit, _, sheet in fits if fit.complete]) > 1:
        raise InputError(f"{name} has such a table on several sheets: {_titles(usable)}. Choose one with --sheet.")
    _, header_at, sheet = max(fits, key=lambda found: found[0])
    return sheet, header_at


def _titles(sheets: list[Any]) -> str:
    return ", ".join(repr(sheet.title) for sheet in sheets)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs declare too few cells, and others billions
    for cells in sheet.iter_rows():
        row = [_text(cell) for cell in cells]
        while row and row[-1] is None:  # formatting alone makes cells
            row.pop()
        yield row


def _text(cell: Any) -> str | None:
    value = cell.value
    if type(value) is int and not cell.number_format.strip("0"):  # a slot shown as 01 is part of a name
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime):  # kept as a fraction of a day, so a whole second may come back a little short
        return (value + timedelta(seconds=0.5)).isoformat(timespec="seconds")
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    return None if value is None else str(value)

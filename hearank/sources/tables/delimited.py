"""CSV and its kin. The standard library splits the cells: unlike Polars, it takes stray quotes and ragged rows."""

import contextlib
import csv
import re
from collections.abc import Iterator, Mapping

from hearank.core import InputError
from hearank.sources.tables.grids import Row, find_header, to_grid
from hearank.sources.tables.table import Grid, Layout, check_size

SEPARATORS = ",;\t|"
MAX_LINE = 2**20  # characters
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def read_delimited(text: str, name: str, layout: Layout, mapping: Mapping[str, str]) -> Grid:
    fits = {separator: find_header(_first_rows(text, name, separator), layout, mapping) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda separator: fits[separator][0])
    rows = csv.reader(split_lines(text, name), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return to_grid(name, rows, fits[separator][1])
    except csv.Error as error:
        if separator == "\t":  # databases write tabs with no quoting, so there a quote may be just a character
            with contextlib.suppress(csv.Error):
                unquoted = csv.reader(split_lines(text, name), delimiter="\t", quoting=csv.QUOTE_NONE)
                return to_grid(name, unquoted, fits[separator][1])
        raise InputError(
            f"{name}, at or before line {rows.line_num}: a quoted cell is not closed properly, or a cell is over "
            f'{csv.field_size_limit():,} characters ({error}). Inside quotes, write a quote as "".'
        ) from None


def _first_rows(text: str, name: str, separator: str) -> Iterator[Row]:
    with contextlib.suppress(csv.Error):  # with the wrong separator, anything may happen
        yield from csv.reader(split_lines(text, name), delimiter=separator, skipinitialspace=True)


def split_lines(text: str, name: str) -> Iterator[str]:
    check_size(name, text.count("\n"), 1)
    for line in _LINE.finditer(text):
        if line.end() - line.start() > MAX_LINE:
            raise InputError(f"{name} has a line over the limit of {MAX_LINE:,} characters. Check that it is a table.")
        yield line[0]

"""CSV and its kin. The standard library splits the cells: unlike Polars, it takes stray quotes and ragged rows."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterator, Mapping

from hearank.core import InputError
from hearank.sources.tables.grids import HEADER_WITHIN, Row, find_header, to_grid
from hearank.sources.tables.table import Grid, Layout, check_size

SEPARATORS = ",;\t|"
MAX_LINE = 2**20  # characters
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def read_delimited(text: str, name: str, layout: Layout, mapping: Mapping[str, str]) -> Grid:
    fits = {separator: find_header(_first_rows(text, name, separator), layout, mapping) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda separator: fits[separator][0])
    if not fits[separator][0].complete and (grid := _read_under_remark(text, name, layout, mapping)):
        return grid
    return _read_rows(text, name, separator, fits[separator][1])


def _read_rows(text: str, name: str, separator: str, header_at: int) -> Grid:
    rows = csv.reader(split_lines(text, name), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return to_grid(name, rows, header_at)
    except csv.Error as error:
        if separator == "\t":  # databases write tabs with no quoting, so there a quote may be just a character
            with contextlib.suppress(csv.Error):
                unquoted = csv.reader(split_lines(text, name), delimiter="\t", quoting=csv.QUOTE_NONE)
                return to_grid(name, unquoted, header_at)
        raise InputError(
            f"{name}, at or before line {rows.line_num}: a quoted cell is not closed properly, or a cell is over "
            f'{csv.field_size_limit():,} characters ({error}). Inside quotes, write a quote as "".'
        ) from None


def _read_under_remark(text: str, name: str, layout: Layout, mapping: Mapping[str, str]) -> Grid | None:
    """Research archives head a table with `# name name ...`, whatever parts the cells of its rows."""
    lines = itertools.islice(split_lines(text, name), HEADER_WITHIN)
    remarks = list(itertools.takewhile(lambda line: line.startswith("#") or not line.strip(), lines))
    headers = [line.lstrip("#").split() for line in remarks]
    body = text[sum(map(len, remarks)) :]
    for separator in SEPARATORS:
        width = len(next(_first_rows(body, name, separator), []))
        fit, at = find_header((header if len(header) == width else [] for header in headers), layout, mapping)
        if fit.complete and fit.width > 1:
            # Blank lines keep the rows' numbers.
            header = "\n" * (len(remarks) - 1) + separator.join(headers[at]) + "\n"
            return _read_rows(header + body, name, separator, len(remarks) - 1)
    return None


def _first_rows(text: str, name: str, separator: str) -> Iterator[Row]:
    with contextlib.suppress(csv.Error):  # with the wrong separator, anything may happen
        yield from csv.reader(split_lines(text, name), delimiter=separator, skipinitialspace=True)


def split_lines(text: str, name: str) -> Iterator[str]:
    check_size(name, text.count("\n"), 1)
    for line in _LINE.finditer(text):
        if line.end() - line.start() > MAX_LINE:
            raise InputError(f"{name} has a line over the limit of {MAX_LINE:,} characters. Check that it is a table.")
        yield line[0]
